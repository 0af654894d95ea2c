---The proposed side of a review: a buffer for each file, which the user can edit.
---
---A buffer with edits outlives the review's tab. If its proposal goes, the text is moved to an ordinary buffer.
local message = require("proofmend.ui.message")
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local api = vim.api
local TYPING_OPTIONS =
  vim.split("autoindent comments commentstring expandtab indentexpr indentkeys shiftwidth softtabstop tabstop", " ")

local M = {}

---@class proofmend.ProposedSide
---@field buf integer
---@field conversation proofmend.Conversation
---@field file proofmend.ReviewedFile as the server has it

---@type proofmend.ProposedSide[]
local sides = {}

---@param conversation proofmend.Conversation
---@return proofmend.ProposedSide[]
local function sides_of(conversation)
  sides = vim.tbl_filter(function(side)
    return api.nvim_buf_is_loaded(side.buf)
  end, sides)
  return vim.tbl_filter(function(side)
    return side.conversation == conversation
  end, sides)
end

---@param side proofmend.ProposedSide
local function lines_of(side)
  return api.nvim_buf_get_lines(side.buf, 0, -1, true)
end

---@param side proofmend.ProposedSide
local function is_edited(side)
  return not vim.deep_equal(lines_of(side), text.lines(side.file.new))
end

---Put the server's text in the buffer, as a start that `u` does not go behind.
---@param side proofmend.ProposedSide
local function fill(side)
  local options = vim.bo[side.buf]
  options.modifiable = true
  if is_edited(side) then
    options.undolevels = -1
    api.nvim_buf_set_lines(side.buf, 0, -1, true, text.lines(side.file.new))
  end
  options.undolevels, options.modified, options.modifiable = vim.go.undolevels, false, side.file.change ~= "deleted"
end

---Move the user's text to an ordinary buffer, if they have edited it.
---@param side proofmend.ProposedSide
local function rescue(side)
  if is_edited(side) then
    local buf = api.nvim_create_buf(true, false)
    api.nvim_buf_set_lines(buf, 0, -1, true, lines_of(side))
    vim.bo[buf].syntax = vim.filetype.match({ filename = side.file.path }) or ""
    local words = "The proposal changed before your edit of %s was tested. Your text is kept: `:buffer %d`."
    message.warn(words:format(side.file.path, buf))
    fill(side)
  end
end

---@param conversation proofmend.Conversation
---@param file proofmend.ReviewedFile
---@param hooks { write: fun(), change: fun() }
---@return proofmend.ProposedSide
local function create(conversation, file, hooks)
  local buf = scratch.buffer("proposed", { buftype = "acwrite", bufhidden = "hide" }, file.path)
  local side = { buf = buf, conversation = conversation, file = file }
  vim.b[buf].proofmend_root = conversation.root
  local filetype = vim.filetype.match({ filename = file.path })
  for _, option in ipairs(filetype and TYPING_OPTIONS or {}) do
    vim.bo[buf][option] = vim.filetype.get_option(assert(filetype), option)
  end
  vim.bo[buf].expandtab = vim.bo[buf].expandtab and not file.new:find("\n\t")
  api.nvim_create_autocmd("BufWriteCmd", { buffer = buf, callback = hooks.write })
  api.nvim_create_autocmd({ "TextChanged", "InsertLeave" }, { buffer = buf, callback = hooks.change })
  api.nvim_create_autocmd("BufReadCmd", {
    buffer = buf,
    callback = function()
      fill(side)
      scratch.colour(buf, file.path)
      vim.schedule(hooks.change)
    end,
  })
  fill(side)
  scratch.colour(buf, file.path)
  table.insert(sides, side)
  return side
end

---Return the buffer of a file's proposed side.
---@param conversation proofmend.Conversation
---@param file proofmend.ReviewedFile
---@param hooks { write: fun(), change: fun() }
---@return integer buf
function M.buffer(conversation, file, hooks)
  local known = vim.iter(sides_of(conversation)):find(function(side)
    return side.file.path == file.path
  end)
  return (known or create(conversation, file, hooks)).buf
end

---Bring the buffers up to date with the server's files. Edits stay wherever the text under them is the same.
---@param conversation proofmend.Conversation
---@param files proofmend.ReviewedFile[]
function M.follow(conversation, files)
  for _, side in ipairs(sides_of(conversation)) do
    local file = vim.iter(files):find(function(found)
      return found.path == side.file.path
    end)
    if not (file and file.new == side.file.new) then
      rescue(side)
      side.file = file or side.file
      fill(side)
    end
  end
end

---Return the text of each edited file by its path, with the line ends that the file had.
---@param conversation proofmend.Conversation
---@return table<string, string>
function M.of(conversation)
  local files = {}
  for _, side in ipairs(vim.tbl_filter(is_edited, sides_of(conversation))) do
    local proposed, line_end = side.file.new, side.file.new:match("\r?\n") or "\n"
    local edited = table.concat(lines_of(side), line_end)
    files[side.file.path] = edited .. (edited ~= "" and (proposed == "" or proposed:find("\n$")) and line_end or "")
  end
  return files
end

---Keep the buffers from changing while their text is tested, or let them change again.
---@param conversation proofmend.Conversation
---@param is_locked boolean
function M.lock(conversation, is_locked)
  for _, side in ipairs(sides_of(conversation)) do
    vim.bo[side.buf].modifiable = not is_locked and side.file.change ~= "deleted"
    vim.bo[side.buf].modified = not is_locked and is_edited(side)
  end
end

---Take the buffers' text for the proposal's own, since a new proposal has it.
---@param conversation proofmend.Conversation
function M.settle(conversation)
  local edited = M.of(conversation)
  for _, side in ipairs(sides_of(conversation)) do
    side.file = vim.tbl_extend("force", side.file, { new = edited[side.file.path] })
  end
end

---@param conversation proofmend.Conversation
---@param paths string[] of the files whose edits the user gives up
function M.drop(conversation, paths)
  for _, side in ipairs(sides_of(conversation)) do
    if vim.list_contains(paths, side.file.path) then
      fill(side)
    end
  end
end

---Delete the buffers that no window shows, except those that hold edits.
---@param conversation proofmend.Conversation
function M.tidy(conversation)
  for _, side in ipairs(sides_of(conversation)) do
    if not (is_edited(side) or vim.fn.win_findbuf(side.buf)[1]) then
      api.nvim_buf_delete(side.buf, { force = true })
    end
  end
end

return M
