-- Nothing under lua/ is loaded until a Python file is opened or the command is used.
if vim.g.loaded_proofmend then
  return
end
vim.g.loaded_proofmend = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("Proofmend needs Neovim 0.11 or later.", vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command("Proofmend", function(call)
  require("proofmend").run(call)
end, {
  nargs = "*",
  range = true,
  desc = "Fix failing tests, review proposals and chat",
  complete = function(lead, line, position)
    return require("proofmend.subcommands").complete(lead, line:sub(1, position))
  end,
})

local mapped = [[
  accept add-test bisect bisect-fix cancel chat check checkpoint commit continue diagnostic doctor draft edit
  explain fix fix-all history image install keep new pr reject report review rewind run suspects toggle traceback undo
  update write-test
]]
for name in mapped:gmatch("%S+") do
  local plug = ("<Plug>(proofmend-%s)"):format(name)
  vim.keymap.set("n", plug, ("<Cmd>Proofmend %s<CR>"):format(name))
  vim.keymap.set("x", plug, (":Proofmend %s<CR>"):format(name), { silent = true })
end

local function attach_if_python(buf)
  if vim.bo[buf].filetype == "python" then
    require("proofmend").attach(buf)
  end
end

vim.api.nvim_create_autocmd({ "FileType", "BufFilePost" }, {
  group = vim.api.nvim_create_augroup("proofmend", {}),
  callback = function(event)
    attach_if_python(event.buf)
  end,
})

-- A plugin manager can load this late, and pass the options only afterwards.
vim.schedule(function()
  vim.iter(vim.api.nvim_list_bufs()):filter(vim.api.nvim_buf_is_loaded):each(attach_if_python)
end)
