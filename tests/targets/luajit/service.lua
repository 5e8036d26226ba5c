-- Handlers whose times are known, for nginx and for Tarantool.  `sleep` yields, and `now` reads a
-- fresh clock in seconds.  Each handler takes two words, and its caller reports how long it took.
return function(sleep, now)
  local service = {}

  local function burn(seconds)
    local finish = os.clock() + seconds
    while os.clock() < finish do end
  end

  function service.work(usual, extra)
    sleep(tonumber(usual)) -- usual
    if tonumber(extra) > 0 then
      sleep(tonumber(extra)) -- planted
    end
  end

  function service.hold(gate)
    while not os.remove(gate) do sleep(0.005) end
  end

  function service.quick()
    burn(0.0003)
  end

  function service.shell(seconds)
    os.execute("sleep " .. seconds) -- shell
  end

  -- In nginx, this moves the loop's own clock.
  function service.spin(seconds)
    local finish = now() + tonumber(seconds)
    while now() < finish do burn(0.001) end -- spin
  end

  function service.share(seconds)
    for _ = 1, tonumber(seconds) / 0.02 do
      burn(0.02) -- share
      sleep(0.001)
    end
  end

  return service
end
