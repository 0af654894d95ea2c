---Messages to the user. Most come unasked, so they must not stop everything at "Press ENTER".
local Page = require("proofmend.ui.page")
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local levels = vim.log.levels
local WIDTH, SHOWN_MILLISECONDS = 60, 8000
local GROUPS = { [levels.WARN] = "ProofmendDoubtful", [levels.ERROR] = "ProofmendBad" }

local M = {}

---@type integer[]
local floating = {}

---@param words string
---@param level integer
local function float(words, level)
  scratch.close(floating)
  local buf, page = scratch.buffer("message"), Page.new()
  page:text(words, GROUPS[level])
  page:paint(buf)
  local is_cursor_low = vim.fn.win_screenpos(0)[1] + vim.fn.winline() > vim.o.lines / 2 -- as in the panel's input
  local win = scratch.float(buf, {
    anchor = is_cursor_low and "NE" or "SE",
    row = is_cursor_low and 1 or vim.o.lines - vim.o.cmdheight - 1,
    zindex = 60, -- above the progress
    width = math.min(WIDTH, vim.o.columns - 2),
    height = 1,
  })
  vim.api.nvim_win_set_height(win, vim.api.nvim_win_text_height(win, {}).all)
  floating = { win }
  vim.defer_fn(function()
    scratch.close({ win })
  end, SHOWN_MILLISECONDS)
end

---@param words string
---@param level integer
local function show(words, level)
  words = words:gsub("[%z\1-\9\11-\31\127]", " ")
  local whole = "Proofmend: " .. words
  if vim.startswith(debug.getinfo(vim.notify, "S").source, "@vim/") then -- no plugin's
    local is_covered = vim.fn.mode():find("^[iRtvVsS\22]") ~= nil -- by the mode's name
    local cut = (level < levels.ERROR or is_covered) and text.one_line(whole, vim.v.echospace) or whole
    if (cut ~= whole or is_covered) and vim.fn.getcmdwintype() == "" then
      float(words, level)
    end
    whole = cut
    vim.cmd.redraw()
  end
  vim.notify(whole, level)
end

---Make a function that shows a message. It is scheduled, since an error echoed inside a command would abort that.
---@param level integer
---@return fun(words: string)
local function at(level)
  return vim.schedule_wrap(function(words)
    show(words, level)
  end)
end

M.info, M.warn, M.error = at(levels.INFO), at(levels.WARN), at(levels.ERROR)

return M
