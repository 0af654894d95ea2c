---The chat panel: which conversation it is on, and what the user can do in it.
local Block = require("proofmend.conversation.block")
local Conversation = require("proofmend.conversation")
local Sender = require("proofmend.panel.sending")
local View = require("proofmend.panel.view")
local activity = require("proofmend.activity")
local commit = require("proofmend.commit")
local conversations = require("proofmend.conversations")
local differences = require("proofmend.differences")
local draft = require("proofmend.draft")
local environment = require("proofmend.environment")
local history = require("proofmend.panel.history")
local idle = require("proofmend.ui.idle")
local jump = require("proofmend.ui.jump")
local message = require("proofmend.ui.message")
local project = require("proofmend.project")
local protocol = require("proofmend.protocol")
local review = require("proofmend.review")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local LONGEST_TITLE = 50

local M = {}

---@type proofmend.PanelView?
local view
---@type proofmend.Conversation?
local current
---@type table<string, proofmend.Project> by root
local projects = {}
---@type proofmend.Argument? the lines that go with the next message
local selection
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

local sender = Sender.new({
  current = function()
    return current
  end,
  turn_to = turn_to,
  context = context,
  look_up = look_up,
  forget_selection = function()
    selection = nil
  end,
  give_back = function(words)
    if view and words ~= "" then
      view:type(vim.trim(words .. "\n\n" .. view:typed()))
    end
  end,
  close = function()
    M.close()
  end,
})

---Send the text to the panel's conversation, as if it had been typed there.
---@param words string
function M.send(words)
  sender:send(words)
end

---Ask for a message to go back to. In the transcript it is the one at the cursor.
local function rewind()
  local request = view and view:request_at_cursor()
  if not request then
    return M.send("/rewind")
  end
  local question = ('Go back to before "%s"?'):format(text.one_line(request.title, LONGEST_TITLE))
  if vim.fn.confirm(question, "&Yes\n&No", 2) == 1 then
    M.send("/rewind " .. request.number)
    assert(view):focus(false)
  end
end

local function unqueue()
  M.send("/unqueue")
end

---Put a mention of an image in the input.
---@param path? string by default the image on the system's clipboard
function M.attach_image(path)
  local shown = assert(view)
  if path then
    return shown:insert(('@"%s" '):format(vim.fs.relpath(assert(current).root, path) or path))
  end
  server.request(assert(current).root, "proofmend/attach", vim.empty_dict(), function(attached)
    shown:insert(attached.mention .. " ")
  end)
end

---@type proofmend.PanelControls
local controls = {
  redraw = M.redraw,
  choose = choose,
  toggle = function(block)
    Block.change(block, { is_open = not block.is_open })
    M.redraw()
  end,
  review = function()
    review.open(assert(current))
  end,
  answer = function(proposal, answer, difference)
    differences.answer(assert(current).root, proposal, answer, { difference })
  end,
  continue = function()
    sender:send()
  end,
  commit = function(proposal)
    commit.make(assert(current).root, "commitProposal", { id = proposal })
  end,
  update = function(offer)
    environment.update(offer, M.redraw)
  end,
  unqueue = unqueue,
  paste_image = function()
    M.attach_image()
  end,
  turn_to_proposal = function(waiting)
    conversations.replay(assert(current).root, waiting.conversation, function(conversation)
      turn_to(conversation)
      review.open(conversation)
    end)
  end,
  keys = {
    send = function()
      local words = view and view:typed() or ""
      if view and words ~= "" then
        view:type("")
        vim.cmd.stopinsert() -- so that a digit answers a question, and a review can open
        M.send(words)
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
    draft = function()
      draft.show(current)
    end,
    rewind = rewind,
    unqueue = unqueue,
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

---Give the last message back to the user if its turn has ended before the log had it.
---@param conversation proofmend.Conversation
---@param event proofmend.Event
function M.track(conversation, event)
  if vim.list_contains({ "Started", "CommandRan", "MessageQueued", "QuestionAnswered" }, event.type) then
    sender:confirm()
  elseif event.type == "TurnEnded" and conversation == current then
    (event.outcome.error and sender.give_back or sender.confirm)(sender)
  end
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
    if assert(current):way_to_go_on() then
      controls.continue()
    else
      message.info("There is nothing to go on with in this conversation.")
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
