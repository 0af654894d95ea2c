---The work that the panel is not showing, in a small window that never takes the focus.
local Page = require("proofmend.ui.page")
local activity = require("proofmend.activity")
local config = require("proofmend.config")
local conversations = require("proofmend.conversations")
local highlights = require("proofmend.ui.highlights")
local panel = require("proofmend.panel")
local review = require("proofmend.review")
local scratch = require("proofmend.ui.scratch")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local WIDTH = 48

local M = {}

---@type integer?
local win

---@param conversation proofmend.Conversation
---@return string? line
---@return string? command what the user can do about it
local function standing(conversation)
  if conversation.step and conversation.question then
    return "? Waiting for your answer", ":Proofmend"
  elseif review.is_deferred(conversation) then
    return "● The review opens when you stop typing", ":Proofmend review"
  end
  return activity.of(conversation), ":Proofmend cancel"
end

---Return what is being done, and then how many proposals are waiting.
---@return string
function M.summary()
  local parts, waiting = vim.tbl_map(standing, vim.tbl_filter(standing, conversations.all)), {}
  for root in pairs(server.running) do
    vim.list_extend(waiting, conversations.waiting(root))
  end
  if waiting[2] then
    table.insert(parts, ("● %d proposals waiting"):format(#waiting))
  elseif waiting[1] then
    table.insert(parts, "● Proposal waiting: " .. highlights.status(waiting[1].verdict)[1])
  end
  return table.concat(parts, "  ")
end

---@param page proofmend.Page
---@param width integer
---@param command string
local function show(page, width, command)
  local placement = {
    anchor = "NE",
    row = 1,
    width = width,
    height = #page.lines,
    footer = { { (" %s "):format(command), "ProofmendMuted" } },
    footer_pos = "right",
  }
  if win then
    vim.api.nvim_win_set_config(win, scratch.at_the_right(placement))
  else
    win = scratch.float(scratch.buffer("progress"), placement)
  end
  page:paint(vim.api.nvim_win_get_buf(win))
end

M.redraw = activity.animated(function()
  if vim.fn.getcmdwintype() ~= "" then -- no window can be opened or closed from there
    return true
  end
  local page, width, command = Page.new(), math.min(WIDTH, vim.o.columns - 2), nil
  local active = vim.tbl_filter(standing, conversations.all)
  for _, conversation in ipairs(active) do
    local is_wanted = conversation.question or config.get().progress
    local is_shown = panel.is_showing(conversation) or review.current() == conversation -- it would cover the verdict
    if review.is_deferred(conversation) or (is_wanted and not is_shown) then
      local line
      line, command = standing(conversation)
      if conversation:is_chat() and conversation.title then
        page:line({ { text.one_line(conversation.title, width - 2), "ProofmendMuted" } })
      end
      page:line({ { text.one_line(assert(line), width - 2) } })
      page:text(conversation.cost or "", "ProofmendMuted", "  ")
    end
  end
  if win and not (command and scratch.is_here(win)) then
    scratch.close({ win })
    win = nil
  end
  if command then
    show(page, width, command)
  end
  vim.cmd.redrawstatus({ bang = true })
  return #active > 0
end)

return M
