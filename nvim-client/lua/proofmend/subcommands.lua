---What can follow `:Proofmend`.
local commit = require("proofmend.commit")
local conversations = require("proofmend.conversations")
local differences = require("proofmend.differences")
local draft = require("proofmend.draft")
local environment = require("proofmend.environment")
local message = require("proofmend.ui.message")
local panel = require("proofmend.panel")
local paste = require("proofmend.paste")
local project = require("proofmend.project")
local protocol = require("proofmend.protocol")
local review = require("proofmend.review")
local server = require("proofmend.server")
local suspects = require("proofmend.suspects")
local text = require("proofmend.ui.text")

local M = {}

---@class proofmend.Call
---@field root string
---@field words? string what follows the subcommand
---@field has_range boolean
---@field first integer the range, or else the cursor's line
---@field last integer
---@field here? proofmend.Argument those lines, if the buffer is a file's

---Run one of the server's commands. Those from code actions and lenses come this way too.
---@param root string
---@param name string
---@param argument? proofmend.Argument
function M.execute(root, name, argument)
  if name == "acceptProposal" and review.holds_back(conversations.get(root, assert(argument).id:match("^[^.]*"))) then
    return
  elseif name ~= "editSelection" or assert(argument).text then
    return server.execute(root, name, argument)
  end
  vim.ui.input({ prompt = "What should change? " }, function(words)
    if words and vim.trim(words) ~= "" then
      server.execute(root, name, vim.tbl_extend("force", argument, { text = words }))
    end
  end)
end

---@param name string
---@param argument? proofmend.Argument
---@return fun(call: proofmend.Call)
local function on_project(name, argument)
  return function(call)
    M.execute(call.root, name, argument)
  end
end

---Make a subcommand on the accepted proposal, whose words are the commit's message. With none, one is edited.
---@param name "commitProposal"|"openPullRequest"
---@param checkpoint? boolean
---@return fun(call: proofmend.Call)
local function on_accepted(name, checkpoint)
  return function(call)
    commit.make(call.root, name, { text = call.words, checkpoint = checkpoint })
  end
end

---Make a subcommand on the named test, or the one at the cursor. The server widens that to the file's, or to all.
---@param name string
---@param options? proofmend.Argument
---@return fun(call: proofmend.Call)
local function on_tests(name, options)
  return function(call)
    local tests = call.words and { test = call.words } or call.here
    M.execute(call.root, name, options and vim.tbl_extend("force", tests or {}, options) or tests)
  end
end

---@param name string
---@return fun(call: proofmend.Call)
local function on_lines(name)
  return function(call)
    if not call.here then
      return message.warn("Select lines in a file of the project first.")
    end
    M.execute(call.root, name, vim.tbl_extend("force", call.here, { text = call.words }))
  end
end

---Make a subcommand on the proposal under review, or the panel's, or the project's latest, perhaps from a terminal.
---@param action fun(conversation: proofmend.Conversation)
---@return fun(call: proofmend.Call)
local function on_proposal(action)
  return function(call)
    local near = review.current() or panel.current()
    if near and near.root == call.root and near.proposal then
      return action(near)
    end
    conversations.list(call.root, function(found)
      if found.waiting[1] then
        return conversations.replay(call.root, found.waiting[1].conversation, action)
      end
      message.info("No proposal is waiting.")
    end)
  end
end

---@param name string
local function answer_with(name)
  return on_proposal(function(conversation)
    M.execute(conversation.root, name, { id = conversation.proposal.id })
  end)
end

---Make a subcommand on a difference of the waiting proposal, or of the check or accepted proposal in the panel.
---@param answer proofmend.DifferenceAnswer
---@return fun(call: proofmend.Call)
local function on_difference(answer)
  ---@param conversation proofmend.Conversation
  local function action(conversation)
    local latest = assert(conversation:last("proposal"))
    differences.answer(conversation.root, latest.id, answer, differences.unexpected(latest.verdict))
  end
  return function(call)
    local near = review.current() or panel.current()
    local latest = near and near.root == call.root and near:last("proposal")
    if near and latest and latest.is_in_files then
      return action(near)
    end
    on_proposal(action)(call)
  end
end

---@param open fun(root: string, lines?: proofmend.Argument, on_ready?: fun())
---@return fun(call: proofmend.Call)
local function chat_in(open)
  return function(call)
    open(call.root, call.has_range and call.here or nil, call.words and function()
      panel.send(call.words)
    end)
  end
end

---@param action fun(root: string)
---@return fun(call: proofmend.Call)
local function with_root(action)
  return function(call)
    action(call.root)
  end
end

---@param diagnostic vim.Diagnostic
local function describe(diagnostic)
  local origin = vim.trim(("%s %s"):format(diagnostic.source or "", diagnostic.code or ""))
  return origin == "" and diagnostic.message or ("%s (%s)"):format(diagnostic.message, origin)
end

---@param call proofmend.Call
local function fix_diagnostic(call)
  local found = vim.tbl_filter(function(diagnostic)
    return diagnostic.lnum < call.last and diagnostic.end_lnum + 1 >= call.first
  end, call.here and vim.diagnostic.get(0) or {})

  ---@param diagnostic? vim.Diagnostic
  local function fix(diagnostic)
    if diagnostic then
      local argument = { uri = call.here.uri, first = diagnostic.lnum + 1, last = diagnostic.end_lnum + 1 }
      argument.text = describe(diagnostic)
      local is_failure = diagnostic.source == "proofmend" and not diagnostic.code -- a check's findings have a code
      M.execute(call.root, is_failure and "fixTest" or "fixDiagnostic", argument)
    end
  end

  if #found > 1 then
    vim.ui.select(found, {
      prompt = "Fix which diagnostic?",
      format_item = function(diagnostic)
        return text.one_line(describe(diagnostic), 100)
      end,
    }, fix)
  elseif found[1] then
    fix(found[1])
  else
    message.info("There is no diagnostic here.")
  end
end

---@param call proofmend.Call
local function fix_traceback(call)
  local function fix(words)
    M.execute(call.root, "fixTraceback", { text = words })
  end
  if call.has_range then
    fix(table.concat(vim.api.nvim_buf_get_lines(0, call.first - 1, call.last, true), "\n"))
  else
    paste.ask("Paste a traceback", fix)
  end
end

---@param call proofmend.Call
local function show_draft(call)
  local shown = panel.current()
  if shown and shown.root == call.root then
    return draft.show(shown)
  end
  conversations.list(call.root, function(found)
    local latest = found.conversations[1]
    if not latest then
      return draft.show(nil)
    end
    conversations.replay(call.root, latest.id, draft.show)
  end)
end

---@param call proofmend.Call
local function attach_image(call)
  local path = call.words and vim.fn.fnamemodify(vim.fs.normalize((call.words:gsub("\\ ", " "))), ":p")
  if path and vim.fn.filereadable(path) == 0 then
    return message.error(("There is no file %s."):format(path))
  end
  panel.open(call.root)
  panel.attach_image(path)
end

---Run the command that was last offered, in the panel's conversation or else in any other.
---@param call proofmend.Call
local function update_environment(call)
  local candidates = vim.list_extend(conversations.of(call.root), { panel.current() })
  for conversation in vim.iter(candidates):rev() do
    local offer = conversation.root == call.root and conversation:last("update")
    if offer and not offer.is_undone then
      return environment.update(offer, panel.redraw)
    end
  end
  message.info("No accepted proposal has asked for new packages.")
end

---@type table<string, fun(call: proofmend.Call)>
local SUBCOMMANDS = {
  fix = on_tests("fixTest"),
  ["fix-all"] = on_project("fixTest"),
  update = on_tests("updateTest"),
  run = on_tests("runTests"),
  explain = function(call)
    (call.has_range and on_lines("explainSelection") or on_tests("explainFailure"))(call)
  end,
  bisect = on_tests("findBreakingCommit"),
  ["bisect-fix"] = on_tests("fixTest", { bisect = true }),
  check = function(call)
    M.execute(call.root, "checkChanges", { base = call.words })
  end,
  suspects = suspects.list,
  diagnostic = fix_diagnostic,
  traceback = fix_traceback,
  ["write-test"] = on_lines("writeTest"),
  edit = on_lines("editSelection"),

  review = on_proposal(review.open),
  accept = answer_with("acceptProposal"),
  reject = answer_with("rejectProposal"),
  keep = on_difference("keepOldBehaviour"),
  ["add-test"] = on_difference("addAsTest"),
  undo = on_project("undo"),
  install = update_environment,
  commit = on_accepted("commitProposal"),
  checkpoint = on_accepted("commitProposal", true),
  pr = on_accepted("openPullRequest"),

  chat = chat_in(panel.open),
  new = chat_in(panel.new),
  toggle = with_root(panel.toggle),
  history = with_root(panel.history),
  continue = with_root(panel.continue),
  draft = show_draft,
  rewind = function(call)
    panel.open(call.root, nil, function()
      panel.send(vim.trim("/rewind " .. (call.words or "")))
    end)
  end,
  image = attach_image,
  report = function(call)
    local shown = panel.current()
    M.execute(call.root, "showReport", { id = call.words or (shown and shown.root == call.root and shown.id or nil) })
  end,
  mode = function(call)
    if call.words and not vim.list_contains(protocol.MODES, call.words) then
      return message.error("The modes are edit, ask and plan.")
    end
    panel.set_mode(call.root, call.words)
  end,

  cancel = function()
    for root in pairs(server.running) do
      M.execute(root, "cancel")
    end
  end,
  trust = on_project("trustFolder"),
  doctor = on_project("doctor", { fix = true }),
  restart = with_root(server.restart),
}

---@param given vim.api.keyset.create_user_command.command_args
function M.run(given)
  local name, words = vim.trim(given.args):match("^(%S*)%s*(.*)$")
  local subcommand = SUBCOMMANDS[name == "" and "chat" or name]
  if not subcommand then
    return message.error(("There is no `%s`. See `:help :Proofmend`."):format(name))
  end
  subcommand({
    root = project.current(),
    words = words ~= "" and words or nil,
    has_range = given.range > 0,
    first = given.line1,
    last = given.line2,
    here = project.file(0) and { uri = vim.uri_from_bufnr(0), first = given.line1, last = given.line2 } or nil,
  })
end

---@param lead string
---@param line string up to the cursor
---@return string[]
function M.complete(lead, line)
  local name = line:match("Pr%a*%s+(%S+)%s")
  if vim.list_contains({ "fix", "update", "run", "explain", "bisect", "bisect-fix", "image" }, name) then
    return vim.fn.getcompletion(lead, "file")
  end
  local found = vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, name == "mode" and protocol.MODES or name and {} or vim.tbl_keys(SUBCOMMANDS))
  table.sort(found)
  return found
end

return M
