-- What a Neovim plugin does: it edits a buffer, searches it, and works on tables and JSON.
local function fill(buffer)
  local lines = {}
  for i = 1, 200 do lines[i] = ("local item_%d = compute(%d, 'text')"):format(i, i * 7) end
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
end

local function index_words(buffer)
  local words = {}
  for number, line in ipairs(vim.api.nvim_buf_get_lines(buffer, 0, -1, false)) do
    for _, word in ipairs(vim.split(line, " ")) do words[vim.trim(word)] = { line = number } end
  end
  return words
end

local function save(words)
  local settings = vim.tbl_deep_extend("force", vim.deepcopy(words), { version = { major = 1 } })
  return #vim.inspect(vim.json.decode(vim.json.encode(settings)))
end

local buffer = vim.api.nvim_create_buf(false, true)
while os.clock() < 1.5 do
  fill(buffer)
  vim.fn.matchstr(vim.api.nvim_buf_get_lines(buffer, 0, 1, false)[1], [[\d\+]])
  save(index_words(buffer))
end
