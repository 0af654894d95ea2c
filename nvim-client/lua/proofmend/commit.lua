---Lets the user edit a commit's message. As with git, writing the message and closing its window makes the commit.
local message = require("proofmend.ui.message")
local scratch = require("proofmend.ui.scratch")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local api = vim.api
local NAME, HEIGHT = "proofmend://COMMIT_EDITMSG", 12

local M = {}

---@type table<string, string> the messages of commits that failed, by the message that was suggested for each
local unused = {}

---@param title string
---@param words string
---@param on_written fun(words: string)
---@return integer buf
local function open_editor(title, words, on_written)
  local buf, written = api.nvim_create_buf(false, true), ""
  api.nvim_buf_set_name(buf, NAME)
  vim.bo[buf].modeline, vim.bo[buf].undolevels = false, -1
  api.nvim_buf_set_lines(buf, 0, -1, true, text.lines(words))
  vim.bo[buf].buftype, vim.bo[buf].bufhidden, vim.bo[buf].undolevels = "acwrite", "wipe", vim.go.undolevels
  vim.bo[buf].modified = true -- so that `ZZ` writes it as it stands

  vim.cmd.stopinsert()
  local win = api.nvim_open_win(buf, true, { split = "below", win = -1, height = HEIGHT, style = "minimal" })
  vim.bo[buf].filetype = "gitcommit"
  local keys = { { ":wq commit  :q! cancel ", "ProofmendMuted" } }
  local bar = text.bar({ { " " .. title, "ProofmendTitle" } }, keys)
  scratch.set(win, { winbar = bar, winfixbuf = true, statusline = "", winhighlight = "" })
  scratch.map(buf, {
    send = function()
      vim.cmd("stopinsert | write | close")
    end,
  }, { "n", "i" })

  api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function()
      written = vim.trim(table.concat(api.nvim_buf_get_lines(buf, 0, -1, true), "\n"))
      vim.bo[buf].modified = false
    end,
  })
  api.nvim_create_autocmd("BufUnload", {
    buffer = buf,
    callback = function()
      if written == "" or vim.bo[buf].modified then
        message.info("Nothing was committed.")
      else
        vim.schedule(function()
          on_written(written)
        end)
      end
    end,
  })
  return buf
end

---Commit an accepted proposal, with the message that the argument has or else with one that the user edits.
---@param root string
---@param command "commitProposal"|"openPullRequest"
---@param argument proofmend.Argument
function M.make(root, command, argument)
  if argument.text then
    return server.execute(root, command, argument)
  end
  server.request(root, "proofmend/commitMessage", { id = argument.id, uri = vim.uri_from_fname(root) }, function(found)
    if vim.fn.bufexists(NAME) == 1 then
      vim.fn.win_gotoid(vim.fn.win_findbuf(vim.fn.bufnr(NAME))[1])
      return
    end
    local title = command == "openPullRequest" and "Pull request's commit message" or "Commit message"
    local buf = open_editor(title, unused[found.message] or found.message, function(words)
      unused[found.message] = words
      server.execute(root, command, vim.tbl_extend("force", argument, { text = words }), function(outcome)
        unused[found.message] = outcome.error and words or nil
      end)
    end)
    vim.b[buf].proofmend_root = root
  end)
end

return M
