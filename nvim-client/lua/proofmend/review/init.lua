---Leads the user through a proposal. The server keeps the decisions, and answers each with what is left to decide.
local View = require("proofmend.review.view")
local differences = require("proofmend.differences")
local edits = require("proofmend.review.edits")
local findings = require("proofmend.review.findings")
local idle = require("proofmend.ui.idle")
local message = require("proofmend.ui.message")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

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
---@type table<proofmend.Conversation, string> the id of each proposal whose edits are being tested
local testing = {}

---@return proofmend.Review?
local function open_review()
  return review and review.view:is_open() and review or nil
end

---@param conversation proofmend.Conversation
---@return proofmend.EditState
local function edit_state(conversation)
  return { files = edits.of(conversation), is_testing = testing[conversation] ~= nil }
end

---Draw what the user's edits bear on, and leave the text and the cursor as they are.
local function draw_edits()
  local shown = open_review()
  if shown then
    local edited = edit_state(shown.conversation)
    shown.view:draw_header(shown.state, shown.index, edited)
    shown.view:draw_findings(shown.state.files[shown.index], edited)
  end
end

---Have the user's edits tested. A new proposal follows, and only that can be accepted.
---@param conversation proofmend.Conversation
local function test_edits(conversation)
  local files, proposal = edits.of(conversation), conversation.proposal
  if testing[conversation] or not (next(files) and proposal) then
    return edits.lock(conversation, testing[conversation] ~= nil)
  end
  testing[conversation] = proposal.id
  edits.lock(conversation, true)
  draw_edits()
  server.request(conversation.root, "proofmend/revise", { id = proposal.id, files = files }, nil, function()
    M.end_test(conversation)
  end)
end

---@param shown proofmend.Review
local function draw(shown)
  local conversation = shown.conversation
  local proposed = edits.buffer(conversation, shown.state.files[shown.index], {
    write = function()
      test_edits(conversation)
    end,
    change = draw_edits,
  })
  if testing[conversation] then
    edits.lock(conversation, true)
  end
  shown.view:draw(shown.state, shown.index, proposed, edit_state(conversation))
end

---@param shown proofmend.Review
---@param state proofmend.ReviewState
local function update(shown, state)
  local path = shown.state.files[shown.index].path
  local index = vim.iter(state.files):enumerate():find(function(_, file)
    return file.path == path
  end)
  shown.state, shown.index, shown.is_deciding = state, index or math.min(shown.index, #state.files), false
  edits.follow(shown.conversation, state.files)
  if not state.files[1] then
    shown.view:close()
    if state.accepted == 0 then
      message.info("Rejected. No file was changed.")
    end
  elseif shown.view:is_open() then
    draw(shown)
  end
end

---Return whether a decision can be sent. One that would take in untested edits has them tested instead.
---@param shown proofmend.Review
---@param decision "accept"|"reject"
---@param scope "hunk"|"file"|"all"
local function may_decide(shown, decision, scope)
  local conversation, path = shown.conversation, shown.state.files[shown.index].path
  local edited = edits.of(conversation)
  local paths = scope == "all" and vim.tbl_keys(edited) or { edited[path] and path }
  if testing[conversation] then
    message.info("Your edits are still being tested.")
  elseif not paths[1] then
    return true
  elseif decision == "accept" then
    message.info("Your edits are tested first. Accept when you have the new verdict.")
    test_edits(conversation)
  elseif scope == "hunk" then
    message.warn("First test your edits of this file with `:w`, or drop them with `:e!`.")
  elseif
    vim.fn.confirm(("Reject your edits of %s too?"):format(text.one_line(table.concat(paths, ", "))), "&Yes\n&No", 2)
    == 1
  then
    edits.drop(conversation, paths)
    return true
  end
  return false
end

---@param decision "accept"|"reject"
---@param scope "hunk"|"file"|"all"
local function decide(decision, scope)
  local shown = open_review()
  if not shown or shown.is_deciding then -- the cursor's line would mean something else by the time it arrived
    return
  elseif not may_decide(shown, decision, scope) then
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
    draw(shown)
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
      draw_edits()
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
    local has_edits = review and next(edits.of(review.conversation))
    M.close()
    message.info(
      ("The proposal is still waiting%s: `:Proofmend review`."):format(has_edits and ", with your edits" or "")
    )
  end,
}

---@param conversation proofmend.Conversation
function M.open(conversation)
  local proposal = conversation.proposal
  if not proposal then
    return message.info("No proposal is waiting.")
  end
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
        local view = View.open(conversation.root, KEYS, bound(move, 0), bound(edits.tidy, conversation))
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
  M.end_test(conversation)
  if M.current() == conversation then -- it has stayed open while the user's edits were tested
    M.reload(conversation.root)
  elseif open_review() or opening then
    message.info("Another proposal is ready: `:Proofmend review`.")
  elseif conversation.proposal then
    M.open(conversation)
  end
end

---@param conversation proofmend.Conversation whose proposal's verdict has changed
function M.show_verdict(conversation)
  local shown, proposal = open_review(), conversation.proposal
  if not (shown and proposal and shown.state.id == proposal.id) then
    return
  end
  shown.state.verdict = proposal.verdict
  draw_edits()
  if server.running[conversation.root] then
    update_findings(shown)
  end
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

---Close the review of a proposal that work has gone beyond, unless that work is the test of the user's edits.
---@param conversation proofmend.Conversation
function M.dismiss(conversation)
  if not testing[conversation] then
    M.close(conversation)
  end
end

---Go on from a test of the user's edits, if there was one. Without a new proposal, they are still untested.
---@param conversation proofmend.Conversation
function M.end_test(conversation)
  local tested, latest = testing[conversation], conversation:last("proposal")
  testing[conversation] = nil
  if tested and latest and latest.id ~= tested and latest.edited[1] then
    edits.settle(conversation)
  end
  if not conversation.proposal then
    M.close(conversation)
    edits.follow(conversation, {})
  end
  edits.lock(conversation, false)
  edits.tidy(conversation)
  draw_edits()
end

---Return whether the user has edits that an accept from outside the review would leave out. If so, show them.
---@param conversation proofmend.Conversation
---@return boolean
function M.holds_back(conversation)
  local has_edits = next(edits.of(conversation)) ~= nil
  if has_edits and conversation.proposal then
    M.open(conversation)
    message.warn("First test your edits of the proposal with `:w`, or drop them with `:e!`.")
  end
  return has_edits and conversation.proposal ~= nil
end

---Show the waiting proposal afresh: a new server knows of no decisions, and tested edits make a new proposal.
---@param root string
function M.reload(root)
  local shown = open_review()
  if shown and shown.conversation.root == root then
    shown.is_deciding = true
    local id = (shown.conversation.proposal or shown.state).id
    server.request(root, "proofmend/review", { id = id }, function(state)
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
