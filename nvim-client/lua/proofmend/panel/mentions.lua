---Completion in the panel's input: of mentions after `@`, and of commands after a `/` that begins the message.
local project = require("proofmend.project")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local LONGEST_DESCRIPTION = 40

local M = {}

---@return string? typed from the `@` or `/` to the cursor
local function completable()
  local row, column = unpack(vim.api.nvim_win_get_cursor(0))
  local before = vim.api.nvim_get_current_line():sub(1, column)
  return (" " .. before):match("[%s(](@[^%s@]*)$") or (row == 1 and before:match("^/[%w_-]*$") or nil)
end

---Return the menu's items, all exempt from filtering, since the server matches them by more than their starts.
---@param result { mentions?: string[], commands?: { name: string, description: string }[] }
local function items_of(result)
  return vim.tbl_map(function(found)
    if type(found) == "string" then
      return { word = found, equal = 1 }
    end
    local about = text.one_line(found.description, LONGEST_DESCRIPTION)
    return { word = found.name:sub(2), abbr = found.name, menu = about, equal = 1 }
  end, result.mentions or result.commands --[[@as table]])
end

---@param buf integer
function M.complete_in(buf)
  local asked
  vim.bo[buf].completeopt = "menuone,noselect"
  vim.api.nvim_create_autocmd({ "TextChangedI", "TextChangedP" }, {
    buffer = buf,
    callback = function()
      local typed, before = completable(), asked
      asked = typed
      if not typed or typed == before or vim.fn.complete_info({ "selected" }).selected >= 0 then
        return
      end
      local root, rest = project.current(), typed:sub(2)
      local method = vim.startswith(typed, "/") and "proofmend/slashCommands" or "proofmend/complete"
      server.request(root, method, { text = rest, uri = vim.uri_from_fname(root) }, function(result)
        if vim.api.nvim_get_current_buf() == buf and vim.fn.mode() == "i" and completable() == typed then
          vim.fn.complete(vim.fn.col(".") - #rest, items_of(result))
        end
      end)
    end,
  })
end

return M
