---Our highlight groups, which follow any colour scheme.
local M = {}

for name, target in pairs({
  Title = "Title",
  Muted = "Comment",
  Key = "Special",
  Path = "Directory",
  Request = "Function",
  Good = "DiagnosticOk",
  Checking = "DiagnosticInfo",
  Doubtful = "DiagnosticWarn",
  Bad = "DiagnosticError",
  Added = "Added",
  Removed = "Removed",
  Filler = "NonText",
}) do
  vim.api.nvim_set_hl(0, "Proofmend" .. name, { link = target, default = true })
end

---@param name string
local function colours(name)
  return vim.api.nvim_get_hl(0, { name = name, link = false })
end

---@param colour integer
---@param share number
---@return integer
local function over_background(colour, share)
  local background, mixed = colours("Normal").bg or (vim.o.background == "dark" and 0 or 0xffffff), 0
  for _, unit in ipairs({ 0x10000, 0x100, 1 }) do
    local top, bottom = math.floor(colour / unit) % 256, math.floor(background / unit) % 256
    mixed = mixed + math.floor(bottom + (top - bottom) * share) * unit
  end
  return mixed
end

---Define the review's tints. No link would do: diff mode colours both sides alike, often unreadably.
local function tint_the_sides()
  for side, colour in pairs({ Old = 0xf85149, New = 0x2ea043 }) do
    for part, tint in pairs({ [""] = { "DiffChange", 0.2 }, Text = { "DiffText", 0.5 } }) do
      local plain = colours(tint[1])
      local group = { bg = over_background(colour, tint[2]), ctermfg = plain.ctermfg, ctermbg = plain.ctermbg }
      vim.api.nvim_set_hl(0, "Proofmend" .. side .. part, vim.tbl_extend("force", group, { default = true }))
    end
  end
end

tint_the_sides()
vim.api.nvim_create_autocmd("ColorScheme", {
  group = vim.api.nvim_create_augroup("proofmend.highlights", {}),
  callback = tint_the_sides,
})

local OF_STATUS = {
  verified = { "✓", "ProofmendGood" },
  passing = { "✓", "ProofmendGood" },
  failed = { "✗", "ProofmendBad" },
}

---@param verdict proofmend.Verdict
---@return proofmend.Chunk
function M.status(verdict)
  if verdict.is_provisional then
    return { "… still being checked", "ProofmendChecking" }
  elseif verdict.is_partly_fixed then
    return { "! partly fixed", "ProofmendDoubtful" }
  end
  local sign, group = unpack(OF_STATUS[verdict.status] or { "!", "ProofmendDoubtful" })
  return { sign .. " " .. verdict.status, group }
end

return M
