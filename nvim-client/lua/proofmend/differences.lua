---Sends the user's answer to a difference in behaviour: keep the old behaviour, or add the new one as a test.
local message = require("proofmend.ui.message")
local server = require("proofmend.server")
local text = require("proofmend.ui.text")

local M = {}

---@alias proofmend.DifferenceAnswer "keepOldBehaviour"|"addAsTest"

---@param verdict proofmend.Verdict
---@return proofmend.Difference[]
function M.unexpected(verdict)
  local first = verdict.behaviour and verdict.behaviour.sections[1]
  return first and not first.differences[1].expected and first.differences or {}
end

---Answer one of these differences. If there are several, the user is asked which.
---@param root string
---@param proposal string its id
---@param answer proofmend.DifferenceAnswer
---@param differences proofmend.Difference[]
function M.answer(root, proposal, answer, differences)
  ---@param difference? proofmend.Difference
  local function send(difference)
    if difference then
      server.execute(root, answer, { id = proposal, difference = difference.number })
    end
  end

  if #differences > 1 then
    vim.ui.select(differences, {
      prompt = answer == "addAsTest" and "Add a test for which call?" or "Keep the old behaviour of which call?",
      format_item = function(difference)
        return text.one_line(difference.call .. " " .. difference.change, 100)
      end,
    }, send)
  elseif differences[1] then
    send(differences[1])
  else
    message.info("There is no unexpected change in behaviour here.")
  end
end

return M
