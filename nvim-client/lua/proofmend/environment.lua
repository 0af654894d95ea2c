---Runs the command that updates the user's own environment, in a terminal, when the user asks for it.
local Block = require("proofmend.conversation.block")
local message = require("proofmend.ui.message")
local text = require("proofmend.ui.text")

local api = vim.api
local HEIGHT = 12

local M = {}

---@param offer proofmend.Block of the kind `update`
---@param on_change fun() called when what there is to show of the offer has changed
function M.update(offer, on_change)
  if offer.is_running then
    return message.info("The command is running already.")
  elseif vim.fn.executable(offer.command[1]) == 0 or vim.fn.isdirectory(offer.folder) == 0 then
    local advice = "`%s` cannot be started from here. Run `%s` yourself, in %s."
    return message.error(advice:format(offer.command[1], text.command_line(offer.command), offer.folder))
  end
  local buf = api.nvim_create_buf(false, true)
  api.nvim_open_win(buf, true, { split = "below", win = -1, height = HEIGHT, style = "minimal" })
  vim.cmd("setlocal winbar< statusline< winhighlight<") -- a split takes these from the panel
  vim.fn.jobstart(offer.command, {
    term = true,
    cwd = offer.folder,
    on_exit = function(_, status)
      Block.change(offer, { is_running = false, exit_status = status })
      on_change()
    end,
  })
  vim.bo[buf].bufhidden = "wipe"
  vim.cmd.startinsert() -- it may ask something, and once it has ended any key closes it
  Block.change(offer, { is_running = true })
  on_change()
end

return M
