-- Data that is loaded as code, as stored records and rules from configuration are.
local load = loadstring or load
local token, word, mail = os.getenv("TOKEN"), os.getenv("WORD"), os.getenv("MAIL")
local work = "local n = 0 for i = 1, 1e4 do n = n + #tostring(i) end "

sessions = { [token] = { ("x"):rep(1e5) }, [word] = { ("y"):rep(1e5) } }
handlers = { [word] = function() local n = 0 for i = 1, 1e4 do n = n + #tostring(i) end end }
rules = {
  -- Its constants are the keys of the tables above.
  load(("local a, b = %q, %q %s handlers[b]() return a"):format(token, word, work)),
  load(("local a = %q %s return a"):format(token, work), "=rule for " .. mail),
  load(("local function %s() %s end %s() return 1"):format(token, work, token)),
  load(work, "pricing"),
}
print("ready")
io.stdout:flush()
while true do
  for _, rule in ipairs(rules) do rule() end
end
