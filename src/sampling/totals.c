/* totals.c - how a session went, in words. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "formats/profile.h"
#include "formats/view/view.h"
#include "remote/labels.h"
#include "remote/process/kernel.h"
#include "remote/target/catalog.h"
#include "src/cli/say.h"
#include "src/sampling/session_private.h"

#define NAMELESS_PERCENT_NOTABLE 50

#define IDLE_HINT "--idle shows where it waits"

/* Less of the profile than this is not worth a line. */
#define NOTABLE_SHARE 0.01

static const struct policy_totals *ticks_of(const struct session *session)
{
	return &session->sampler.policy.totals;
}

static double seconds(int64_t ns)
{
	return (double)ns / NS_PER_SECOND;
}

static void write_stacks(const struct session *session, FILE *out)
{
	const int64_t *samples = session->recorder.samples;
	int64_t total = recorder_sample_count(&session->recorder);
	const char *separator = " (cut: ";

	/* Rounded down, so that 100% means all. */
	fprintf(out, "%.1f%% of stacks whole",
		floor(1000.0 * (double)samples[WALK_OK] / (double)MAX(total, 1)) / 10);
	for (int status = WALK_OK + 1; status < WALK_STATUS_COUNT; status++) {
		if (samples[status]) {
			fprintf(out, "%s%" PRId64 " %s", separator, samples[status],
				walk_status_text(status));
			separator = ", ";
		}
	}
	if (samples[WALK_OK] != total)
		fputc(')', out);
}

/* Whether a process is in another pid namespace than lspy. */
static bool has_foreign_ids(const struct tree *tree)
{
	AUTO(free) char *own = proc_read_link("self/ns/pid");

	for (size_t i = 0; own && i < tree->processes.count; i++) {
		AUTO(free)
		char *its = proc_read_link("%d/ns/pid", tree->processes.items[i]->target.pid);

		if (its && strcmp(its, own) != 0)
			return true;
	}
	return false;
}

/* Only what makes this very profile less exact.  `lspy doctor` lists the rest. */
static void write_lacks(const struct session *session, FILE *out)
{
	const struct sample_options *options = session->options;
	const bool matters[KERNEL_FEATURE_COUNT] = {
		[KERNEL_SCHEDSTAT] = !options->idle,
		[KERNEL_SCHED] = !options->idle,
		[KERNEL_SYSCALL] = options->idle,
		[KERNEL_NSPID] = options->idle && !kernel_has(KERNEL_NSPID) &&
				 has_foreign_ids(&session->tree),
		[KERNEL_LAST_PID] = options->subprocesses,
	};

	for (enum kernel_feature feature = 0; feature < KERNEL_FEATURE_COUNT; feature++) {
		if (!matters[feature] || kernel_has(feature))
			continue;

		AUTO(free) char *lack = kernel_describe_lack(feature);
		fprintf(out, "%s\n", lack);
	}
}

static void write_unsampled(const struct session *session, int64_t ns, const char *whose,
			    const char *marker, FILE *out)
{
	double total = (double)profile_info(session->recorder.profile)->total;

	if ((double)ns > NOTABLE_SHARE * total)
		fprintf(out,
			"%.2f s of %s time fell to %s that no sample caught, shown as %s; a "
			"higher "
			"-r finds more\n",
			seconds(ns), session->options->idle ? "wall" : "CPU", whose, marker);
}

static void write_doubts(const struct session *session, FILE *out)
{
	double total = (double)MAX(profile_info(session->recorder.profile)->total, 1);
	double share = (double)ticks_of(session)->doubted_ns / total;

	if (share > NOTABLE_SHARE)
		fprintf(out,
			"the machine was too busy for lspy to choose its moments: up to %.0f%% of "
			"the time may be shown in system calls that did not use it\n",
			ceil(100 * MIN(share, 1)));
}

static char *describe(const struct session *session)
{
	const struct profile_times *times = &session->times;
	double watched = seconds(MAX(times->elapsed_ns - ticks_of(session)->gap_ns, 1));
	char *text;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	fprintf(out, "%" PRId64 " samples of %s time in %.1f s, at %.0f Hz of the %g asked for\n",
		recorder_sample_count(&session->recorder), session->options->idle ? "wall" : "CPU",
		seconds(times->elapsed_ns), (double)ticks_of(session)->ticks / watched,
		session->options->rate);
	write_stacks(session, out);
	fprintf(out, "; target held %.2f%% of the time\n",
		100 * seconds(ticks_of(session)->held_ns) / watched);
	if (ticks_of(session)->gap_ns)
		fprintf(out,
			"lspy itself was suspended for %.1f s, which the profile leaves "
			"out\n",
			seconds(ticks_of(session)->gap_ns));
	if (ticks_of(session)->starved_ns)
		fprintf(out,
			"for %.1f s lspy stopped no thread, and running ones show no native "
			"frames\n",
			seconds(ticks_of(session)->starved_ns));
	/* These compare times with the profile's total, which must then be a time. */
	if (profile_is_time(session->recorder.profile)) {
		write_unsampled(session, session->sampler.unsampled_threads_ns, "threads",
				MARKER_UNSAMPLED_THREADS, out);
		write_unsampled(session, session->sampler.unsampled_processes_ns, "processes",
				MARKER_UNSAMPLED_PROCESSES, out);
		write_doubts(session, out);
	}
	task_totals_write(&session->sampler.tasks.totals, out);
	write_lacks(session, out);
	if (session->sampler.hook && session->sampler.hook->describe)
		session->sampler.hook->describe(session->sampler.hook, out);
	gauge_panel_write(&session->sampler.gauges, &session->tree, false, out);
	fclose(out);
	return text;
}

char *session_describe_gauges(const struct session *session)
{
	char *text;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	gauge_panel_write(&session->sampler.gauges, &session->tree, true, out);
	fclose(out);
	return text;
}

void totals_comment(const struct session *session, struct profile *profile)
{
	AUTO(free) char *text = describe(session);

	for (char *rest = text, *line; *(line = strsep(&rest, "\n"));)
		profile_add_comment(profile, line);
	for (size_t i = 0; i < session->catalog.notices.texts.count; i++)
		profile_add_comment(profile, session->catalog.notices.texts.items[i]);
}

/* For the benchmark and the tests. */
static void say_walks(const struct capture_counts *counts)
{
	say("walks: %" PRId64 " of a copy, %" PRId64 " held, %" PRId64
	    " of those after a miss; %" PRId64 " needed more than a copy",
	    counts->copied, counts->held, counts->missed, counts->unforeseen);
}

static bool has_exited(const struct session *session)
{
	return !session->tree.processes.count ||
	       (session->options->command && !session->signals.child);
}

static void explain_little_cpu_time(const struct session *session)
{
	const struct profile_times *times = &session->times;
	const struct profile_info *info = profile_info(session->recorder.profile);
	bool is_little =
		profile_is_time(session->recorder.profile) && info->total < times->elapsed_ns / 4;

	if (session->options->idle || !is_little || ticks_of(session)->gap_ns)
		return;
	if (ticks_of(session)->runnable_ticks > ticks_of(session)->ticks / 2)
		say("the target mostly waited for a CPU, which CPU time leaves out");
	else if (recorder_sample_count(&session->recorder) < ticks_of(session)->ticks / 4)
		say("the target mostly slept, and CPU time leaves that out; " IDLE_HINT);
}

/* Below a script frame, a view shows such code under the name of what has called it. */
static bool lacks_name(const struct profile *profile, const struct profile_sample *sample)
{
	const struct profile_function *function = NULL;

	for (size_t i = sample->depth; i--;) {
		function = profile_function_at(profile, sample->locations[i]);
		if (profile_is_script(function->kind))
			return false;
	}
	return function && function->kind == PROFILE_NATIVE && strstr(function->name, "+0x");
}

static void explain_nameless_code(const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	int64_t nameless = 0;

	while (profile_next(profile, &cursor))
		if (lacks_name(profile, &cursor.sample))
			nameless += cursor.sample.amount;

	double percent = view_percent(nameless, profile_info(profile)->total);
	if (percent >= NAMELESS_PERCENT_NOTABLE)
		say("%.0f%% of the profile is outside any script, in native code without a name; "
		    "to get names, install its debug package or set DEBUGINFOD_URLS",
		    percent);
}

enum {
	LEAF_FRAMES = 4, /* The C library may have helpers below its call. */
};

static bool waits_for_events(const char *function)
{
	static const char *const calls[] = {
		"epoll_wait", "epoll_pwait", "epoll_pwait2", "poll",
		"select",     "pselect",     "IO.select",    "io_uring_enter",
	};

	function += strspn(function, "_");
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (!strcmp(function, calls[i]))
			return true;
	return false;
}

static bool is_in_event_loop(const struct profile *profile, const struct profile_sample *sample)
{
	const char *leaf = profile_sample_get(sample, LABEL_NATIVE_LEAF);

	for (size_t i = 0; i < MIN(sample->depth, LEAF_FRAMES); i++)
		if (waits_for_events(profile_function_at(profile, sample->locations[i])->name))
			return true;
	return leaf && waits_for_events(leaf);
}

static bool has_runtime(const struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->binaries.all.count; i++)
		if (catalog->binaries.all.items[i]->runtimes.count)
			return true;
	return false;
}

/* True if a target has a VM, and most of the time is a wait for events.
 * Only main threads count, since an event loop's helpers mostly wait in other ways. */
static bool tasks_would_say_more(const struct profile *profile, const struct catalog *catalog)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;
	int64_t waiting = 0, all = 0;

	while (profile_next(profile, &cursor)) {
		const char *pid = profile_sample_get(sample, LABEL_PID);

		if (!pid || !profile_sample_has(sample, LABEL_TID, pid))
			continue;
		all += sample->amount;
		if (is_in_event_loop(profile, sample))
			waiting += sample->amount;
	}
	return has_runtime(catalog) && waiting > all / 2;
}

void session_say_totals(const struct session *session)
{
	AUTO(free) char *text = describe(session);

	for (char *rest = text, *line; *(line = strsep(&rest, "\n"));)
		say("%s", line);
	explain_little_cpu_time(session);
	explain_nameless_code(session->recorder.profile);
	if (!session->options->subprocesses && has_exited(session) &&
	    tree_root_left_daemon(&session->tree))
		say("%s has exited, but a fork of it runs on as a daemon; add -s to follow it",
		    session->program);
	if (session->options->idle && !session->options->tasks &&
	    !profile_info(session->recorder.profile)->has_requests &&
	    tasks_would_say_more(session->recorder.profile, &session->catalog))
		say("the target mostly waits in its event loop; --tasks shows what its coroutines "
		    "or fibers wait for");
	if (getenv("LSPY_COUNT_WALKS"))
		say_walks(&session->sampler.capturer.counts);
}

bool session_explain_empty(const struct session *session, struct err *err)
{
	enum {
		ENOUGH_TICKS = 5
	};

	if (has_exited(session) && ticks_of(session)->ticks < ENOUGH_TICKS) {
		err_set_kind(err, ERR_NO_SAMPLES, "no samples: %s exited before one could be taken",
			     session->program);
		err_hint(err, "give it more work, or raise the rate with -r");
	} else if (session->options->idle || ticks_of(session)->ticks < ENOUGH_TICKS) {
		err_set_kind(err, ERR_NO_SAMPLES, "no samples of %s in %.2f s", session->program,
			     seconds(session->times.elapsed_ns));
		err_hint(err, "sample for longer; `lspy doctor -p %d` checks for other causes",
			 session->first_pid);
	} else {
		err_set_kind(err, ERR_NO_SAMPLES,
			     "no samples: %s was never seen on a CPU in %.1f s", session->program,
			     seconds(session->times.elapsed_ns));
		err_hint(err, IDLE_HINT);
	}
	if (!session->options->subprocesses)
		err_hint(err, "if its children do the work, add -s");
	return false;
}
