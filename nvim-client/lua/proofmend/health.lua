---`:checkhealth proofmend`. It runs nothing of the project's.
local config = require("proofmend.config")
local server = require("proofmend.server")

local health = vim.health
local WAIT_MILLISECONDS = 20000

local M = {}

local function check_options()
  local _, problems = config.get()
  for _, problem in ipairs(problems) do
    health.warn(problem, "See `:help proofmend-options`.")
  end
  if not problems[1] then
    health.ok("The options are valid.")
  end
  if not pcall(vim.treesitter.get_string_parser, "", "markdown") then
    health.warn("This Neovim has no Markdown parser, so replies are shown as plain text.")
  end
  if vim.lsp.config.proofmend then
    health.warn("`vim.lsp.config` also sets up proofmend.", "Remove it: this plugin starts the server itself.")
  end
end

---@param root string
local function check_project(root)
  local found, is_done ---@type proofmend.Project?, boolean
  server.request(root, "proofmend/project", { uri = vim.uri_from_fname(root) }, function(result)
    found, is_done = result, true
  end, function()
    is_done = true
  end)
  vim.wait(WAIT_MILLISECONDS, function()
    return is_done
  end)
  if not found then
    return health.error(("The server does not answer for %s."):format(root), {
      ("Run `%s` in a terminal, and read `:messages`."):format(table.concat(config.get().cmd, " ")),
      ("What it printed is in %s."):format(vim.lsp.log.get_filename()),
    })
  end
  health.ok(("Server %s answers for %s."):format(server.running[root].version, root))
  if found.model then
    health.ok(("The model is %s, with up to $%g a request."):format(found.model, found.max_cost))
  else
    health.warn(
      "There is no model, so `fix` tries only common small mistakes, and chat is off.",
      "See `:help proofmend-model`."
    )
  end
end

function M.check()
  require("proofmend")
  health.start("Plugin")
  check_options()

  health.start("Server")
  local missing = server.missing()
  if missing then
    return health.error(missing)
  end
  local roots = vim.tbl_keys(server.running)
  for _, root in ipairs(roots[1] and roots or { require("proofmend.project").current() }) do
    check_project(root)
  end
  health.info("`:Proofmend doctor` tries the interpreter, pytest and the sandbox too.")
end

return M
