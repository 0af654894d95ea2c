---Lines with highlights, and with what <CR> does on each, built apart from any buffer.
local highlights = require("proofmend.ui.highlights")
local markdown = require("proofmend.ui.markdown")
local text = require("proofmend.ui.text")

local namespace = vim.api.nvim_create_namespace("proofmend.page")

---@alias proofmend.Mark [integer, integer, vim.api.keyset.set_extmark] with its row and column, from 0

---@class proofmend.Page
---@field lines string[]
---@field marks proofmend.Mark[]
---@field actions table<integer, fun()> by line
local Page = {}
Page.__index = Page

---@return proofmend.Page
function Page.new()
  return setmetatable({ lines = {}, marks = {}, actions = {} }, Page)
end

---@param chunks? proofmend.Chunk[]
---@param action? fun()
function Page:line(chunks, action)
  local row, line = #self.lines, ""
  for _, chunk in ipairs(chunks or {}) do
    local column = #line
    line = line .. chunk[1]:gsub("\n", " ")
    if chunk[2] then
      table.insert(self.marks, { row, column, { end_row = row, end_col = #line, hl_group = chunk[2] } })
    end
  end
  self.lines[row + 1], self.actions[row + 1] = line, action
end

---Add a line on which <CR> does something.
---@param label string
---@param hint string the ways to do it
---@param action fun()
function Page:button(label, hint, action)
  self:line({ { "  " .. label, "ProofmendKey" }, { "  " .. hint, "ProofmendMuted" } }, action)
end

---@param words string nothing is added if it is empty
---@param group? string
---@param prefix? string for the first line; the others are indented to match
function Page:text(words, group, prefix)
  prefix = prefix or ""
  for index, line in ipairs(words ~= "" and text.lines(words) or {}) do
    self:line({ { (index == 1 and prefix or (" "):rep(vim.api.nvim_strwidth(prefix))) .. line, group } })
  end
end

---@param words string nothing is added if it is empty
function Page:markdown(words)
  local lines, top = words:find("%S") and text.lines(vim.trim(words)) or {}, #self.lines
  vim.list_extend(self.lines, lines)
  for _, mark in ipairs(markdown.marks(lines)) do
    mark[1], mark[3].end_row = mark[1] + top, mark[3].end_row + top
    table.insert(self.marks, mark)
  end
end

---@param verdict proofmend.Verdict
function Page:verdict(verdict)
  self:line({ highlights.status(verdict), { ": " .. verdict.counts } })
  self:reasons(verdict)
end

---@param verdict proofmend.Verdict
function Page:reasons(verdict)
  for _, reason in ipairs(verdict.reasons) do
    self:text(reason, highlights.status(verdict)[2], "  - ")
  end
  for _, note in ipairs(verdict.notes) do
    self:text(note, "ProofmendMuted", "  - ")
  end
end

---@param difference proofmend.Difference
function Page:difference(difference)
  local muted = difference.expected and "ProofmendMuted" or nil
  local call = { difference.call, muted or "ProofmendRequest" }
  self:line({ { "  - ", muted }, call, { " " .. difference.change, muted } })
  self:text(difference.origin ~= "" and "from " .. difference.origin or "", "ProofmendMuted", "    ")
end

---Add what else the change does: its differences, and what was not compared.
---@param verdict proofmend.Verdict
---@param after? fun(difference: proofmend.Difference) adds to each unexpected difference
function Page:behaviour(verdict, after)
  local behaviour = verdict.behaviour or { sections = {}, extent = "", limits = {} }
  for _, section in ipairs(behaviour.sections) do
    self:text(section.title .. ":", section.differences[1].expected and "ProofmendMuted" or "ProofmendDoubtful")
    for _, difference in ipairs(section.differences) do
      self:difference(difference)
      if after and not difference.expected then
        after(difference)
      end
    end
  end
  self:text(verdict.is_comparing and "… Comparing the old and the new behaviour" or "", "ProofmendChecking")
  self:text(behaviour.extent, "ProofmendMuted")
  for _, limit in ipairs(behaviour.limits) do
    self:text(limit, "ProofmendMuted", "  - ")
  end
end

---@param buf integer
---@param first? integer the rows to replace, from 0; by default all
---@param last? integer not included
function Page:paint(buf, first, last)
  first, last = first or 0, last or -1
  if first ~= last then
    vim.api.nvim_buf_clear_namespace(buf, namespace, first, last)
  end
  vim.bo[buf].modifiable = true
  vim.api.nvim_buf_set_lines(buf, first, last, true, self.lines)
  vim.bo[buf].modifiable = false
  for _, mark in ipairs(self.marks) do
    local options = vim.tbl_extend("force", mark[3], { end_row = mark[3].end_row + first, strict = false })
    vim.api.nvim_buf_set_extmark(buf, namespace, mark[1] + first, mark[2], options)
  end
end

return Page
