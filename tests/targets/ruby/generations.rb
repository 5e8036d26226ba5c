# The work of numbered jobs.  Its depth follows the number, so a stack shows whose it truly is.
DEPTHS = 31

def spin(seconds)
  deadline = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
  i = 0
  i += 1 while i % 1000 != 0 || Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < deadline
end

def work(seconds, levels = $job_number % DEPTHS)
  levels.zero? ? spin(seconds) : work(seconds, levels - 1)
end
