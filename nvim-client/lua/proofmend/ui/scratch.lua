---Our own buffers and windows, and their keys.
local config = require("proofmend.config")

local api = vim.api
local M = {}

---@param name string its filetype is `proofmend-NAME`
---@param options? table<string, any>
---@param path? string the file that it shows
---@return integer buf
function M.buffer(name, options, path)
  local buf = api.nvim_create_buf(false, true)
  local defaults = { modeline = false, modifiable = false, bufhidden = "wipe", undolevels = -1 }
  for option, value in pairs(vim.tbl_extend("force", defaults, options or {})) do
    vim.bo[buf][option] = value
  end
  vim.bo[buf].formatlistpat = [[^\s*\(\d\+[.)]\?\|[-*>!?$✓✗▸▾○●⋯]\)\s\+]] -- what a wrapped line hangs from
  local title = path and name .. " " .. vim.fs.basename(path) or name -- the tab line would garble a whole path
  if not pcall(api.nvim_buf_set_name, buf, ("Proofmend (%s)"):format(title)) then -- another buffer has that name
    pcall(api.nvim_buf_set_name, buf, ("Proofmend (%s, %d)"):format(title, buf))
  end
  vim.bo[buf].filetype = "proofmend-" .. name
  return buf
end

---Give a buffer the colours of a file's type, but not that type's plugins, linters or servers.
---@param buf integer
---@param path string
function M.colour(buf, path)
  local filetype = vim.filetype.match({ filename = path }) or ""
  vim.treesitter.stop(buf)
  if filetype == "" or not pcall(vim.treesitter.start, buf, vim.treesitter.language.get_lang(filetype)) then
    vim.bo[buf].syntax = filetype
  end
end

---Set a window's options as `:setlocal` does, so that no file that is opened from the window inherits them.
---@param win integer
---@param options table<string, any>
function M.set(win, options)
  for option, value in pairs(options) do
    api.nvim_set_option_value(option, value, { win = win, scope = "local" })
  end
end

---Open a window for prose, whatever the user's options for code.
---@param buf integer
---@param placement vim.api.keyset.win_config
---@return integer win
function M.window(buf, placement)
  local win = api.nvim_open_win(buf, false, placement)
  M.set(win, {
    breakindent = true,
    breakindentopt = "list:-1,min:10",
    colorcolumn = "",
    conceallevel = 2,
    concealcursor = "",
    cursorbind = false,
    cursorline = false,
    diff = false,
    fillchars = "eob: ",
    foldcolumn = "1", -- as a margin
    foldenable = false,
    linebreak = true,
    list = false,
    number = false,
    relativenumber = false,
    scrollbind = false,
    scrolloff = 0,
    showbreak = "NONE",
    signcolumn = "no",
    smoothscroll = true,
    spell = false,
    statuscolumn = "",
    winfixbuf = true,
    winhighlight = "FoldColumn:Normal",
    wrap = true,
  })
  return win
end

---@param placement vim.api.keyset.win_config
---@return vim.api.keyset.win_config
function M.at_the_right(placement)
  local frame =
    { relative = "editor", col = vim.o.columns, border = "rounded", title = " Proofmend ", focusable = false }
  return vim.tbl_extend("force", frame, placement)
end

---Open a window that is read and never entered.
---@param buf integer
---@param placement vim.api.keyset.win_config
---@return integer win
function M.float(buf, placement)
  local win = M.window(buf, vim.tbl_extend("force", M.at_the_right(placement), { noautocmd = true }))
  M.set(win, { winbar = "", winhighlight = "NormalFloat:Normal,FoldColumn:Normal,FloatBorder:ProofmendMuted" })
  return win
end

---@param win? integer
---@return boolean
function M.is_here(win)
  return vim.list_contains(api.nvim_tabpage_list_wins(0), win)
end

---@param wins integer[]
function M.close(wins)
  for _, win in ipairs(wins) do
    local _, failure = pcall(api.nvim_win_close, win, true)
    if failure and failure:find("E444") then -- the last window
      api.nvim_win_call(win, function()
        vim.cmd("setlocal nowinfixbuf | diffoff | enew")
      end)
    end
  end
end

---@param buf integer
---@param actions table<string, fun()> by their names in the option `keys`
---@param modes? string[]
function M.map(buf, actions, modes)
  local keys = config.get().keys
  for name, action in pairs(actions) do
    if keys[name] then
      local description = "Proofmend: " .. name:gsub("_", " ")
      vim.keymap.set(modes or "n", keys[name], action, { buffer = buf, nowait = true, desc = description })
    end
  end
end

---@param name string in the option `keys`
---@return string key as the user types it
function M.key(name)
  local key = config.get().keys[name] or ""
  local typed = vim.fn.keytrans(vim.keycode(key)):gsub("<C%-%u>", function(control)
    return control:sub(1, 3) .. control:sub(4):lower()
  end)
  return typed
end

return M
