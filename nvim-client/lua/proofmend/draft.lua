---The draft so far, as one diff that follows the model's edits. It is only for reading, since it is not tested.
local Page = require("proofmend.ui.page")
local diff = require("proofmend.ui.diff")
local jump = require("proofmend.ui.jump")
local message = require("proofmend.ui.message")
local scratch = require("proofmend.ui.scratch")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local api = vim.api
local EMPTY = "Nothing has been changed in the draft."

local M = {}

---@type { conversation: proofmend.Conversation, win: integer, origin: integer, headings: integer[] }?
local shown

---@param files proofmend.DraftFile[]
local function draw(files)
  local view, page = assert(shown), Page.new()
  view.headings = {}
  for _, file in ipairs(files) do
    local how = file.moved_from and "moved from " .. file.moved_from or file.change
    page:line({ { file.path, "ProofmendTitle" }, { "  " .. how, "ProofmendMuted" } })
    table.insert(view.headings, #page.lines)
    diff.add_to(page, diff.between(file.old, file.new))
    page:line()
  end
  page:text(files[1] and "" or EMPTY, "ProofmendMuted")
  local place = api.nvim_win_call(view.win, vim.fn.winsaveview)
  page:paint(api.nvim_win_get_buf(view.win))
  api.nvim_win_call(view.win, function()
    vim.fn.winrestview(place)
  end)
  local title = { { " Draft so far", "ProofmendTitle" }, { "  " .. text.count(#files, "file"), "ProofmendMuted" } }
  local keys = ("%s next file  %s close "):format(scratch.key("next_file"), scratch.key("close"))
  scratch.set(view.win, { winbar = text.bar(title, { { keys, "ProofmendMuted" } }) })
end

---@param step 1|-1
local function move(step)
  local headings, line = vim.iter(assert(shown).headings), vim.fn.line(".")
  local found = (step == 1 and headings or headings:rev()):find(function(heading)
    return (heading - line) * step > 0
  end)
  if found then
    vim.cmd(("normal! %dGzt"):format(found))
  end
end

local function close()
  if shown and api.nvim_get_current_win() == shown.win and api.nvim_win_is_valid(shown.origin) then
    api.nvim_set_current_win(shown.origin)
  end
  scratch.close({ shown and shown.win })
  shown = nil
end

---@param conversation proofmend.Conversation
local function open_window(conversation)
  close()
  local buf, beside = scratch.buffer("draft"), jump.editing_window()
  vim.b[buf].proofmend_root = conversation.root
  local height = math.floor((beside and api.nvim_win_get_height(beside) or vim.o.lines) * 0.7)
  local win = scratch.window(buf, { split = "below", win = beside or -1, height = height })
  scratch.set(win, { linebreak = false, breakindent = false })
  shown = { conversation = conversation, win = win, origin = api.nvim_get_current_win(), headings = {} }
  scratch.map(buf, {
    close = close,
    next_file = function()
      move(1)
    end,
    previous_file = function()
      move(-1)
    end,
  })
  vim.cmd.stopinsert()
  api.nvim_set_current_win(win)
end

---@param conversation? proofmend.Conversation
function M.show(conversation)
  if not (conversation and conversation:is_chat()) then
    return message.info(EMPTY)
  end
  server.request(conversation.root, "proofmend/draft", { conversation = conversation.id }, function(draft)
    if not draft.files[1] then
      return message.info(EMPTY)
    end
    open_window(conversation)
    draw(draft.files)
  end)
end

---Draw the draft again, if it is this conversation's that is shown.
---@param conversation proofmend.Conversation
function M.refresh(conversation)
  local function is_shown()
    return shown and shown.conversation == conversation and api.nvim_win_is_valid(shown.win)
  end
  if is_shown() then
    server.request(conversation.root, "proofmend/draft", { conversation = conversation.id }, function(draft)
      if is_shown() then
        draw(draft.files)
      end
    end, nil, true)
  end
end

---@param conversation proofmend.Conversation whose proposal's review takes the draft's place
function M.close(conversation)
  if shown and shown.conversation == conversation then
    close()
  end
end

return M
