-- Has Neovim run each line of its input as a command, from its main loop.
local function say(word)
  io.stdout:write(word, "\n")
  io.stdout:flush()
end

local input = vim.loop.new_pipe()
input:open(0)
input:read_start(vim.schedule_wrap(function(_, line)
  vim.cmd(line or "quit")
  say("done")
end))
vim.schedule(function() say("ready") end)
