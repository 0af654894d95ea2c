---The chat panel: which conversation it is on, and what the user can do in it.
local Conversation = require("proofmend.conversation")
local View = require("proofmend.panel.view")
local activity = require("proofmend.activity")
local conversations = require("proofmend.conversations")
local differences = require("proofmend.differences")
local history = require("proofmend.panel.history")
local idle = require("proofmend.ui.idle")
local jump = require("proofmend.ui.jump")
local message = require("proofmend.ui.message")
local project = require("proofmend.project")
local protocol = require("proofmend.protocol")
local review = require("proofmend.review")
local server = require("proofmend.server")

local M = {}

---@type proofmend.PanelView?
local view
---@type proofmend.Conversation?
local current
---@type table<string, proofmend.Project> by root
local projects = {}
---@type proofmend.Argument? the lines that go with the next message
local selection
---@type string? the last message, to be given back if no turn comes of it
local sent
local to_end = false

---@param root string
---@return proofmend.Argument
local function context(root)
  local win = jump.editing_window()
  local buf = win and vim.api.nvim_win_get_buf(win)
  return selection or (buf and project.holds(root, buf) and { uri = vim.uri_from_bufnr(buf) }) or {}
end

M.redraw = activity.animated(function()
  if view and current and view:is_open() then
    local where = context(current.root)
    local name = where.uri and vim.fs.basename(vim.uri_to_fname(where.uri)) or ""
    local lines = where.first and (":%d-%d"):format(where.first, where.last) or ""
    view:draw(current, projects[current.root], name .. lines, to_end)
    to_end = false
    return activity.of(current) ~= nil
  end
end)

---@param conversation proofmend.Conversation
local function turn_to(conversation)
  current, to_end = conversation, true
  for _, win in ipairs(view and view:is_open() and { view.top, view.bottom } or {}) do
    vim.b[vim.api.nvim_win_get_buf(win)].proofmend_root = conversation.root
  end
  M.redraw()
end

---@param root string
---@param on_done? fun(entries: proofmend.ConversationSummary[])
local function look_up(root, on_done)
  conversations.list(root, function(found)
    projects[root] = found
    M.redraw()
    if on_done then
      on_done(found.conversations)
    end
  end)
end

---@param number integer
local function choose(number)
  local question = current and current.question
  if current and question then
    local root, answer = current.root, question.choices[number]
    current:close("question", { answer = answer }) -- at once, so that it cannot be answered twice
    server.request(root, "proofmend/answer", { id = question.id, answer = answer }, nil, function()
      M.reload(root)
    end)
    turn_to(current)
  end
end

local function give_back()
  if view and sent and view:typed() == "" then
    view:type(sent)
  end
  sent = nil
end

---@param conversation proofmend.Conversation
---@param words? string none to go on with work that was cut off
local function begin_turn(conversation, words)
  local root = conversation.root
  local params = vim.tbl_extend("keep", context(root), {
    conversation = conversation:is_chat() and conversation.id or nil,
    text = words,
    mode = conversation.mode,
    uri = vim.uri_from_fname(root),
  })
  server.request(root, "proofmend/send", params, function(result)
    selection = nil
    local begun = conversations.get(root, result.conversation)
    begun.mode = conversation.mode
    turn_to(begun)
  end, give_back)
end

---Send the text as a message, or as the answer if a question is waiting.
---@param words string
---@return boolean is_taken
function M.send(words)
  local conversation = assert(current)
  local question, number = conversation.question, tonumber(words)
  if question and number and question.choices[number] then
    choose(number)
  elseif question and question.in_words ~= "" then
    sent = words
    server.request(conversation.root, "proofmend/answer", { id = question.id, words = words }, nil, give_back)
  elseif conversation.step then
    message.info(question and "Answer with the number of a choice." or "Wait for this turn to end, or stop it.")
    return false
  else
    sent = words
    begin_turn(conversation, words)
  end
  return true
end

---@type proofmend.PanelControls
local controls = {
  redraw = M.redraw,
  choose = choose,
  toggle = function(block)
    Conversation.toggle(block)
    M.redraw()
  end,
  review = function()
    review.open(assert(current))
  end,
  answer = function(proposal, answer, difference)
    differences.answer(assert(current).root, proposal, answer, { difference })
  end,
  continue = function()
    begin_turn(assert(current))
  end,
  keys = {
    send = function()
      local words = view and view:typed() or ""
      if view and words ~= "" then
        view:type("")
        vim.cmd.stopinsert() -- so that a digit answers a question, and a review can open
        if not M.send(words) then
          view:type(words)
        end
      end
    end,
    mode = function()
      M.set_mode(assert(current).root)
    end,
    stop = function()
      if current and current.step then
        server.execute(current.root, "cancel", { id = current.id })
      end
    end,
    history = function()
      M.history(assert(current).root)
    end,
    new = function()
      M.new(assert(current).root)
    end,
    close = function()
      M.close()
    end,
    help = function()
      vim.cmd.help("proofmend-panel")
    end,
  },
}

---@param conversation proofmend.Conversation
---@return proofmend.PanelView
local function show(conversation)
  if not (view and view:is_here()) then
    M.close()
    view = View.open(controls)
  end
  turn_to(conversation)
  return view
end

---@param conversation proofmend.Conversation
---@return boolean
function M.is_showing(conversation)
  return current == conversation and view ~= nil and view:is_here()
end

---Put the panel on this conversation, unless that would interrupt another.
---@param conversation proofmend.Conversation
function M.follow(conversation)
  if not (current and current.step and M.is_showing(current)) then
    turn_to(conversation)
  end
end

---Show the conversation, and leave the focus where it is.
---@param conversation proofmend.Conversation
function M.reveal(conversation)
  if vim.fn.getcmdwintype() ~= "" then -- no window can be opened from there
    return idle.when_idle(function()
      M.reveal(conversation)
    end)
  end
  if conversation.question and current and current ~= conversation and current.question and M.is_showing(current) then
    return -- the key that was meant for one question would answer another; the corner tells of this one
  end
  if not (M.is_showing(conversation) and projects[conversation.root]) then
    look_up(conversation.root)
  end
  show(conversation)
end

---@param conversation proofmend.Conversation
function M.ended(conversation)
  if conversation == current and not conversation:last("request") then
    give_back()
  end
  sent = nil
end

---Open the panel on a waiting question, or the conversation that it was on, or the project's latest.
---@param root string
---@param lines? proofmend.Argument to go with the next message
---@param on_ready? fun() called in place of taking the focus
function M.open(root, lines, on_ready)
  local asking = vim.iter(conversations.of(root)):find(function(conversation)
    return conversation.step and conversation.question
  end)
  local known = asking or (current and current.root == root and current)
  local conversation = known or Conversation.new(root)
  selection = lines
  local shown = show(conversation)
  if not on_ready then
    shown:focus(not conversation.question)
  end
  on_ready = on_ready or function() end
  look_up(root, function(entries)
    if known or not entries[1] then
      return on_ready()
    end
    conversations.replay(root, entries[1].id, function(latest)
      if current == conversation then
        turn_to(latest)
      end
      on_ready()
    end)
  end)
end

function M.close()
  if view then
    view:close()
  end
end

---@param root string
function M.toggle(root)
  if view and view:is_here() then
    M.close()
  else
    M.open(root)
  end
end

---@param root string
---@param lines? proofmend.Argument
---@param on_ready? fun()
function M.new(root, lines, on_ready)
  current = Conversation.new(root)
  selection = lines
  local shown = show(current)
  look_up(root, on_ready)
  if not on_ready then
    shown:focus(true)
  end
end

---@param root string
function M.continue(root)
  M.open(root, nil, function()
    if assert(current).can_continue then
      controls.continue()
    else
      message.info("Nothing was cut off in this conversation.")
    end
  end)
end

---@param root string
---@param mode? proofmend.Mode by default the next
function M.set_mode(root, mode)
  local function set()
    local conversation, modes = assert(current), protocol.MODES
    conversation.mode = mode or modes[(vim.fn.index(modes, conversation.mode) + 1) % #modes + 1]
    M.redraw()
  end
  if current and current.root == root and M.is_showing(current) then
    set()
  else
    M.open(root, nil, set)
  end
end

---@param root string
function M.history(root)
  look_up(root, function(entries)
    history.pick(root, entries, function(conversation)
      show(conversation):focus(false)
    end)
  end)
end

---Draw the conversation again from its log, after a restart or a failure.
---@param root string
function M.reload(root)
  if server.running[root] and current and current.root == root and current:is_chat() then
    conversations.replay(root, current.id, function(conversation)
      if current == conversation and (conversation.question or conversation.can_continue) then
        M.reveal(conversation)
      end
      M.redraw()
    end)
  end
end

---@return proofmend.Conversation?
function M.current()
  return current
end

return M
