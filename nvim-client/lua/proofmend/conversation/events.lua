---What each of the server's events does to a conversation.
local Block = require("proofmend.conversation.block")
local text = require("proofmend.ui.text")

local change, is_running_tool = Block.change, Block.is_running_tool

---@type table<string, fun(conversation: proofmend.Conversation, event: proofmend.Event)>
local on = {}

function on.Resumed(conversation)
  conversation.step, conversation.can_continue, conversation.has_unseen_output = "Starting", false, true
  conversation.can_try_again = false
end

function on.Started(conversation, event)
  conversation:halt()
  conversation.task, conversation.title, conversation.mode =
    conversation.task or event.task, conversation.title or event.title, event.mode
  conversation:add("request", event)
  on.Resumed(conversation, event)
end

function on.MessageQueued(conversation, event)
  table.insert(conversation.queued, event)
end

function on.MessageDequeued(conversation, event)
  conversation.queued = vim.tbl_filter(function(queued)
    return queued.id ~= event.id
  end, conversation.queued)
  if event.was_sent then
    conversation:add("steering", event)
  end
end

function on.CommandRan(conversation, event)
  conversation.task = conversation.task or "run" -- it can be the first thing in a conversation
  conversation:add("command", event)
end

function on.Rewound(conversation, event)
  for index, block in ipairs(conversation.blocks) do
    if block.kind == "request" and block.number >= event.message then
      conversation.blocks = vim.list_slice(conversation.blocks, 1, index - 1)
      conversation.question, conversation.proposal = nil, nil
      conversation.can_continue, conversation.can_try_again = false, false
      return
    end
  end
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
  local fields = vim.tbl_extend("force", event, { result = event.text, is_cut_off = false })
  change(conversation:last("tool", event.id), fields)
end

function on.TodosUpdated(conversation, event)
  for index = #conversation.blocks, 1, -1 do -- a turn shows only its latest list
    local kind = conversation.blocks[index].kind
    if kind == "todos" then
      table.remove(conversation.blocks, index)
    elseif kind == "request" then
      break
    end
  end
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
  conversation.proposal, conversation.can_try_again = is_open and block or nil, false
  conversation.provisional = (event.verdict.is_provisional or event.verdict.is_comparing) and block or nil
end

function on.Offered(conversation)
  conversation.has_unseen_output = false
end

function on.ProposalVerdictUpdated(conversation, event)
  change(conversation:last("proposal", event.id), { verdict = event.verdict })
end

function on.QuestionAnswered(conversation, event)
  local blocks, question = conversation.blocks, conversation:last("question", event.id)
  change(question, event)
  conversation:close("question")
  if question == blocks[#blocks] and blocks[2] and is_running_tool(blocks[#blocks - 1]) then
    blocks[#blocks - 1], blocks[#blocks] = question, blocks[#blocks - 1] -- the call's result belongs below its approval
  end
end

function on.ProposalResolved(conversation, event)
  local latest = conversation:last("proposal")
  if latest and latest.id == event.id then
    change(latest, { is_in_files = event.status == "accepted" })
  end
  local block = conversation:last("proposal", event.id)
  if block and block == conversation.proposal then
    conversation:close("proposal", event)
    conversation.has_unseen_output = conversation.has_unseen_output or event.status == "withdrawn"
    conversation.can_try_again = event.status == "withdrawn" and conversation:is_resumable()
  elseif block and not block.is_users_own then
    change(block, event)
  end
  for _, follower in ipairs(conversation.blocks) do
    if (follower.kind == "verdict" or follower.kind == "update") and follower.id == event.id then
      change(follower, { is_undone = event.status == "undone" })
    end
  end
end

function on.PartialAcceptVerified(conversation, event)
  conversation:add("verdict", event)
end

function on.UpdateCommandOffered(conversation, event)
  conversation:add("update", event)
end

function on.Committed(conversation, event)
  change(conversation:last("proposal", event.id), { commit = event.text })
end

function on.Finished(conversation, event)
  local block = conversation:add("ending", event)
  block.summary, conversation.can_continue = conversation:unless_repeated(event.summary), event.halted ~= ""
  conversation.can_try_again = false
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
  conversation.has_unseen_output, conversation.turns_ended = false, conversation.turns_ended + 1
  conversation:halt()
end

return on
