---Draws a unified diff. Its colours are marks, so that it can stand among other text.
local text = require("proofmend.ui.text")

local M = {}

local GROUPS = { ["+"] = "ProofmendAdded", ["-"] = "ProofmendRemoved", ["@"] = "ProofmendMuted" }

---@param page proofmend.Page
---@param diff string
---@param indent? string
function M.add_to(page, diff, indent)
  for _, line in ipairs(diff ~= "" and text.lines(diff) or {}) do
    page:line({ { indent or "" }, { line, GROUPS[line:sub(1, 1)] } })
  end
end

---Return the diff without its first header, if that only names this file.
---@param diff string
---@param path string
---@return string
function M.without_header(diff, path)
  local old, new, hunks = diff:match("^%-%-%- ([^\n]*)\n%+%+%+ ([^\n]*)\n(.*)")
  return (old == "a/" .. path or new == "b/" .. path) and hunks or diff
end

---@param old string
---@param new string
---@return string hunks with no header
function M.between(old, new)
  local diff = vim.text.diff or vim.diff ---@diagnostic disable-line: deprecated
  return diff(old, new, { ctxlen = 3, algorithm = "histogram", indent_heuristic = true }) --[[@as string]]
end

return M
