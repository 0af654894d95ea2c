---Sends what the user has typed, and does what the server says of it. The server carries out slash commands and `!`.
local Conversation = require("proofmend.conversation")
local commit = require("proofmend.commit")
local conversations = require("proofmend.conversations")
local draft = require("proofmend.draft")
local review = require("proofmend.review")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local PROMPTS = {
  ["/rewind"] = "Go back to before which message?",
  ["/model"] = "Use which model?",
  ["/resume"] = "Open which conversation?",
}

---@class proofmend.SendingPanel what sending needs of the panel
---@field current fun(): proofmend.Conversation?
---@field turn_to fun(conversation: proofmend.Conversation)
---@field context fun(root: string): proofmend.Argument the file or lines that go with a message
---@field forget_selection fun()
---@field give_back fun(words: string) puts text in the input, before any that is there
---@field look_up fun(root: string) asks again for the project's model
---@field close fun()

---@class proofmend.Sender
---@field private panel proofmend.SendingPanel
---@field private outbox { words?: string }[] one is sent at a time, since the first can begin the conversation
---@field private unconfirmed? string the last message, until the log has it
local Sender = {}
Sender.__index = Sender

---@param panel proofmend.SendingPanel
---@return proofmend.Sender
function Sender.new(panel)
  return setmetatable({ panel = panel, outbox = {} }, Sender)
end

---@private
---@param choices proofmend.MenuChoice[]
---@param prompt string
function Sender:pick(choices, prompt)
  vim.ui.select(choices, {
    prompt = prompt,
    kind = "proofmend",
    format_item = function(choice)
      return vim.trim(text.one_line(choice.label, 70) .. "  " .. text.one_line(choice.detail, 50))
    end,
  }, function(choice)
    if choice then
      self:send(choice.text)
    end
  end)
end

---@private
---@param conversation proofmend.Conversation
---@param result proofmend.SendResult
---@param words? string
function Sender:show(conversation, result, words)
  if result.reply ~= "" and result.action ~= "pick" then
    conversation:add("note", { text = result.reply })
  end
  conversation.mode = result.mode or conversation.mode
  self.panel.turn_to(conversation)
  self.panel.give_back(result.input)
  if result.action == "pick" then
    self:pick(result.choices, result.reply ~= "" and text.one_line(result.reply) or PROMPTS[words] or assert(words))
  elseif result.action == "review" and conversation.proposal then
    review.open(conversation)
  elseif result.action == "draft" then
    draft.show(conversation)
  elseif result.action == "commit" then
    local accepted = conversation:accepted()
    commit.make(conversation.root, "commitProposal", { id = accepted and accepted.id })
  elseif result.action == "close" then
    self.panel.close()
  elseif words and vim.startswith(words:lower(), "/model") then
    self.panel.look_up(conversation.root)
  end
end

---@private
---@param from proofmend.Conversation
---@param result proofmend.SendResult
---@param words? string
---@param turns_before integer how many turns of `from` had ended when the message was sent
function Sender:follow(from, result, words, turns_before)
  local root, id = from.root, result.conversation
  if result.action ~= "started" then
    self.unconfirmed = nil
  end
  if id and result.action == "redraw" then
    return conversations.replay(root, id, function(replayed)
      self:show(replayed, result, words)
    end)
  end
  local to = id and conversations.get(root, id) or Conversation.new(root)
  to.mode = id and to.mode or from.mode
  if result.action == "started" then
    self.panel.forget_selection()
    to.mode = from.mode
    if to.turns_ended == (to == from and turns_before or 0) then
      to.step = to.step or "Starting"
    end
  end
  self:show(to, result, words)
end

---@private
function Sender:send_next()
  local conversation, words = assert(self.panel.current()), self.outbox[1].words
  local root, turns_before = conversation.root, conversation.turns_ended
  local is_command = words and words:find("^[/!]")

  local function go_on()
    table.remove(self.outbox, 1)
    if self.outbox[1] then
      self:send_next()
    end
  end

  local function on_failure()
    self:give_back()
    go_on()
  end

  if words and words:find("^/accept%f[%W]") and review.holds_back(conversation) then
    return go_on()
  end
  self.unconfirmed = words
  local question = conversation.question
  if question and words and not (conversation.step or is_command) then -- it was asked before a restart
    local choice = question.choices[tonumber(words)]
    local answer = { id = question.id, answer = choice, words = not choice and words or nil }
    return server.request(root, "proofmend/answer", answer, go_on, on_failure)
  end
  local params = vim.tbl_extend("keep", self.panel.context(root), {
    conversation = (conversation:is_chat() or (conversation.step and not conversation.task)) and conversation.id or nil,
    text = words,
    mode = conversation.mode,
    uri = vim.uri_from_fname(root),
  })
  server.request(root, "proofmend/send", params, function(result)
    self:follow(conversation, result, words, turns_before)
    go_on()
  end, on_failure)
end

---Send a message to the panel's conversation. During a turn it is queued, or answers the question.
---@param words? string none to go on with work that was cut off
function Sender:send(words)
  table.insert(self.outbox, { words = words })
  if #self.outbox == 1 then
    self:send_next()
  end
end

---Note that the log has the last message, so that it need not be given back.
function Sender:confirm()
  self.unconfirmed = nil
end

---Put the last message back in the input, if nothing came of it.
function Sender:give_back()
  self.panel.give_back(self.unconfirmed or "")
  self.unconfirmed = nil
end

return Sender
