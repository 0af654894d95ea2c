---The conversations that this Neovim knows of.
local Conversation = require("proofmend.conversation")
local server = require("proofmend.server")

local M = {}

---@type proofmend.Conversation[] in the order in which they were met
M.all = {}

---@type table<string, proofmend.WaitingProposal[]> by root, as the server last listed them
local listed = {}

---@param root string
---@param id string
---@return proofmend.Conversation
function M.get(root, id)
  for _, conversation in ipairs(M.all) do
    if conversation.id == id then
      return conversation
    end
  end
  table.insert(M.all, Conversation.new(root, id))
  return M.all[#M.all]
end

---@param root string
---@return proofmend.Conversation[]
function M.of(root)
  return vim.tbl_filter(function(conversation)
    return conversation.root == root
  end, M.all)
end

---@param root string
---@param id string
---@param on_done fun(conversation: proofmend.Conversation)
function M.replay(root, id, on_done)
  server.request(root, "proofmend/replay", { conversation = id }, function(replay)
    local conversation = M.get(root, id)
    conversation:restore(replay.events, replay.state)
    on_done(conversation)
  end)
end

---Ask for a project's model and conversations. This also brings what is waiting up to date with other programs.
---@param root string
---@param on_done fun(project: proofmend.Project)
---@param is_quiet? boolean the user has not asked for it, so a failure is not shown
function M.list(root, on_done, is_quiet)
  server.request(root, "proofmend/project", { uri = vim.uri_from_fname(root) }, function(project)
    listed[root] = project.waiting
    for _, conversation in ipairs(M.of(root)) do
      local proposal = not conversation.step and conversation.proposal
      if
        proposal
        and not vim.iter(project.waiting):any(function(waiting)
          return waiting.id == proposal.id
        end)
      then
        M.replay(root, conversation.id, function()
          vim.cmd.redrawstatus({ bang = true })
        end)
      end
    end
    on_done(project)
  end, nil, is_quiet)
end

---Return a project's waiting proposals. Those of the conversations that this Neovim has drawn come first.
---@param root string
---@return proofmend.WaitingProposal[]
function M.waiting(root)
  local found, is_drawn = {}, {}
  for _, conversation in ipairs(M.of(root)) do
    local proposal, id = conversation.proposal, assert(conversation.id)
    is_drawn[id] = conversation:is_chat()
    if proposal then
      table.insert(
        found,
        1,
        { id = proposal.id, conversation = id, title = conversation.title, verdict = proposal.verdict }
      )
    end
  end
  for _, waiting in ipairs(listed[root] or {}) do
    found[#found + 1] = not is_drawn[waiting.conversation] and waiting or nil
  end
  return found
end

return M
