---Which project a buffer is in.
local M = {}

-- The command line's own, so that both find the same conversations.
local MARKS = {
  "pyproject.toml",
  "setup.py",
  "setup.cfg",
  "pytest.toml",
  ".pytest.toml",
  "pytest.ini",
  ".pytest.ini",
  "tox.ini",
  ".git",
}

---@param buf integer
---@return string? path none for a buffer that is not a file's
function M.file(buf)
  local name = vim.api.nvim_buf_get_name(buf)
  if vim.bo[buf].buftype == "" and name ~= "" and not name:find("^%a[%w+.-]+://") then
    return vim.fs.normalize(name, { expand_env = false })
  end
end

---@param root string
---@param buf integer
---@return boolean
function M.holds(root, buf)
  local file = M.file(buf)
  return file ~= nil and vim.fs.relpath(root, vim.uv.fs_realpath(file) or file) ~= nil
end

---@param folder string
local function is_too_wide(folder)
  return vim.fs.relpath(folder, vim.uv.os_homedir() or folder) ~= nil
end

---@param folder string
---@return string?
local function marked(folder)
  local mark = vim.fs.find(MARKS, { path = folder, upward = true })[1]
  local root = mark and vim.uv.fs_realpath(vim.fs.dirname(mark))
  return root and not is_too_wide(root) and vim.fs.normalize(root, { expand_env = false }) or nil
end

---@param buf integer
---@return string? root none for a stray file, such as one of the standard library's
function M.of_buffer(buf)
  local file, cwd = M.file(buf), vim.fn.getcwd()
  return file and (marked(vim.fs.dirname(file)) or (M.holds(cwd, buf) and not is_too_wide(cwd) and cwd)) or nil
end

---Return the project that a command is meant for. Our own buffers name theirs.
---@return string root
function M.current()
  local buf, cwd = vim.api.nvim_get_current_buf(), vim.fn.getcwd()
  local file = M.file(buf)
  return vim.b.proofmend_root or M.of_buffer(buf) or (file and vim.fs.dirname(file)) or marked(cwd) or cwd
end

return M
