---A conversation's events, folded into what there is to show. Nothing here touches the editor.
local text = require("proofmend.ui.text")

---@class proofmend.Block
---@field kind "request"|"reply"|"thinking"|"tool"|"todos"|"notice"|"question"|"proposal"|"verdict"|"ending"|"error"
---@field revision integer goes up with each change
---@field is_open? boolean unfolded, or of a question or a proposal, still to be answered
---@field is_in_files? boolean of the latest proposal: it is accepted whole, or is the user's own changes
---@field [string] any the fields of its event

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
---@field can_continue? boolean
---@field provisional? proofmend.Block the proposal that this turn has made before its final verdict
---@field has_unseen_output? boolean the turn has said something that no review shows
---@field streaming table<string, proofmend.Block> the reply that is arriving, and its thinking
local Conversation = {}
Conversation.__index = Conversation

---@param root string
---@param id? string
---@return proofmend.Conversation
function Conversation.new(root, id)
  return setmetatable({ root = root, id = id, blocks = {}, streaming = {}, mode = "edit" }, Conversation)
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

---@param block? proofmend.Block
---@param fields table
local function change(block, fields)
  if block then
    for name, value in pairs(fields) do
      block[name] = value
    end
    block.revision = block.revision + 1
  end
end

---@param block proofmend.Block
local function is_running_tool(block)
  return block.kind == "tool" and not block.result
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

---@param block proofmend.Block
function Conversation.toggle(block)
  change(block, { is_open = not block.is_open })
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

---@type table<string, fun(conversation: proofmend.Conversation, event: proofmend.Event)>
local on = {}

function on.Resumed(conversation)
  conversation.step, conversation.can_continue, conversation.has_unseen_output = "Starting", false, true
end

function on.Started(conversation, event)
  conversation:halt()
  conversation.task, conversation.title, conversation.mode =
    conversation.task or event.task, conversation.title or event.title, event.mode
  conversation:add("request", event)
  on.Resumed(conversation, event)
end

function on.Step(conversation, event)
  conversation.step, conversation.count = event.text, nil
end

function on.Progress(conversation, event)
  conversation.count = ("%s of %s"):format(text.number(event.done), text.number(event.total))
end

function on.Notice(conversation, event)
  if conversation:is_chat() then -- otherwise it comes as a message too
    conversation:add("notice", event)
  end
end

function on.Compacted(conversation)
  conversation:add("notice", { text = "The earlier conversation has been summarised for the model." })
end

function on.Streamed(conversation, event)
  local kind = event.is_thinking and "thinking" or "reply"
  conversation.streaming[kind] = conversation.streaming[kind] or conversation:add(kind, { text = "" })
  change(conversation.streaming[kind], { text = conversation.streaming[kind].text .. event.text })
  conversation.step, conversation.count = event.is_thinking and "Thinking" or "Writing", nil
end

function on.Retrying(conversation, event)
  local is_void = false
  conversation.blocks = vim.tbl_filter(function(block)
    is_void = is_void or block == conversation.streaming[block.kind] or is_running_tool(block)
    return not is_void or block.kind == "notice"
  end, conversation.blocks)
  conversation.streaming, conversation.step = {}, event.reason
end

function on.Replied(conversation, event)
  local position = #conversation.blocks + 1
  while position > 1 and is_running_tool(conversation.blocks[position - 1]) do -- a call can begin before its reply ends
    position = position - 1
  end
  for _, part in ipairs({ { "thinking", event.thinking }, { "reply", event.text } }) do
    local kind, words = unpack(part)
    if conversation.streaming[kind] then
      change(conversation.streaming[kind], { text = words })
    elseif vim.trim(words) ~= "" then
      conversation:add(kind, { text = words }, position)
      position = position + 1
    end
  end
  conversation.streaming = {}
end

function on.UsageRecorded(conversation, event)
  conversation.cost = event.total
end

function on.ToolCalled(conversation, event)
  conversation:add("tool", event)
  conversation.step, conversation.count = event.title, nil
end

function on.ToolReturned(conversation, event)
  change(conversation:last("tool", event.id), { result = event.text, failed = event.failed, is_cut_off = false })
end

function on.TodosUpdated(conversation, event)
  conversation:add("todos", event)
end

function on.Asked(conversation, event)
  conversation:close("question")
  conversation.question = conversation:add("question", event)
  change(conversation.question, { is_open = true, text = conversation:unless_repeated(event.text) })
end

function on.Proposed(conversation, event)
  conversation:close("proposal", { status = "replaced" })
  change(conversation:last("proposal"), { is_in_files = false }) -- only the latest can be answered
  local block = conversation:add("proposal", event)
  local is_open = not event.is_users_own
  change(block, { is_open = is_open, is_in_files = not is_open, summary = conversation:unless_repeated(event.summary) })
  conversation.proposal = is_open and block or nil
  conversation.provisional = (event.verdict.is_provisional or event.verdict.is_comparing) and block or nil
end

function on.Offered(conversation)
  conversation.has_unseen_output = false
end

function on.ProposalVerdictUpdated(conversation, event)
  change(conversation:last("proposal", event.id), { verdict = event.verdict })
end

function on.QuestionAnswered(conversation, event)
  change(conversation:last("question", event.id), event)
  conversation:close("question")
end

function on.ProposalResolved(conversation, event)
  local latest = conversation:last("proposal")
  if latest and latest.id == event.id then
    change(latest, { is_in_files = event.status == "accepted" })
  end
  if conversation.proposal and conversation.proposal.id == event.id then
    conversation:close("proposal", event)
    conversation.has_unseen_output = conversation.has_unseen_output or event.status == "withdrawn"
  end
end

function on.PartialAcceptVerified(conversation, event)
  conversation:add("verdict", event)
end

function on.MessageQueued(conversation, event)
  conversation:add("notice", { text = "Queued: " .. event.text })
end

function on.MessageDequeued(conversation, event)
  if event.was_sent then
    conversation:add("notice", { text = "Sent: " .. event.text })
  end
end

function on.Rewound(conversation, event)
  conversation:add("notice", { text = ("Rewound to before message %d."):format(event.message) })
end

function on.CommandRan(conversation, event)
  conversation:add("notice", { text = ("!%s: %s\n%s"):format(event.command, event.headline, event.output) })
end

function on.UpdateCommandOffered(conversation, event)
  conversation:add("notice", { text = "To update your environment, run: " .. table.concat(event.command, " ") })
end

function on.Committed(conversation, event)
  conversation:add("notice", event)
end

function on.Finished(conversation, event)
  local block = conversation:add("ending", event)
  block.summary, conversation.can_continue = conversation:unless_repeated(event.summary), event.halted ~= ""
end

function on.Stopped(conversation, event)
  conversation:add("error", event)
  local was_at_work = conversation.has_unseen_output or conversation.provisional ~= nil
  conversation.can_continue = conversation.can_continue or (was_at_work and conversation:is_resumable())
end

function on.TurnEnded(conversation, event)
  local failure, last = event.outcome.error, conversation.blocks[#conversation.blocks]
  if failure and last and last.kind == "error" and last.code == failure.code then
    change(last, failure)
  elseif failure then
    conversation:add("error", failure)
  end
  conversation.has_unseen_output = false
  conversation:halt()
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
  local step, has_unseen_output = self.step, self.has_unseen_output
  self.blocks, self.streaming, self.question, self.proposal = {}, {}, nil, nil
  for _, event in ipairs(events) do
    self:apply(event)
  end
  -- One that runs in another process sends us no events, and so no end to its progress.
  self.step, self.has_unseen_output = step, has_unseen_output
  self.can_continue = state == "unfinished" and self:is_resumable()
  if not step and state ~= "asking" then
    self:halt()
  end
end

return Conversation
