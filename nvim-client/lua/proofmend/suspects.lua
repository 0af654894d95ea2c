---The suspects that the server links to its diagnostics, as a quickfix list.
local message = require("proofmend.ui.message")

local M = {}

---@param diagnostics vim.Diagnostic[]
---@return vim.quickfix.entry[]
local function entries(diagnostics)
  local found, seen = {}, {}
  for _, diagnostic in ipairs(diagnostics) do
    local links = diagnostic.source == "proofmend" and vim.tbl_get(diagnostic, "user_data", "lsp", "relatedInformation")
    for _, link in ipairs(links or {}) do
      local file, start = vim.uri_to_fname(link.location.uri), link.location.range.start
      local key = ("%s:%d:%s"):format(file, start.line, link.message)
      if not seen[key] then -- a failure can be marked in two places
        seen[key] = true
        table.insert(found, { filename = file, lnum = start.line + 1, col = start.character + 1, text = link.message })
      end
    end
  end
  return found
end

---List the suspects of the failure on the cursor's line, or else those of all the project's failures.
---@param call proofmend.Call
function M.list(call)
  local items = entries(vim.diagnostic.get(0, { lnum = call.first - 1 }))
  if not items[1] then
    items = entries(vim.tbl_filter(function(diagnostic)
      return vim.fs.relpath(call.root, vim.api.nvim_buf_get_name(diagnostic.bufnr)) ~= nil
    end, vim.diagnostic.get()))
  end
  if not items[1] then
    return message.info("The likely causes are not known yet. `:Proofmend explain` finds them.")
  end
  vim.fn.setqflist({}, " ", { title = "Proofmend: suspects", items = items })
  vim.cmd(("botright copen %d"):format(math.min(#items + 1, 10)))
end

return M
