---How each part of a conversation looks.
local Page = require("proofmend.ui.page")
local conversations = require("proofmend.conversations")
local diff = require("proofmend.ui.diff")
local scratch = require("proofmend.ui.scratch")
local text = require("proofmend.ui.text")

local M = {}

---@class proofmend.Controls what the lines of the transcript can do
---@field toggle fun(block: proofmend.Block)
---@field choose fun(number: integer)
---@field review fun()
---@field answer fun(proposal: string, answer: proofmend.DifferenceAnswer, difference: proofmend.Difference)
---@field continue fun()
---@field commit fun(proposal: string)
---@field update fun(offer: proofmend.Block)
---@field unqueue fun()
---@field turn_to_proposal fun(waiting: proofmend.WaitingProposal)

local LONGEST_FAILURE, LONGEST_TITLE = 160, 70
local ANSWERS = { { "keepOldBehaviour", "Keep the old behaviour" }, { "addAsTest", "Add as a test" } }
local TODOS = { todo = { "○ " }, doing = { "● ", "ProofmendTitle" }, done = { "✓ ", "ProofmendMuted" } }

---@param page proofmend.Page
---@param block proofmend.Block
---@param controls proofmend.Controls
---@param heading proofmend.Chunk[]
---@param parts string[] shown while it is unfolded
local function fold(page, block, controls, heading, parts)
  page:line({ { block.is_open and "▾ " or "▸ ", "ProofmendMuted" }, unpack(heading) }, function()
    controls.toggle(block)
  end)
  for _, part in ipairs(block.is_open and parts or {}) do
    page:text(part, "ProofmendMuted", "  ")
  end
end

---@type table<string, fun(page: proofmend.Page, block: proofmend.Block, controls: proofmend.Controls)>
local draw = {}

function draw.request(page, block)
  page:text(block.title, "ProofmendRequest", "> ")
end

function draw.steering(page, block)
  page:text(block.text, "ProofmendRequest", "> ")
end

---@param page proofmend.Page
---@param output? string
local function add_output(page, output)
  for _, line in ipairs(output and output ~= "" and text.lines(output) or {}) do
    page:line({ { "  " .. line, "ProofmendMuted" } })
  end
end

function draw.command(page, block)
  page:text(block.command, "ProofmendRequest", "$ ")
  add_output(page, block.output)
  page:text(block.headline, "ProofmendTitle", "  ")
end

function draw.note(page, block)
  page:markdown(block.text)
end

function draw.reply(page, block)
  page:markdown(block.text)
end

function draw.thinking(page, block, controls)
  fold(page, block, controls, { { "thinking", "ProofmendMuted" } }, { block.text })
end

function draw.tool(page, block, controls)
  local subject = block.title:sub(#block.name + 1)
  local heading = { { block.name, "ProofmendMuted" }, { subject } }
  if (block.headline or "") ~= "" then
    table.insert(heading, { "  " .. block.headline, block.failed and "ProofmendBad" or "ProofmendKey" })
  elseif block.failed or block.is_cut_off then
    table.insert(heading, block.failed and { " failed", "ProofmendBad" } or { " cut off", "ProofmendMuted" })
  end
  fold(page, block, controls, heading, { block.details ~= vim.trim(subject) and block.details or "", block.result })
  diff.add_to(page, diff.without_header(block.diff or "", vim.trim(subject)), "  ")
  if not block.is_open then -- the whole result holds these lines
    local is_unexplained = block.failed and block.output == ""
    add_output(page, is_unexplained and text.one_line(block.result, LONGEST_FAILURE) or block.output)
  end
end

function draw.todos(page, block)
  for _, todo in ipairs(block.todos) do
    local sign, group = unpack(TODOS[todo.status])
    page:text(todo.text, group, sign)
  end
end

function draw.notice(page, block)
  page:text(block.text, "ProofmendDoubtful", "! ")
end

function draw.question(page, block, controls)
  page:line({ { "? Question", block.is_open and "ProofmendDoubtful" or "ProofmendMuted" } })
  page:markdown(block.text)
  if not block.is_open then
    local answer = (block.answer or "") .. (block.words or "")
    return page:text(
      answer ~= "" and answer or "Not answered",
      answer ~= "" and "ProofmendRequest" or "ProofmendMuted",
      "> "
    )
  end
  for number, choice in ipairs(block.choices) do
    page:line({ { ("  %d "):format(number), "ProofmendKey" }, { choice } }, function()
      controls.choose(number)
    end)
  end
  if block.in_words ~= "" then
    page:text(("%s %s below."):format(block.choices[1] and "Or type" or "Type", block.in_words), "ProofmendMuted", "  ")
  end
end

function draw.proposal(page, block, controls)
  local title = block.is_users_own and "Your changes" or "Proposal"
  page:line({ { title, "ProofmendTitle" }, { block.status and " " .. block.status or "", "ProofmendMuted" } })
  page:markdown(block.summary)
  page:verdict(block.verdict)
  if block.reason and not vim.startswith(block.reason, block.verdict.reasons[1] or "\0") then
    page:text(block.reason, "ProofmendDoubtful", "! ")
  end
  for _, path in ipairs(block.files) do
    local remark = vim.list_contains(block.edited, path) and "  edited by you" or ""
    page:line({ { "  " .. path, "ProofmendPath" }, { remark, "ProofmendMuted" } })
  end
  page:behaviour(block.verdict, function(difference)
    for _, answer in ipairs((block.is_open or block.is_in_files) and ANSWERS or {}) do
      page:line({ { "    " .. answer[2], "ProofmendKey" }, { "  <CR>", "ProofmendMuted" } }, function()
        controls.answer(block.id, answer[1], difference)
      end)
    end
  end)
  if block.is_open then
    page:button("Review it", "<CR> or :Proofmend review", controls.review)
  elseif block.commit then
    page:text(block.commit, "ProofmendGood", "✓ ")
  elseif block.status == "accepted" or block.status == "partly accepted" then
    page:button("Commit it", "<CR> or :Proofmend commit", function()
      controls.commit(block.id)
    end)
  end
end

function draw.update(page, block, controls)
  if block.is_undone then
    return
  elseif block.exit_status == 0 then
    return page:text("Your environment is updated: " .. text.command_line(block.command), "ProofmendGood", "✓ ")
  end
  page:text("This gives your own environment the new packages:", "ProofmendDoubtful", "! ")
  page:text(text.command_line(block.command), "ProofmendRequest", "  ")
  if block.is_running then
    return page:text("It is running.", "ProofmendMuted", "  ")
  end
  page:text(
    block.exit_status and ("It ended with exit status %d."):format(block.exit_status) or "",
    "ProofmendBad",
    "  "
  )
  page:button("Run it in a terminal", "<CR> or :Proofmend install", function()
    controls.update(block)
  end)
end

function draw.verdict(page, block)
  page:line({ { "What you accepted", "ProofmendTitle" }, { block.is_undone and " undone" or "", "ProofmendMuted" } })
  page:verdict(block.verdict)
  page:behaviour(block.verdict)
end

function draw.ending(page, block)
  page:markdown(block.summary)
  if block.verdict then
    page:verdict(block.verdict)
  end
  page:text(block.halted, "ProofmendDoubtful", "! ")
  page:text(block.advice)
end

function draw.error(page, block)
  local next_step = block.next_step or ""
  local message = vim.endswith(block.message, next_step) and block.message:sub(1, -#next_step - 1) or block.message
  page:text(vim.trim(message), block.code == "cancelled" and "ProofmendMuted" or "ProofmendBad", "✗ ")
  page:text(next_step, nil, "  ")
end

---@param block? proofmend.Block
local function is_fold(block)
  return block ~= nil and (block.kind == "tool" or block.kind == "thinking")
end

---@param block proofmend.Block
---@param previous? proofmend.Block
---@param controls proofmend.Controls
---@return proofmend.Page
function M.page(block, previous, controls)
  local page = Page.new()
  if not (is_fold(block) and is_fold(previous)) then
    page:line()
  end
  local gap = #page.lines
  draw[block.kind](page, block, controls)
  return #page.lines > gap and page or Page.new()
end

---@param project? proofmend.Project
---@return proofmend.Page
local function welcome(project)
  local page = Page.new()
  page:line()
  page:text("Ask about the project, or say what to change. Your files change only when you accept.")
  page:line()
  if project and project.model then
    page:text(("It uses %s, and spends up to $%g a request."):format(project.model, project.max_cost), "ProofmendMuted")
    page:line()
  elseif project then
    local advice = "Chat needs a model: see :help proofmend-model. :Proofmend fix works without one."
    page:text(advice, "ProofmendDoubtful", "! ")
    page:line()
  end
  for _, hint in ipairs({
    { "@", "mention a file or symbol" },
    { "/", "commands" },
    { "!", "run a sandboxed command" },
    { scratch.key("paste_image"), "paste an image" },
    { scratch.key("send"), "send" },
    { scratch.key("mode"), "edit, ask or plan" },
    { scratch.key("history"), "past conversations" },
    { scratch.key("help"), "all keys" },
  }) do
    if hint[1] ~= "" then
      page:line({ { ("%-9s"):format(text.one_line(hint[1])), "ProofmendKey" }, { hint[2], "ProofmendMuted" } })
    end
  end
  return page
end

---@param page proofmend.Page
---@param conversation proofmend.Conversation
---@param controls proofmend.Controls
local function add_queue(page, conversation, controls)
  page:line()
  page:text(conversation.step and "Queued for its next step:" or "Queued, and not sent yet:", "ProofmendMuted")
  for _, queued in ipairs(conversation.queued) do
    page:text(queued.text, "ProofmendRequest", "⋯ ")
  end
  local key = scratch.key("unqueue")
  page:button("Take back", key ~= "" and "<CR> or " .. key or "<CR>", controls.unqueue)
end

---Return the page that follows the blocks. It is never empty, since no buffer is.
---@param conversation proofmend.Conversation
---@param project? proofmend.Project
---@param doing? string
---@param controls proofmend.Controls
---@return proofmend.Page
function M.footer(conversation, project, doing, controls)
  if not (conversation.blocks[1] or doing) then
    local page = welcome(project)
    for _, waiting in ipairs(conversations.waiting(conversation.root)) do
      page:line()
      page:text("A proposal is waiting: " .. text.one_line(waiting.title, LONGEST_TITLE), "ProofmendDoubtful", "● ")
      page:button("Review it", "<CR>", function()
        controls.turn_to_proposal(waiting)
      end)
    end
    return page
  end
  local page, way_to_go_on = Page.new(), conversation:way_to_go_on()
  if conversation.queued[1] then
    add_queue(page, conversation, controls)
  end
  page:line()
  if doing then
    page:text(conversation:current_todo() or "", "ProofmendMuted", "● ") -- the list itself soon scrolls away
    page:line({ { doing, "ProofmendMuted" } })
  elseif way_to_go_on and not conversation.question then
    page:button(way_to_go_on, "<CR> or :Proofmend continue", controls.continue)
  end
  return page
end

return M
