---Waits until the user is not typing, so that a window can take the focus without taking keystrokes.
local M = {}

local QUIET_MILLISECONDS = 1000

---@return boolean
function M.is_typing()
  local state = vim.api.nvim_get_mode()
  return state.mode ~= "n" or state.blocking or vim.fn.getcmdwintype() ~= "" or vim.fn.reg_recording() ~= ""
end

---Call back at once in Normal mode. Otherwise wait for a pause in that mode, since <Esc> is often followed by `:w`.
---@param action fun()
function M.when_idle(action)
  if not M.is_typing() then
    return action()
  end
  local timer = assert(vim.uv.new_timer())
  local listener = vim.on_key(function()
    timer:again()
  end)
  local function check()
    if not (timer:is_closing() or M.is_typing()) then
      vim.on_key(nil, listener)
      timer:close()
      action()
    end
  end
  timer:start(QUIET_MILLISECONDS, QUIET_MILLISECONDS, vim.schedule_wrap(check))
end

return M
