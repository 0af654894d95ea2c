---What the user sees happen when the server speaks.
local buffers = require("proofmend.buffers")
local conversations = require("proofmend.conversations")
local corner = require("proofmend.corner")
local differences = require("proofmend.differences")
local document = require("proofmend.document")
local draft = require("proofmend.draft")
local message = require("proofmend.ui.message")
local panel = require("proofmend.panel")
local review = require("proofmend.review")
local subcommands = require("proofmend.subcommands")
local text = require("proofmend.ui.text")

---@type table<string, fun(conversation: proofmend.Conversation, event: proofmend.Event, had_output?: boolean)>
local on = {}

function on.Started(conversation, event)
  review.dismiss(conversation)
  if event.task == "run" or (event.bisect and conversation:is_chat()) then -- the chat names the commit
    panel.reveal(conversation)
  elseif conversation:is_chat() then
    panel.follow(conversation)
  end
end

on.Resumed = review.dismiss
on.Proposed = review.dismiss
on.Asked = panel.reveal

function on.Rewound(conversation)
  review.dismiss(conversation)
  draft.refresh(conversation)
end

function on.Offered(conversation)
  draft.close(conversation)
  review.offer(conversation)
end

function on.ToolReturned(conversation, event)
  if event.diff ~= "" then
    draft.refresh(conversation)
  end
end

---Tell of a waiting proposal that is not on the screen. Several updates can bring the same news, which is told once.
---@param proposal proofmend.Block
local function tell_of(proposal)
  local verdict, first = proposal.verdict, differences.unexpected(proposal.verdict)[1]
  local others = first and (" Also changes: %s %s."):format(first.call, first.change) or ""
  local is_worth_telling = first or verdict.status == "verified" or verdict.status == "needs-review"
  if is_worth_telling and proposal.told ~= verdict.status .. others then
    proposal.told = verdict.status .. others
    local tell = verdict.status == "verified" and not first and message.info or message.warn
    tell(("The proposal is %s: %s.%s `:Proofmend review` opens it."):format(verdict.status, verdict.counts, others))
  end
end

function on.ProposalVerdictUpdated(conversation, event)
  review.show_verdict(conversation)
  local is_shown = review.current() == conversation or panel.is_showing(conversation)
  local is_bad_news = event.verdict.status == "failed" or differences.unexpected(event.verdict)[1]
  if conversation.proposal and not is_shown then
    tell_of(conversation.proposal)
  elseif not conversation.proposal and is_bad_news then
    panel.reveal(conversation) -- it has been accepted, and a message could be missed
  end
end

function on.ProposalResolved(conversation, event)
  buffers.reload(conversation.root) -- after a provisional proposal is accepted, the turn's end is far off
  if not conversation.proposal then
    review.dismiss(conversation)
  end
  draft.refresh(conversation)
  local proposal = conversation:last("proposal", event.id)
  local is_by_undo = (event.reason or "") ~= ""
  if proposal and event.status == "partly accepted" and not is_by_undo then
    buffers.leave_rejected(conversation.root, proposal.files)
  end
end

function on.UpdateCommandOffered(conversation, event)
  if not panel.is_showing(conversation) then
    local words = "Your own environment needs the new packages. `:Proofmend install` runs: %s"
    message.warn(words:format(text.command_line(event.command)))
  end
end

function on.PartialAcceptVerified(conversation, event)
  if event.verdict.status == "failed" then
    panel.reveal(conversation) -- it is in the user's files, and the server's warning could be missed
  elseif event.verdict.status == "verified" and not panel.is_showing(conversation) then
    message.info(("What you accepted is verified: %s."):format(event.verdict.counts))
  end
end

function on.TurnEnded(conversation, event, had_output)
  local failure = event.outcome.error
  buffers.reload(conversation.root)
  review.end_test(conversation)
  draft.refresh(conversation)
  if panel.is_showing(conversation) then
    return
  elseif failure and failure.code == "cancelled" then
    message.info(failure.message)
  elseif event.outcome.verdict == "passing" then
    message.info("Nothing to fix: the tests pass.")
  elseif conversation:is_chat() and (failure or had_output) and review.current() ~= conversation then
    panel.reveal(conversation)
  elseif failure then
    message.error(failure.message)
  end
end

---@type proofmend.Listener
return {
  command = subcommands.execute,
  document = document.show,

  ready = function(root) -- the status line names the proposals that wait
    conversations.list(root, corner.redraw, true)
  end,

  event = function(root, id, event)
    local conversation = conversations.get(root, id)
    local had_output = conversation.has_unseen_output
    conversation:apply(event)
    panel.track(conversation, event)
    if on[event.type] then
      on[event.type](conversation, event, had_output)
    end
    panel.redraw()
    corner.redraw()
  end,

  lost = function(root)
    for _, conversation in ipairs(conversations.of(root)) do
      if conversation.step then
        conversation:apply({ type = "Stopped", code = "lost", message = "The server stopped." })
        conversation:halt()
        review.show_verdict(conversation)
      end
      review.end_test(conversation)
    end
    panel.redraw()
    corner.redraw()
  end,

  restarted = function(root)
    panel.reload(root)
    review.reload(root)
  end,
}
