"""A wait is split among the holders of its lock, though the waiter never wakes."""
from bounds import assert_time_share, samples_for
from support import rubies
from support.lspy import record_enough

# The GVL goes round, so each wait of the victim lasts for one turn of each hog.
HOGS = """
    %w[first second].each { |name| Thread.new { loop {} }.name = name }
    Thread.new { loop { sleep 0.001 } }.name = "victim"
    puts "ready"; $stdout.flush; sleep"""


@rubies.each("host", "4.0.6")
def test_two_hogs_share_the_blame(targets, ruby):
    def is_blocked(sample):
        return sample.labels["thread_name"] == "victim" and sample.labels.get("wait") == "gvl"

    process = targets.start(*ruby.start, "-e", HOGS, env=ruby.env, ready="ready")
    profile = record_enough(process.pid, samples_for(0.05), "--idle", among=is_blocked, rate=199)

    for hog in "first", "second":
        assert_time_share(profile, lambda sample: sample.labels.get("blocked_by") == hog, 0.5,
                          claim=0.05, among=is_blocked)
