-- A table that stays as it is, beside one whose contents are replaced all the time.
steady, churning = {}, {}
for i = 1, 20000 do steady[i] = { i } end
io.write("ready\n")
io.flush()
for round = 1, math.huge do
  churning[round % 5000] = { name = "item " .. round, list = { round, {} } }
end
