---Highlights Markdown. Each piece is parsed alone, so that an open fence cannot restyle or hide what follows it.
local M = {}

local UNSTYLED = { spell = true, nospell = true, conceal = true }

---@param lines string[]
---@return proofmend.Mark[]
function M.marks(lines)
  local source, marks = table.concat(lines, "\n") .. "\n", {}
  local has_parser, parser = pcall(vim.treesitter.get_string_parser, source, "markdown")
  if not has_parser or #lines == 0 then
    return marks
  end
  parser:parse(true)
  parser:for_each_tree(function(tree, language)
    local query = vim.treesitter.query.get(language:lang(), "highlights")
    if not query then
      return
    end
    for id, node, metadata in query:iter_captures(tree:root(), source) do
      local name, own = query.captures[id], metadata[id] or {}
      local row, column, end_row, end_col = node:range()
      if end_row >= #lines then
        end_row, end_col = #lines - 1, #lines[#lines]
      end
      if row < #lines and not vim.startswith(name, "_") then
        local options = {
          end_row = end_row,
          end_col = end_col,
          hl_group = not UNSTYLED[name] and ("@%s.%s"):format(name, language:lang()) or nil,
          conceal = metadata.conceal or own.conceal,
        }
        table.insert(marks, { row, column, options })
      end
    end
  end)
  return marks
end

return M
