---The user's buffers: telling the server of them, editing them, and saving them.
local idle = require("proofmend.ui.idle")
local jump = require("proofmend.ui.jump")
local message = require("proofmend.ui.message")
local project = require("proofmend.project")
local text = require("proofmend.ui.text")

local api = vim.api
local M = {}

---@type { buf: integer, line: integer }[] where the latest edit has changed text
local edited = {}

---@param root string
---@return integer[]
function M.loaded_in(root)
  return vim.tbl_filter(function(buf)
    return api.nvim_buf_is_loaded(buf) and project.holds(root, buf)
  end, api.nvim_list_bufs())
end

---Tell the server of the project's unsaved buffers, of any filetype: a test can depend on a fixture in JSON.
---@param client vim.lsp.Client
function M.attach_unsaved(client)
  for _, buf in ipairs(M.loaded_in(client.root_dir)) do
    if vim.bo[buf].modified then
      vim.lsp.buf_attach_client(buf, client.id)
    end
  end
end

---Reload the buffers that have fallen behind their files, which the server would take for unsaved work.
---@param root string
function M.reload(root)
  for _, buf in ipairs(M.loaded_in(root)) do
    if not vim.bo[buf].modified then
      vim.cmd.checktime({ args = { tostring(buf) }, mods = { emsg_silent = true } })
    end
  end
end

---Return whether a buffer is newer than an edit. Neovim checks only an edit's first file, and would corrupt the rest.
---@param document lsp.OptionalVersionedTextDocumentIdentifier
local function has_changed_since(document)
  local buf = vim.uri_to_bufnr(document.uri)
  if type(document.version) == "number" then
    return vim.lsp.util.buf_versions[buf] > document.version
  end
  return vim.bo[buf].modified
end

---@param buf integer
local function close_undo_block(buf)
  api.nvim_buf_call(buf, function()
    vim.cmd("let &l:undolevels = &l:undolevels")
  end)
end

---@param client vim.lsp.Client
---@param change lsp.TextDocumentEdit
local function edit(client, change)
  local buf = vim.uri_to_bufnr(change.textDocument.uri)
  vim.fn.bufload(buf)
  vim.bo[buf].buflisted = true
  vim.lsp.buf_attach_client(buf, client.id)
  local was_empty_file = type(change.textDocument.version) ~= "number" and api.nvim_buf_get_offset(buf, 1) <= 1
  was_empty_file = was_empty_file and api.nvim_buf_line_count(buf) == 1
  close_undo_block(buf)
  vim.lsp.util.apply_text_edits(change.edits, buf, client.offset_encoding)
  if was_empty_file and api.nvim_buf_get_lines(buf, -2, -1, true)[1] == "" then
    api.nvim_buf_set_lines(buf, -2, -1, true, {}) -- an empty buffer has a line, where an empty file has none
  end
  close_undo_block(buf)
  local lines = vim.tbl_map(function(text_edit)
    return text_edit.range.start.line + 1
  end, change.edits)
  table.insert(edited, { buf = buf, line = math.min(api.nvim_buf_line_count(buf), unpack(lines)) })
end

---Give a buffer's windows another buffer, since deleting it would close them.
---@param uri string
local function vacate(uri)
  for _, win in ipairs(vim.fn.win_findbuf(vim.uri_to_bufnr(uri))) do
    api.nvim_win_call(win, vim.cmd.enew)
  end
end

---Apply all of an edit, or none if the user has typed since the server made it.
---@param client vim.lsp.Client
---@param workspace_edit lsp.WorkspaceEdit
---@return lsp.ApplyWorkspaceEditResult
function M.apply(client, workspace_edit)
  local changes = workspace_edit.documentChanges or {}
  for _, change in ipairs(changes) do
    if change.textDocument and has_changed_since(change.textDocument) then
      return { applied = false, failureReason = "A buffer has changed." }
    end
  end
  local changed = {}
  edited = {}
  for _, change in ipairs(changes) do
    if change.kind == "delete" then
      vacate(change.uri)
    end
    if change.kind then
      vim.lsp.util.apply_workspace_edit({ documentChanges = { change } }, client.offset_encoding)
    else
      edit(client, change --[[@as lsp.TextDocumentEdit]])
    end
    changed[change.uri or change.textDocument.uri] = true
  end
  local uris = vim.tbl_keys(changed)
  local only = #uris == 1 and vim.fn.fnamemodify(vim.uri_to_fname(uris[1]), ":~:.")
  message.info(("Changed %s."):format(only or text.count(#uris, "file")))
  return { applied = true }
end

---After a partial accept, show a file that has changed in place of one that was rejected, so that `u` takes it back.
---@param root string
---@param proposed string[] the proposal's files
function M.leave_rejected(root, proposed)
  local win, first = jump.editing_window(), edited[1]
  if not (win and first and api.nvim_buf_is_loaded(first.buf)) or idle.is_typing() or vim.wo[win].winfixbuf then
    return
  end
  local buf = api.nvim_win_get_buf(win)
  local file = project.file(buf)
  local is_proposed = file and vim.list_contains(proposed, vim.fs.relpath(root, vim.uv.fs_realpath(file) or file))
  local is_changed = vim.iter(edited):any(function(place)
    return place.buf == buf
  end)
  if is_proposed and not is_changed then
    api.nvim_win_call(win, function()
      vim.cmd("normal! m'")
      vim.cmd.buffer({ first.buf, mods = { hide = true } })
      vim.fn.cursor(first.line, 1)
    end)
  end
end

---Write exactly what was tested: no formatter runs, and no final newline is added.
---@param uris string[]
function M.save(uris)
  for _, buf in ipairs(vim.tbl_map(vim.uri_to_bufnr, uris)) do
    if vim.bo[buf].modified then
      local fixes_end = vim.bo[buf].fixendofline
      vim.bo[buf].fixendofline = false
      api.nvim_buf_call(buf, function()
        vim.cmd("silent! noautocmd lockmarks write") -- the server names any file that is still unsaved
      end)
      vim.bo[buf].fixendofline = fixes_end
    end
  end
end

return M
