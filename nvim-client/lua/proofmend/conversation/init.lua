---A conversation's events, folded into what there is to show. Nothing here touches the editor.
local Block = require("proofmend.conversation.block")
local on = require("proofmend.conversation.events")

local change, is_running_tool = Block.change, Block.is_running_tool

---@class proofmend.Conversation
---@field id? string none until the first message is sent
---@field root string
---@field blocks proofmend.Block[]
---@field mode proofmend.Mode
---@field task? string
---@field title? string
---@field cost? string
---@field step? string what is being done, while anything is
---@field count? string how far that has come
---@field question? proofmend.Block that waits for an answer
---@field proposal? proofmend.Block that waits for an answer
---@field queued { id: string, text: string }[] the messages that wait for the model's next step
---@field turns_ended integer in this Neovim
---@field can_continue? boolean
---@field can_try_again? boolean its proposal was withdrawn, and nothing has been done since
---@field provisional? proofmend.Block the proposal that this turn has made before its final verdict
---@field has_unseen_output? boolean the turn has said something that no review shows
---@field streaming table<string, proofmend.Block> the reply that is arriving, and its thinking
local Conversation = {}
Conversation.__index = Conversation

---@param root string
---@param id? string
---@return proofmend.Conversation
function Conversation.new(root, id)
  local fields = { root = root, id = id, blocks = {}, streaming = {}, queued = {}, turns_ended = 0, mode = "edit" }
  return setmetatable(fields, Conversation)
end

---Return whether this can be replayed and replied to. A test run and an undo send events too, but cannot.
function Conversation:is_chat()
  return self.task ~= nil and self.task ~= "test" and self.task ~= "explain"
end

---Return whether work that was cut off could go on. A check of changes is run afresh instead.
function Conversation:is_resumable()
  local request = self:last("request")
  return self:is_chat() and not (request and request.task == "verify")
end

---Return the name of what `:Proofmend continue` would do, if there is anything.
---@return string?
function Conversation:way_to_go_on()
  if self.can_continue or self.queued[1] then
    return "Continue"
  end
  return self.can_try_again and "Try again" or nil
end

---@param kind string
---@param fields table
---@param position? integer
---@return proofmend.Block
function Conversation:add(kind, fields, position)
  local block = vim.tbl_extend("force", fields, { kind = kind, revision = 0 })
  table.insert(self.blocks, position or #self.blocks + 1, block)
  return block
end

---@param kind string
---@param id? string
---@return proofmend.Block?
function Conversation:last(kind, id)
  for index = #self.blocks, 1, -1 do
    local block = self.blocks[index]
    if block.kind == kind and (not id or block.id == id) then
      return block
    end
  end
end

---Return how far this turn's to-do list has come, if one of its items is being done.
---@return string?
function Conversation:current_todo()
  local latest = vim.iter(self.blocks):rfind(function(block)
    return block.kind == "todos" or block.kind == "request"
  end)
  for number, todo in ipairs(latest and latest.todos or {}) do
    if todo.status == "doing" then
      return ("%d of %d: %s"):format(number, #latest.todos, todo.text)
    end
  end
end

---Return the latest proposal that the user has in their files, whole or in part.
---@return proofmend.Block?
function Conversation:accepted()
  return vim.iter(self.blocks):rfind(function(block)
    return block.kind == "proposal" and (block.status == "accepted" or block.status == "partly accepted")
  end)
end

---@param slot "question"|"proposal"
---@param fields? table
function Conversation:close(slot, fields)
  change(self[slot], vim.tbl_extend("force", fields or {}, { is_open = false }))
  self[slot] = nil
end

---Mark whatever is unfinished as cut off, since nothing more will come of the turn.
function Conversation:halt()
  self.step, self.count, self.streaming = nil, nil, {}
  self:close("question")
  if self.provisional then
    local verdict = vim.tbl_extend("force", self.provisional.verdict, { is_provisional = false, is_comparing = false })
    change(self.provisional, { verdict = verdict })
    self.provisional = nil
  end
  for _, block in ipairs(vim.tbl_filter(is_running_tool, self.blocks)) do
    change(block, { result = "", is_cut_off = true })
  end
end

---Return the words, or nothing if they repeat the last reply, as a turn's summary and a plan often do.
---@param words string
function Conversation:unless_repeated(words)
  local reply = self:last("reply")
  return reply and vim.trim(reply.text) == vim.trim(words) and "" or words
end

---@param event proofmend.Event
function Conversation:apply(event)
  if on[event.type] then
    on[event.type](self, event)
  end
end

---@param events proofmend.Event[] all that were logged
---@param state string
function Conversation:restore(events, state)
  local step, has_unseen_output, mode = self.step, self.has_unseen_output, self.task and self.mode
  self.blocks, self.streaming, self.queued, self.question, self.proposal = {}, {}, {}, nil, nil
  self.title = nil
  for _, event in ipairs(events) do
    self:apply(event)
  end
  -- One that runs in another process sends us no events, and so no end to its progress.
  self.step, self.has_unseen_output = step, has_unseen_output
  self.mode = mode or self.mode
  self.can_continue = state == "unfinished" and self:is_resumable()
  if not step and state ~= "asking" then
    self:halt()
  end
end

return Conversation
