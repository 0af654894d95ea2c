---One part of a conversation, such as a reply or a tool call.
local M = {}

---@alias proofmend.BlockKind
---| "request" | "steering" | "command" | "reply" | "thinking" | "tool" | "todos" | "notice" | "note" | "question"
---| "proposal" | "verdict" | "update" | "ending" | "error"

---@class proofmend.Block
---@field kind proofmend.BlockKind
---@field revision integer goes up with each change
---@field is_open? boolean unfolded, or of a question or a proposal, still to be answered
---@field is_in_files? boolean of the latest proposal: it is accepted whole, or is the user's own changes
---@field [string] any the fields of its event

---@param block? proofmend.Block
---@param fields table
function M.change(block, fields)
  if block then
    for name, value in pairs(fields) do
      block[name] = value
    end
    block.revision = block.revision + 1
  end
end

---@param block proofmend.Block
function M.is_running_tool(block)
  return block.kind == "tool" and not block.result
end

return M
