local store = { cache = {}, users = {} }
local seen = {}

function store.remember(text) seen[#seen + 1] = text end

return store
