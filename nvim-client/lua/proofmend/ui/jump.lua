---Jumps from `file:line` in our text to that place in the user's own window.
local project = require("proofmend.project")

local api = vim.api
local M = {}

---@return integer? win the window on a file that was last in use in this tab
function M.editing_window()
  local wins =
    { api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr("#")), unpack(api.nvim_tabpage_list_wins(0)) }
  return vim.iter(wins):find(function(win)
    return win ~= 0 and vim.fn.win_gettype(win) == "" and vim.bo[api.nvim_win_get_buf(win)].buftype == ""
  end)
end

---@param root string
---@return string? path the one under the cursor, or else the line's first
---@return integer? line
local function place_at_cursor(root)
  local line, cursor = api.nvim_get_current_line(), api.nvim_win_get_cursor(0)[2] + 1
  local path, number
  for first, word, after in line:gmatch("()([%w_./@+\128-\255-]+)()") do
    local name = word:gsub("^@", ""):gsub("%.+$", "")
    local file = vim.startswith(name, "/") and name or vim.fs.joinpath(root, name)
    if (not path or first <= cursor) and vim.fn.filereadable(file) == 1 then
      path, number = file, line:match("^:(%d+)", after) or line:match('^", line (%d+)', after)
    end
  end
  return path, tonumber(number)
end

function M.to_place()
  local path, line = place_at_cursor(project.current())
  if not path then
    return
  end
  local buf, win = vim.fn.bufadd(path), M.editing_window()
  vim.bo[buf].buflisted = true
  api.nvim_set_current_win(win or api.nvim_open_win(buf, false, { split = "left", win = -1 }))
  vim.cmd("normal! m'")
  vim.cmd.buffer({ buf, mods = { hide = true } })
  if line then
    api.nvim_win_set_cursor(0, { math.max(1, math.min(line, api.nvim_buf_line_count(buf))), 0 })
    vim.cmd("normal! ^zv")
  end
end

return M
