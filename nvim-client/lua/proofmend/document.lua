---A text of the server's, such as the evidence on a failure. It quotes the project, so it is not opened as a file.
local Page = require("proofmend.ui.page")
local idle = require("proofmend.ui.idle")
local jump = require("proofmend.ui.jump")
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local M = {}

---@type integer[]
local open = {}

---@param root string
---@param path string
function M.show(root, path)
  scratch.close(open)
  local buf, page = scratch.buffer("evidence"), Page.new()
  page:text(table.concat(vim.fn.readfile(path), "\n"))
  page:paint(buf)
  vim.b[buf].proofmend_root = root
  local is_doctors = vim.startswith(vim.fs.basename(path), "doctor-")
  local win = scratch.window(buf, { split = "below", win = -1, height = math.floor(vim.o.lines * 0.4) })
  local keys = ("%s%s close "):format(
    is_doctors and "" or ":Proofmend suspects  <CR> go to file  ",
    scratch.key("close")
  )
  local title = is_doctors and " Set-up" or " Evidence"
  scratch.set(win, { winbar = text.bar({ { title, "ProofmendTitle" } }, { { keys, "ProofmendMuted" } }) })
  open = { win }
  vim.keymap.set("n", "<CR>", jump.to_place, { buffer = buf, desc = "Proofmend: go to file" })
  scratch.map(buf, {
    close = function()
      scratch.close(open)
    end,
  })
  if not idle.is_typing() then
    vim.api.nvim_set_current_win(win)
  end
end

return M
