---The panel's two windows: the transcript, and the input below it.
local Transcript = require("proofmend.panel.transcript")
local activity = require("proofmend.activity")
local blocks = require("proofmend.panel.blocks")
local config = require("proofmend.config")
local jump = require("proofmend.ui.jump")
local mentions = require("proofmend.panel.mentions")
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local api = vim.api
local INPUT_HEIGHT, MOST_INPUT_HEIGHT = 3, 10

---@class proofmend.PanelControls: proofmend.Controls
---@field keys table<string, fun()> by their names in the option `keys`
---@field redraw fun()
---@field paste_image fun()

---@class proofmend.PanelView
---@field top integer the transcript's window
---@field bottom integer the input's
---@field private transcript proofmend.Transcript
---@field private input integer its buffer
---@field private controls proofmend.PanelControls
---@field private numbered integer how many digits are keys for choices
---@field private shown? proofmend.Conversation
local View = {}
View.__index = View

---@type integer? it outlives the windows, and with it a message that is half written
local input

---@param controls proofmend.PanelControls
---@return integer buf
local function input_buffer(controls)
  if not (input and api.nvim_buf_is_loaded(input)) then
    input = scratch.buffer("input", { modifiable = true, bufhidden = "hide", undolevels = 1000 })
    mentions.complete_in(input)
    api.nvim_create_autocmd(
      { "TextChanged", "TextChangedI", "WinEnter" },
      { buffer = input, callback = controls.redraw }
    )
  end
  scratch.map(input, controls.keys)
  scratch.map(
    input,
    { send = controls.keys.send, mode = controls.keys.mode, paste_image = controls.paste_image },
    { "i" }
  )
  vim.keymap.set("n", "<CR>", controls.keys.send, { buffer = input, desc = "Proofmend: send" })
  return input
end

---Scroll to the end. Moving the cursor is not enough: in a window without the focus it can stay out of sight.
---@param win integer
local function scroll_to_end(win)
  local last, room = api.nvim_buf_line_count(api.nvim_win_get_buf(win)), vim.fn.winheight(win)
  local top = last
  while top > 1 and api.nvim_win_text_height(win, { start_row = top - 2 }).all <= room do
    top = top - 1
  end
  api.nvim_win_call(win, function()
    vim.fn.winrestview({ lnum = last, col = 0, topline = top, skipcol = 0 })
  end)
end

---@param controls proofmend.PanelControls
---@return proofmend.PanelView
function View.open(controls)
  local options = config.get().panel
  local self = setmetatable({ controls = controls, numbered = 0 }, View)
  self.transcript, self.input = Transcript.new(controls), input_buffer(controls)
  local width = math.min(options.width, math.floor(vim.o.columns * 0.45))
  self.top = scratch.window(self.transcript.buf, { split = options.side, win = -1, width = width })
  self.bottom = scratch.window(self.input, { split = "below", win = self.top, height = INPUT_HEIGHT + 1 })
  scratch.set(self.top, { winfixwidth = true, concealcursor = "nc" })
  scratch.set(self.bottom, { winfixwidth = true, winfixheight = true })
  self:map_transcript()
  self:watch()
  return self
end

---@private
function View:map_transcript()
  local function map(keys, description, action)
    for _, key in ipairs(keys) do
      vim.keymap.set("n", key, action, { buffer = self.transcript.buf, desc = "Proofmend: " .. description })
    end
  end
  scratch.map(self.transcript.buf, self.controls.keys)
  map({ "<CR>", "<2-LeftMouse>", "za" }, "unfold, choose or go to file", function()
    (self.transcript:action() or jump.to_place)()
  end)
  map({ "gf", "gF" }, "go to file", jump.to_place)
  map({ "i", "a", "o", "I", "A" }, "write a message", function()
    self:focus(true)
  end)
end

---@private
function View:watch()
  local group = api.nvim_create_augroup("proofmend.panel", {})
  api.nvim_create_autocmd("WinClosed", {
    group = group,
    pattern = { tostring(self.top), tostring(self.bottom) },
    callback = vim.schedule_wrap(function()
      self:close()
    end),
  })
  api.nvim_create_autocmd({ "WinResized", "BufEnter" }, { group = group, callback = self.controls.redraw })
  api.nvim_create_autocmd("QuitPre", { -- the panel alone does not keep Neovim open
    group = group,
    callback = function()
      local others = vim.tbl_filter(function(win)
        return win ~= self.top and win ~= self.bottom and vim.fn.win_gettype(win) == ""
      end, api.nvim_tabpage_list_wins(0))
      if self:is_here() and vim.deep_equal(others, { api.nvim_get_current_win() }) then
        self:close()
      end
    end,
  })
end

function View:is_here()
  return scratch.is_here(self.top) and scratch.is_here(self.bottom)
end

function View:is_open()
  return api.nvim_win_is_valid(self.top) and api.nvim_win_is_valid(self.bottom)
end

function View:close()
  self:number(0)
  scratch.close({ self.bottom, self.top })
end

---@param to_type boolean
function View:focus(to_type)
  api.nvim_set_current_win(self.bottom)
  if to_type then
    vim.cmd.startinsert({ bang = true })
  end
end

---@return string
function View:typed()
  return vim.trim(table.concat(api.nvim_buf_get_lines(self.input, 0, -1, true), "\n"))
end

---@param words string
function View:type(words)
  local lines = text.lines(words)
  api.nvim_buf_set_lines(self.input, 0, -1, true, lines)
  if self:is_open() then
    api.nvim_win_set_cursor(self.bottom, { #lines, #lines[#lines] })
  end
end

---Put text in the input: at the cursor while the user types there, and otherwise at the end.
---@param words string
function View:insert(words)
  if api.nvim_get_current_buf() == self.input and vim.fn.mode() == "i" then
    local before = api.nvim_get_current_line():sub(1, vim.fn.col(".") - 1)
    return api.nvim_put({ (before:find("%S$") and " " or "") .. words }, "c", false, true)
  end
  self:type(vim.trim(self:typed() .. " " .. words) .. " ")
end

---@return proofmend.Block? request whose turn the cursor is in, if that is in the transcript
function View:request_at_cursor()
  return api.nvim_get_current_win() == self.top and self.transcript:request() or nil
end

---Map the digits to a question's choices while it waits. Otherwise they are counts.
---@private
---@param choices integer
function View:number(choices)
  for _, buf in ipairs(vim.tbl_filter(api.nvim_buf_is_valid, { self.transcript.buf, self.input })) do
    for digit = choices + 1, self.numbered do
      pcall(vim.keymap.del, "n", tostring(digit), { buffer = buf })
    end
    for digit = self.numbered + 1, choices do
      vim.keymap.set("n", tostring(digit), function()
        self.controls.choose(digit)
      end, { buffer = buf, nowait = true, desc = "Proofmend: answer" })
    end
  end
  self.numbered = choices
end

---@private
---@return boolean
function View:has_focus()
  return vim.list_contains({ self.top, self.bottom }, api.nvim_get_current_win())
end

---@private
---@param conversation proofmend.Conversation
---@return string hint what the user is most likely to want next
function View:hint(conversation)
  local is_inside = self:has_focus()
  if conversation.question and not is_inside then
    return ":Proofmend to answer"
  elseif self.numbered > 0 and self:typed() == "" then
    return ("1-%d answer"):format(self.numbered)
  elseif activity.of(conversation) and self:typed() ~= "" then
    return scratch.key("send") .. " queue"
  elseif activity.of(conversation) then
    return is_inside and scratch.key("stop") .. " stop" or ":Proofmend cancel"
  end
  return scratch.key("send") .. " send"
end

---@private
---@param conversation proofmend.Conversation
---@param project? proofmend.Project
---@param context string
function View:draw_bars(conversation, project, context)
  local width, hint = api.nvim_win_get_width(self.top), self:hint(conversation)
  local model, cost = project and (project.model or "no model") or "Proofmend", conversation.cost or ""
  if #model + #cost + 4 > width then
    cost = cost:match("^[^,]*")
  end
  local mode = (" %s "):format(conversation.mode)
  local room = width - #mode - #hint - 3
  local status = " " .. text.for_bar(text.one_line(conversation.title or "New conversation", width - 2))
  scratch.set(self.top, {
    winbar = text.bar({ { " " .. text.one_line(model, width - #cost - 3), "ProofmendTitle" } }, { { cost .. " " } }),
    statusline = status,
  })
  scratch.set(self.bottom, {
    winbar = text.bar(
      { { mode, "ProofmendTitle" }, { room > 4 and text.one_line(context, room) or "", "ProofmendPath" } },
      { { hint .. " ", conversation.question and "ProofmendDoubtful" or "ProofmendMuted" } }
    ),
    statusline = text.for_bar(
      (" %s mode  %s draft  %s rewind  %s help"):format(
        unpack(vim.tbl_map(scratch.key, { "mode", "draft", "rewind", "help" }))
      )
    ),
  })
end

---Draw the panel. The view follows the end of the transcript, unless the user has moved up to read.
---@param conversation proofmend.Conversation
---@param project? proofmend.Project
---@param context string the file or lines that go with the next message
---@param to_end boolean go there even so
function View:draw(conversation, project, context, to_end)
  local buf, doing = self.transcript.buf, activity.of(conversation)
  local follows = api.nvim_win_get_cursor(self.top)[1] == api.nvim_buf_line_count(buf)
  doing = doing and text.one_line(doing, api.nvim_win_get_width(self.top) - 2)
  local footer = blocks.footer(conversation, project, doing, self.controls)
  if conversation.question and not self:has_focus() then -- elsewhere a digit is a count
    footer:line({ { "  :Proofmend", "ProofmendKey" }, { " comes here to answer", "ProofmendMuted" } })
  end
  self.transcript:draw(conversation.blocks, footer)
  self:number(conversation.question and math.min(9, #conversation.question.choices) or 0)
  self:draw_bars(conversation, project, context)
  local height = api.nvim_win_text_height(self.bottom, {}).all
  api.nvim_win_set_height(self.bottom, math.max(INPUT_HEIGHT, math.min(height, MOST_INPUT_HEIGHT)) + 1)
  if follows or to_end or self.shown ~= conversation then
    scroll_to_end(self.top)
  end
  self.shown = conversation
end

return View
