---Marks a file's unrun lines and differences in the review. They are virtual text, so nothing in them is ever run.
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local api = vim.api
local namespace = api.nvim_create_namespace("proofmend.findings")
local MOST_ROWS = 4

local M = {}

---@param buf integer
---@param line integer
---@param options vim.api.keyset.set_extmark
local function mark(buf, line, options)
  api.nvim_buf_set_extmark(buf, namespace, math.min(line, api.nvim_buf_line_count(buf)) - 1, 0, options)
end

---Return the rows that show a difference. Virtual lines do not wrap by themselves.
---@param difference proofmend.Difference
---@param width integer
---@return proofmend.Chunk[][]
local function rows_of(difference, width)
  local words = (difference.expected and "as the tests ask: " or "") .. difference.call .. " " .. difference.change
  local group = difference.expected and "ProofmendMuted" or "ProofmendDoubtful"
  local rows = {}
  for index, row in ipairs(text.wrap(words, width - 2, MOST_ROWS)) do
    rows[index] = { { (index == 1 and not difference.expected and "! " or "  ") .. row, group } }
  end
  local hints = {}
  for _, hint in ipairs({ { "keep_behaviour", " Keep the old behaviour" }, { "add_test", " Add as a test" } }) do
    if not difference.expected and scratch.key(hint[1]) ~= "" then
      vim.list_extend(hints, { { "  " .. scratch.key(hint[1]), "ProofmendKey" }, { hint[2], "ProofmendMuted" } })
    end
  end
  rows[#rows + 1] = hints[1] and hints or nil
  return rows
end

---@param old integer the window of each side
---@param new integer
---@param file proofmend.ReviewedFile|{ unrun: integer[], differences: table[] }
function M.draw(old, new, file)
  local old_buf, new_buf = api.nvim_win_get_buf(old), api.nvim_win_get_buf(new)
  api.nvim_buf_clear_namespace(old_buf, namespace, 0, -1)
  api.nvim_buf_clear_namespace(new_buf, namespace, 0, -1)
  for _, line in ipairs(file.unrun) do
    mark(new_buf, line, { virt_text = { { " ← not run", "ProofmendDoubtful" } }, hl_mode = "combine" })
  end
  local width = math.max(20, api.nvim_win_get_width(new) - vim.fn.getwininfo(new)[1].textoff)
  for _, placed in ipairs(file.differences) do
    local rows = rows_of(placed.difference, width)
    mark(new_buf, placed.line, { virt_lines = rows })
    local blanks = vim.tbl_map(function()
      return { { "" } }
    end, rows)
    mark(old_buf, placed.old_line, { virt_lines = blanks }) -- diff mode does not count them, so the sides would drift
  end
end

---@param file proofmend.ReviewedFile
---@param line integer
---@param on_old_side boolean
---@return proofmend.Difference[] nearest the unexpected differences on the nearest line that has any
function M.nearest(file, line, on_old_side)
  local nearest, least = {}, math.huge
  for _, placed in ipairs(file.differences) do
    local distance = math.abs((on_old_side and placed.old_line or placed.line) - line)
    if not placed.difference.expected and distance <= least then
      nearest, least = distance < least and {} or nearest, distance
      table.insert(nearest, placed.difference)
    end
  end
  return nearest
end

return M
