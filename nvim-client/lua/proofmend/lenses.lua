---Turns on code lenses. From 0.12 Neovim keeps them current once they are on; before, that is up to us.
local config = require("proofmend.config")

local codelens = vim.lsp.codelens
local M = {}

---@param buf integer
local function refresh(buf)
  codelens.refresh({ bufnr = buf }) ---@diagnostic disable-line: deprecated
end

---@param _ vim.lsp.Client
---@param buf integer
function M.show(_, buf)
  if not config.get().lenses or vim.bo[buf].filetype ~= "python" then
    return
  elseif codelens.enable then
    return codelens.enable(true, { bufnr = buf })
  end
  vim.api.nvim_create_autocmd({ "BufEnter", "InsertLeave", "TextChanged" }, {
    group = vim.api.nvim_create_augroup("proofmend.lenses." .. buf, {}),
    buffer = buf,
    callback = function()
      if vim.lsp.get_clients({ name = "proofmend", bufnr = buf })[1] then
        refresh(buf)
      end
    end,
  })
  refresh(buf)
end

---@type lsp.Handler
function M.on_refresh(failure, params, context)
  local built_in = vim.lsp.handlers["workspace/codeLens/refresh"]
  if built_in then
    return built_in(failure, params, context)
  end
  for buf in pairs(assert(vim.lsp.get_client_by_id(context.client_id)).attached_buffers) do
    if config.get().lenses and vim.bo[buf].filetype == "python" then
      refresh(buf)
    end
  end
  return vim.NIL
end

return M
