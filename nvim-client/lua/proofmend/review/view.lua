---The review's tab: the verdict above, Neovim's own diff of two scratch buffers, and the keys below.
local Page = require("proofmend.ui.page")
local findings = require("proofmend.review.findings")
local highlights = require("proofmend.ui.highlights")
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local api = vim.api
local MOST_LISTED = 6
local SIDE_COLOURS = "DiffAdd:@,DiffChange:@,DiffText:@Text,DiffTextAdd:@Text,DiffDelete:ProofmendFiller"

---@alias proofmend.EditState { files: table<string, string>, is_testing: boolean } of the user's edits of a proposal

---@class proofmend.ReviewView
---@field private origin integer the window to go back to
---@field private tab integer
---@field private wins { header: integer, old: integer, new: integer, keys: integer }
---@field private keys table<string, fun()>
---@field private path? string of the file that is shown
local View = {}
View.__index = View

---@param win integer
---@param side "Old"|"New"
local function compare(win, side)
  api.nvim_win_call(win, vim.cmd.diffthis)
  local colours = SIDE_COLOURS:gsub("@", "Proofmend" .. side)
  scratch.set(win, { number = true, foldcolumn = "0", conceallevel = 0, winfixbuf = true, winhighlight = colours })
end

---@param root string
---@param keys table<string, fun()> by their names in the option `keys`
---@param on_resize fun()
---@param on_close fun()
---@return proofmend.ReviewView
function View.open(root, keys, on_resize, on_close)
  local self = setmetatable({ origin = api.nvim_get_current_win(), keys = keys }, View)
  local bufs = {}
  for _, name in ipairs({ "review", "yours", "keys" }) do
    bufs[name] = scratch.buffer(name)
    vim.b[bufs[name]].proofmend_root = root
    scratch.map(bufs[name], keys)
  end
  vim.cmd.tabnew()
  vim.bo.bufhidden, vim.bo.buflisted = "wipe", false
  self.tab = api.nvim_get_current_tabpage()
  self.wins = {
    new = api.nvim_get_current_win(),
    old = api.nvim_open_win(bufs.yours, false, { split = "left" }),
    header = scratch.window(bufs.review, { split = "above", win = -1, height = 3 }),
    keys = scratch.window(bufs.keys, { split = "below", win = -1, height = 2 }),
  }
  compare(self.wins.old, "Old")
  scratch.set(self.wins.header, { winfixheight = true, concealcursor = "nc", statusline = " " })
  scratch.set(self.wins.keys, { winfixheight = true, winbar = "" })

  local group = api.nvim_create_augroup("proofmend.review", {})
  api.nvim_create_autocmd("VimResized", { group = group, callback = on_resize })
  api.nvim_create_autocmd("WinClosed", {
    group = group,
    pattern = vim.tbl_map(tostring, vim.tbl_values(self.wins)),
    callback = vim.schedule_wrap(function()
      self:close()
      on_close()
    end),
  })
  return self
end

function View:is_open()
  return vim.iter(vim.tbl_values(self.wins)):all(api.nvim_win_is_valid)
end

function View:close()
  local was_here = api.nvim_get_current_tabpage() == self.tab
  if was_here and api.nvim_win_is_valid(self.origin) then
    api.nvim_set_current_win(self.origin)
  end
  scratch.close(vim.tbl_values(self.wins))
end

---@return integer line
---@return boolean on_old_side
function View:cursor()
  local on_old_side = api.nvim_get_current_win() == self.wins.old
  return api.nvim_win_get_cursor(on_old_side and self.wins.old or self.wins.new)[1], on_old_side
end

---@param file proofmend.ReviewedFile
local function describe(file)
  return file.moved_from and "moved from " .. file.moved_from
    or file.change == "modified" and text.count(#file.hunks, "hunk")
    or file.change
end

---@param state proofmend.ReviewState
---@param index integer
---@param edits proofmend.EditState
---@return proofmend.Page
local function header(state, index, edits)
  local page = Page.new()
  page:reasons(vim.tbl_extend("force", state.verdict, { notes = {} }))
  if #state.files > 1 then -- before the summary, which can be longer than the window
    local first = math.max(1, math.min(index - 2, #state.files - MOST_LISTED + 1))
    for at = first, math.min(#state.files, first + MOST_LISTED - 1) do
      local file = state.files[at]
      local name = { (at == index and "▸ " or "  ") .. file.path, at == index and "ProofmendPath" or nil }
      page:line({
        name,
        { "  " .. describe(file), "ProofmendMuted" },
        { edits.files[file.path] and ", edited" or "", "ProofmendDoubtful" },
      })
    end
    page:line()
  end
  page:markdown(state.summary)
  for _, note in ipairs(state.verdict.notes) do
    page:text(note, "ProofmendMuted", "  - ")
  end
  page:behaviour(state.verdict)
  return page
end

local LEGEND = {
  {
    { "accept", "ProofmendGood" },
    { "accept_hunk", "hunk" },
    { "accept_file", "file" },
    { "accept_all", "all the rest  " },
    { "next_file", "next file" },
    { "close", " decide later" },
  },
  {
    { "reject", "ProofmendBad" },
    { "reject_hunk", "hunk" },
    { "reject_file", "file" },
    { "reject_all", "all the rest  " },
    { "previous_file", "previous " },
    { "help", "help" },
  },
}

---@return proofmend.Page
local function legend()
  local page = Page.new()
  for _, row in ipairs(LEGEND) do
    local chunks = { row[1] }
    for name, meaning in vim.iter(row):skip(1):map(unpack) do
      if scratch.key(name) ~= "" then
        vim.list_extend(chunks, { { "  " .. scratch.key(name), "ProofmendKey" }, { " " .. meaning } })
      end
    end
    page:line(chunks)
  end
  return page
end

---@param win integer
---@param page proofmend.Page
---@param extra integer rows for a winbar
local function fit(win, page, extra)
  page:paint(api.nvim_win_get_buf(win))
  api.nvim_win_set_height(win, math.min(api.nvim_win_text_height(win, {}).all, math.floor(vim.o.lines / 3)) + extra)
end

---Put a buffer on the proposed side. The one that it replaces leaves the comparison, though it stays loaded.
---@private
---@param buf integer
function View:show_proposed(buf)
  local win = self.wins.new
  if api.nvim_win_get_buf(win) ~= buf then
    api.nvim_win_call(win, function()
      vim.cmd("setlocal nowinfixbuf | diffoff")
      vim.cmd.buffer({ buf, mods = { hide = true, keepalt = true, keepjumps = true } })
    end)
    scratch.map(buf, self.keys)
    compare(win, "New")
  end
end

---@param state proofmend.ReviewState
---@param index integer of the file that is shown
---@param edits proofmend.EditState
function View:draw_header(state, index, edits)
  local wins = self.wins
  local verdict = { { " " }, highlights.status(state.verdict), { ": " .. state.verdict.counts } }
  if edits.is_testing then
    verdict = { { " … testing your edits", "ProofmendChecking" }, { "  :Proofmend cancel", "ProofmendMuted" } }
  elseif next(edits.files) then
    verdict =
      { { " ! edited, not tested", "ProofmendDoubtful" }, { "  :w tests your edits, :e! drops those of a file" } }
  end
  local is_wide = #state.verdict.counts + #state.cost + 28 < vim.o.columns
  local page = header(state, index, edits)
  page:text(is_wide and "" or state.cost, "ProofmendMuted")
  scratch.set(
    wins.header,
    { winbar = text.bar(verdict, { { is_wide and state.cost .. " " or "", "ProofmendMuted" } }) }
  )
  fit(wins.header, page, 1)
end

---@param file proofmend.ReviewedFile the one that is shown
---@param edits proofmend.EditState
function View:draw_findings(file, edits)
  findings.draw(self.wins.old, self.wins.new, edits.files[file.path] and { unrun = {}, differences = {} } or file)
end

---@param state proofmend.ReviewState
---@param index integer of the file to show
---@param proposed integer the buffer of that file's proposed side
---@param edits proofmend.EditState
function View:draw(state, index, proposed, edits)
  local wins, file = self.wins, state.files[index]
  local from = self.path == file.path and api.nvim_win_get_cursor(wins.new)[1] or 1
  self.path = file.path

  self:draw_header(state, index, edits)
  fit(wins.keys, legend(), 0)
  local decided = ("%d accepted, %d rejected "):format(state.accepted, state.rejected)
  scratch.set(
    wins.keys,
    { statusline = " Nothing is written until the last decision. You can edit the proposed side.%=" .. decided }
  )

  local yours = Page.new()
  yours:text(file.old)
  yours:paint(api.nvim_win_get_buf(wins.old))
  scratch.colour(api.nvim_win_get_buf(wins.old), file.moved_from or file.path)
  self:show_proposed(proposed)
  self:draw_findings(file, edits)
  local old_name = file.change == "added" and "no such file" or file.moved_from or file.path
  scratch.set(wins.old, { winbar = text.bar({ { " Yours  " }, { old_name, "ProofmendPath" } }), statusline = " " })
  scratch.set(wins.new, {
    winbar = text.bar(
      { { " Proposed  " }, { file.path, "ProofmendPath" } },
      { { (file.moved_from and "moved" or describe(file)) .. " ", "ProofmendMuted" } }
    ),
    statusline = ("%%=file %d of %d "):format(index, #state.files),
  })

  local hunk = vim.iter(file.hunks):find(function(line)
    return line >= from
  end)
  api.nvim_win_call(wins.new, function()
    vim.cmd.diffupdate()
    vim.fn.cursor(hunk or file.hunks[1] or 1, 1)
    vim.cmd("normal! ^zz")
  end)
end

return View
