local M = {}

---@class proofmend.Options
---@field cmd? string[] starts the server
---@field settings? table<string, any> the server's, such as `model`
---@field autostart? boolean start it when a Python file is opened, and not only on the first command
---@field lenses? boolean
---@field progress? boolean show it in a corner while the panel does not
---@field panel? { side?: "left"|"right", width?: integer }
---@field keys? table<string, string|false> in the review and the panel

---@class proofmend.Config
local defaults = {
  cmd = { "proofmend", "serve" },
  settings = {},
  autostart = true,
  lenses = true,
  progress = true,
  panel = { side = "right", width = 60 },
  keys = {
    -- A review can open at any moment, so no key that edits text may decide anything in it.
    accept_hunk = "<LocalLeader>a",
    reject_hunk = "<LocalLeader>r",
    accept_file = "<LocalLeader>A",
    reject_file = "<LocalLeader>R",
    accept_all = "<LocalLeader>y",
    reject_all = "<LocalLeader>n",
    keep_behaviour = "<LocalLeader>k",
    add_test = "<LocalLeader>t",
    next_file = "]f",
    previous_file = "[f",
    close = "q",
    send = "<C-s>",
    mode = "<S-Tab>",
    stop = "<C-c>",
    history = "gh",
    new = "gn",
    draft = "gd",
    rewind = "gr",
    unqueue = "gb",
    paste_image = "<C-v>",
    help = "g?",
  },
}

---Return the options. They are read afresh each time, so that a change needs no restart.
---@return proofmend.Config
---@return string[] problems with the options that were left out
function M.get()
  local problems = {}

  local function merged(default, given, name)
    if given == nil then
      return default
    elseif type(given) ~= type(default) and not (given == false and name:find(".keys.", 1, true)) then
      table.insert(problems, ("%s should be a %s, not a %s."):format(name, type(default), type(given)))
      return default
    elseif type(default) ~= "table" or vim.islist(default) then
      return given
    end
    local result = {}
    for key, value in pairs(default) do
      result[key] = merged(value, given[key], name .. "." .. key)
    end
    for key in pairs(given) do
      if default[key] == nil then
        table.insert(problems, ("%s.%s is not an option."):format(name, key))
      end
    end
    return result
  end

  return merged(defaults, vim.g.proofmend, "vim.g.proofmend"), problems
end

return M
