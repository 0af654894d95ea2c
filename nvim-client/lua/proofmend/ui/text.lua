---Prepares text for display. Text from a model or a file is data, and must never be run.
local M = {}

---@alias proofmend.Chunk [string, string?] text, and its highlight group

---@param words string
---@return string[]
function M.lines(words)
  return vim.split((words:gsub("\r?\n$", "")), "\r?\n")
end

---@param words string
---@param width? integer in cells
---@return string
function M.one_line(words, width)
  local line = words:gsub("[%z\1-\31\127]+", " ")
  if not width or vim.api.nvim_strwidth(line) <= width then
    return line
  end
  line = vim.fn.strcharpart(line, 0, width - 1)
  while line ~= "" and vim.api.nvim_strwidth(line) >= width do
    line = vim.fn.strcharpart(line, 0, vim.fn.strchars(line) - 1)
  end
  return line .. "…"
end

---Break text into rows, at spaces where it can be. What is left over at the last row is cut.
---@param words string
---@param width integer in cells
---@param most integer rows
---@return string[]
function M.wrap(words, width, most)
  local rows, rest = {}, M.one_line(words)
  while #rows < most - 1 and vim.api.nvim_strwidth(rest) > width do
    local fits = M.one_line(rest, width):sub(1, -#"…" - 1)
    local row = fits:match("^(.*%S) ") or fits
    table.insert(rows, row)
    rest = vim.trim(rest:sub(#row + 1))
  end
  table.insert(rows, M.one_line(rest, width))
  return rows
end

---Escape text for 'winbar' and 'statusline', where `%{...}` would be run.
---@param words string
---@return string
function M.for_bar(words)
  return (M.one_line(words):gsub("%%", "%%%%"))
end

---@param left proofmend.Chunk[]
---@param right? proofmend.Chunk[]
---@return string winbar
function M.bar(left, right)
  local function side(chunks)
    return table.concat(vim.tbl_map(function(chunk)
      return (chunk[2] and ("%%#%s#"):format(chunk[2]) or "") .. M.for_bar(chunk[1]) .. "%*"
    end, chunks))
  end
  return ("%s%%=%s"):format(side(left), side(right or {}))
end

---Return a command as it would be typed in a shell.
---@param command string[]
---@return string
function M.command_line(command)
  return table.concat(
    vim.tbl_map(function(word)
      return word:find("^[%w_./:=@+,-]+$") and word or vim.fn.shellescape(word)
    end, command),
    " "
  )
end

---Format a number as the server does: 1,442.
---@param number integer
---@return string
function M.number(number)
  return (tostring(number):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

---@param number integer
---@param noun string
function M.count(number, noun)
  return ("%d %s%s"):format(number, noun, number == 1 and "" or "s")
end

return M
