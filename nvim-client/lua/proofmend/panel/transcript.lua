---The buffer that shows a conversation. Only the blocks that have changed are drawn again.
local Page = require("proofmend.ui.page")
local blocks = require("proofmend.panel.blocks")
local scratch = require("proofmend.ui.scratch")

local api = vim.api

---@class proofmend.Transcript
---@field buf integer
---@field private controls proofmend.Controls
---@field private drawn { block?: proofmend.Block, revision?: integer, page: proofmend.Page }[] the footer is last
local Transcript = {}
Transcript.__index = Transcript

---@param controls proofmend.Controls
---@return proofmend.Transcript
function Transcript.new(controls)
  local blank = Page.new()
  blank:line()
  return setmetatable({ buf = scratch.buffer("chat"), controls = controls, drawn = { { page = blank } } }, Transcript)
end

---@param list proofmend.Block[]
---@param footer proofmend.Page
function Transcript:draw(list, footer)
  local drawn, row = self.drawn, 0
  local old_footer = table.remove(drawn).page
  for index, block in ipairs(list) do
    local old = drawn[index]
    if not (old and old.block == block and old.revision == block.revision) then
      local page = blocks.page(block, list[index - 1], self.controls)
      page:paint(self.buf, row, row + (old and #old.page.lines or 0))
      drawn[index] = { block = block, revision = block.revision, page = page }
    end
    row = row + #drawn[index].page.lines
  end
  if #drawn > #list or not vim.deep_equal(footer.lines, old_footer.lines) then
    footer:paint(self.buf, row, -1)
  end
  self.drawn = vim.list_slice(drawn, 1, #list)
  table.insert(self.drawn, { page = footer })
end

---@return fun()? action of the cursor's line
function Transcript:action()
  local line = api.nvim_win_get_cursor(0)[1]
  for _, drawn in ipairs(self.drawn) do
    if line <= #drawn.page.lines then
      return drawn.page.actions[line]
    end
    line = line - #drawn.page.lines
  end
end

---@return proofmend.Block? request the last one that begins at or above the cursor's line
function Transcript:request()
  local line, found = api.nvim_win_get_cursor(0)[1], nil
  for _, drawn in ipairs(self.drawn) do
    found = line > 0 and drawn.block and drawn.block.kind == "request" and drawn.block or found
    line = line - #drawn.page.lines
  end
  return found
end

return Transcript
