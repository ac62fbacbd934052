-- A lesson or a library page opens with its imports. Fold them, so that the reader meets the subject first.
local function only_imports(text)
  for line in text:gmatch("[^\n]+") do
    local starts = line:match("^import ") or line:match("^from [%w_.]+ import ")
    if not (starts or line:match("^    [%w_]+,$") or line == ")") then return false end
  end
  return true
end

function CodeBlock(block)
  local file = quarto.doc.input_file
  local is_source = file:match("%d%d_[%w_]+%.ipynb$") or file:match("library/[%w_/]+%.ipynb$")
  if is_source and block.classes:includes("cell-code") and only_imports(block.text) then
    local exported = block.attributes["code-summary"]
    block.attributes["code-fold"] = "true"
    block.attributes["code-summary"] = exported and "Imports" or "Imports for the examples"
    return block
  end
end
