local config = require("proofmend.config")
local corner = require("proofmend.corner")
local project = require("proofmend.project")
local server = require("proofmend.server")

server.listener = require("proofmend.reactions")

local M = {}

---Set the options. This is optional, and the same as setting `vim.g.proofmend`.
---@param options? proofmend.Options
function M.setup(options)
  vim.g.proofmend = vim.tbl_deep_extend("force", vim.g.proofmend or {}, options or {})
end

---Return what is being done, in a line that is safe in 'statusline'. It is empty when nothing is.
---@return string
function M.status()
  return require("proofmend.ui.text").for_bar(corner.summary())
end

---@param buf integer a Python buffer
function M.attach(buf)
  local root = project.of_buffer(buf)
  if root then
    server.attach(root, buf, config.get().autostart)
  end
end

---@param call vim.api.keyset.create_user_command.command_args
function M.run(call)
  require("proofmend.subcommands").run(call)
end

return M
