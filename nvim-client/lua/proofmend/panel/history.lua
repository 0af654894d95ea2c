---Choosing a past conversation.
local conversations = require("proofmend.conversations")
local message = require("proofmend.ui.message")
local text = require("proofmend.ui.text")

local M = {}

---@param entry proofmend.ConversationSummary
local function describe(entry)
  local time = entry.time:sub(1, 16):gsub("T", " ")
  return ("%s  %-15s  %s"):format(time, entry.state, text.one_line(entry.title, 70))
end

---@param root string
---@param entries proofmend.ConversationSummary[]
---@param on_chosen fun(conversation: proofmend.Conversation)
function M.pick(root, entries, on_chosen)
  if not entries[1] then
    return message.info("There are no conversations about this project yet.")
  end
  vim.ui.select(entries, { prompt = "Conversations", kind = "proofmend", format_item = describe }, function(entry)
    if entry then
      conversations.replay(root, entry.id, on_chosen)
    end
  end)
end

return M
