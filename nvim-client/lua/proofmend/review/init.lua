---Leads the user through a proposal. The server keeps the decisions, and answers each with what is left to decide.
local View = require("proofmend.review.view")
local differences = require("proofmend.differences")
local findings = require("proofmend.review.findings")
local idle = require("proofmend.ui.idle")
local message = require("proofmend.ui.message")
local server = require("proofmend.server")

local M = {}

---@class proofmend.Review
---@field conversation proofmend.Conversation
---@field view proofmend.ReviewView
---@field state proofmend.ReviewState
---@field index integer of the file that is shown
---@field is_deciding? boolean

---@type proofmend.Review?
local review
---@type { conversation: proofmend.Conversation, is_deferred: boolean }? waits for the server, or for typing to stop
local opening

---@return proofmend.Review?
local function open_review()
  return review and review.view:is_open() and review or nil
end

---@param shown proofmend.Review
---@param state proofmend.ReviewState
local function update(shown, state)
  shown.state, shown.index, shown.is_deciding = state, math.min(shown.index, #state.files), false
  if not state.files[1] then
    shown.view:close()
    if state.accepted == 0 then
      message.info("Rejected. No file was changed.")
    end
  elseif shown.view:is_open() then
    shown.view:draw(state, shown.index)
  end
end

---@param decision "accept"|"reject"
---@param scope "hunk"|"file"|"all"
local function decide(decision, scope)
  local shown = open_review()
  if not shown or shown.is_deciding then -- the cursor's line would mean something else by the time it arrived
    return
  end
  local params = { id = shown.state.id, decision = decision }
  if scope ~= "all" then
    params.path = shown.state.files[shown.index].path
  end
  if scope == "hunk" then
    params.line, params.on_old_side = shown.view:cursor()
  end
  shown.is_deciding = true
  server.request(shown.conversation.root, "proofmend/review", params, function(state)
    update(shown, state)
  end, function()
    shown.is_deciding = false
  end)
end

---@param step integer
local function move(step)
  local shown = open_review()
  if shown then
    shown.index = (shown.index + step - 1) % #shown.state.files + 1
    shown.view:draw(shown.state, shown.index)
  end
end

---@param answer proofmend.DifferenceAnswer
local function answer_nearest(answer)
  local shown = open_review()
  if shown then
    local nearest = findings.nearest(shown.state.files[shown.index], shown.view:cursor())
    differences.answer(shown.conversation.root, shown.state.id, answer, nearest)
    if #nearest == 1 and answer == "addAsTest" then -- the review hides the progress
      message.info("Adding the test. A new proposal will follow.")
    end
  end
end

---Fetch the lines of the findings that a new verdict has brought. The text and the cursor stay as they are.
---@param shown proofmend.Review
local function update_findings(shown)
  server.request(shown.conversation.root, "proofmend/review", { id = shown.state.id }, function(state)
    if shown == open_review() and state.accepted == shown.state.accepted and state.rejected == shown.state.rejected then
      shown.state.files = state.files
      shown.view:draw_findings(state.files[shown.index])
    end
  end, nil, true)
end

local function bound(action, first, second)
  return function()
    action(first, second)
  end
end

local KEYS = {
  accept_hunk = bound(decide, "accept", "hunk"),
  reject_hunk = bound(decide, "reject", "hunk"),
  accept_file = bound(decide, "accept", "file"),
  reject_file = bound(decide, "reject", "file"),
  accept_all = bound(decide, "accept", "all"),
  reject_all = bound(decide, "reject", "all"),
  keep_behaviour = bound(answer_nearest, "keepOldBehaviour"),
  add_test = bound(answer_nearest, "addAsTest"),
  next_file = bound(move, 1),
  previous_file = bound(move, -1),
  help = bound(vim.cmd.help, "proofmend-review"),
  close = function()
    M.close()
    message.info("The proposal is still waiting: `:Proofmend review`.")
  end,
}

---@param conversation proofmend.Conversation with a proposal that is waiting
function M.open(conversation)
  local proposal = assert(conversation.proposal)
  local mine = { conversation = conversation, is_deferred = idle.is_typing() }
  opening = mine
  server.request(conversation.root, "proofmend/review", { id = proposal.id }, function(state)
    idle.when_idle(function()
      if opening ~= mine then
        return
      end
      M.close()
      if state.files[1] then
        local is_outdated = not vim.deep_equal(state.verdict, proposal.verdict) -- it can have come during the typing
        state.verdict = proposal.verdict
        local view = View.open(conversation.root, KEYS, bound(move, 0))
        review = { conversation = conversation, view = view, state = state, index = 1 }
        update(review, state)
        if is_outdated then
          update_findings(review)
        end
      end
    end)
  end, function()
    M.close(conversation)
  end)
end

---Open the review of a new proposal, unless the user is in the middle of another.
---@param conversation proofmend.Conversation
function M.offer(conversation)
  if open_review() or opening then
    message.info("Another proposal is ready: `:Proofmend review`.")
  elseif conversation.proposal then
    M.open(conversation)
  end
end

---@param conversation proofmend.Conversation whose proposal's verdict has changed
---@return boolean is_shown
function M.show_verdict(conversation)
  local shown, proposal = open_review(), conversation.proposal
  if not (shown and proposal and shown.state.id == proposal.id) then
    return false
  end
  shown.state.verdict = proposal.verdict
  shown.view:draw_header(shown.state, shown.index)
  if server.running[conversation.root] then
    update_findings(shown)
  end
  return true
end

---@param conversation? proofmend.Conversation close it only if it is this one's
function M.close(conversation)
  if not conversation or (opening and conversation == opening.conversation) then
    opening = nil
  end
  if review and (not conversation or conversation == review.conversation) then
    review.view:close()
    review = nil
  end
end

---Show the whole proposal again, since a new server knows of no decisions.
---@param root string
function M.reload(root)
  local shown = open_review()
  if shown and shown.conversation.root == root then
    shown.is_deciding = true
    server.request(root, "proofmend/review", { id = shown.state.id }, function(state)
      update(shown, state)
    end, M.close)
  end
end

---@param conversation proofmend.Conversation
function M.is_deferred(conversation)
  return opening ~= nil and opening.conversation == conversation and opening.is_deferred
end

---@return proofmend.Conversation?
function M.current()
  local shown = open_review()
  return shown and shown.conversation
end

return M
