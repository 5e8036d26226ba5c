# Grows a pool of threads until it is refused, keeps it full for a while, and exits with 42.
def for_seconds(seconds)
  stop = Time.now + seconds
  yield while Time.now < stop
end

def before = for_seconds(0.3) { nil }
def after = for_seconds(0.3) { nil }

def at_the_limit(pool)
  for_seconds(1.2) do
    pool << Thread.new { sleep }
  rescue ThreadError
    nil
  end
end

before
pool = []
at_the_limit(pool)
pool.each(&:kill).each(&:join)
after
exit 42
