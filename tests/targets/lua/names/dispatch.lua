-- A module whose keys are constants only of its main chunk, which is garbage once it has run.
local handlers = {}

function handlers.create() local x = 0 for i = 1, 30000 do x = x + i % 7 end return x end
handlers["user.deleted"] = function() local x = 0 for i = 1, 30000 do x = x + i % 5 end return x end

return handlers
