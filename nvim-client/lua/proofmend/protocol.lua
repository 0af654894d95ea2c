---What the server sends and takes. `server/proofmend/lsp/protocol.py` says what it means.
local M = { VERSION = 5 }

---@alias proofmend.Mode "ask"|"plan"|"edit"

---@type proofmend.Mode[]
M.MODES = { "edit", "ask", "plan" }

---@class proofmend.Argument of a command; lines count from 1
---@field uri? string
---@field test? string
---@field id? string
---@field first? integer
---@field last? integer
---@field text? string
---@field checkpoint? boolean
---@field fix? boolean
---@field bisect? boolean
---@field base? string
---@field difference? integer

---@class proofmend.Event
---@field type string
---@field [string] any

---@class proofmend.Difference
---@field number integer
---@field file string
---@field call string
---@field change string
---@field expected boolean
---@field origin string

---@class proofmend.Behaviour
---@field sections { title: string, differences: proofmend.Difference[] }[]
---@field extent string
---@field limits string[]

---@class proofmend.Verdict
---@field status string
---@field is_provisional? boolean
---@field is_comparing? boolean
---@field is_partly_fixed? boolean
---@field counts string
---@field reasons string[]
---@field notes string[]
---@field behaviour? proofmend.Behaviour

---@class proofmend.ConversationSummary a past conversation
---@field id string
---@field time string
---@field title string
---@field state string
---@field verdict? string

---@class proofmend.Project
---@field model? string
---@field max_cost number
---@field conversations proofmend.ConversationSummary[]
---@field waiting proofmend.WaitingProposal[]

---@class proofmend.WaitingProposal
---@field id string
---@field conversation string
---@field title string its conversation's
---@field verdict proofmend.Verdict

---@alias proofmend.MenuChoice { label: string, detail: string, text: string }

---@class proofmend.SendResult
---@field conversation? string
---@field reply string
---@field action "started"|"none"|"redraw"|"review"|"draft"|"pick"|"commit"|"close"
---@field mode? proofmend.Mode
---@field input string
---@field choices proofmend.MenuChoice[]

---@class proofmend.DraftFile
---@field path string
---@field change "modified"|"added"|"deleted"|"moved"
---@field moved_from? string
---@field old string
---@field new string

---@class proofmend.ReviewedFile: proofmend.DraftFile
---@field hunks integer[]
---@field unrun integer[]
---@field differences { difference: proofmend.Difference, line: integer, old_line: integer }[]

---@class proofmend.ReviewState
---@field id string
---@field summary string
---@field verdict proofmend.Verdict
---@field cost string
---@field files proofmend.ReviewedFile[]
---@field accepted integer
---@field rejected integer

---Turn each `vim.NIL`, which is true, into `nil`. Neovim's versions differ on how JSON's null arrives.
---@generic T
---@param value T
---@return T
function M.without_nulls(value)
  if type(value) == "table" then
    return vim.tbl_map(M.without_nulls, value)
  elseif value == vim.NIL then
    return nil
  end
  return value
end

return M
