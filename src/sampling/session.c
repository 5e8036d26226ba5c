#include "src/sampling/session.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/text.h"
#include "remote/process/kernel.h"
#include "remote/process/sentinel.h"
#include "src/child/crash.h"
#include "src/child/spawn.h"
#include "src/cli/say.h"
#include "src/sampling/selection.h"
#include "src/sampling/session_private.h"
#include "src/symbols/debuginfod.h"
#include "src/symbols/source_lines.h"

#define SEARCH_STEP_MS 10

/* The user hears of a lowered rate only once it has cost this share of the ticks. */
#define NOTABLE_LOSS 0.1

/* A recording without a duration is taken to last at least this long. */
#define USUAL_DURATION_NS (10 * NS_PER_SECOND)

/* lspy runs one.  It is static, since the crash handler uses its signals until lspy exits. */
static struct session the_session;

static void note_lack(struct notices *notices, enum kernel_feature feature)
{
	AUTO(free) char *lack = kernel_describe_lack(feature);

	notices_add(notices, "%s; `lspy doctor` says more", lack);
}

static void choose_method(const struct tree *tree, struct sample_options *options)
{
	struct notices *notices = &tree->catalog->notices;

	for (enum kernel_feature feature = 0; feature <= KERNEL_VM_READV; feature++)
		if (!kernel_has(feature) &&
		    (feature == KERNEL_VM_READV || !options->capture.nonblocking))
			note_lack(notices, feature);
	options->capture.nonblocking |= !kernel_allows_stops();
	if (options->capture.nonblocking)
		notices_add(notices, "--nonblocking: running threads show no native frames, and "
				     "their script frames may be inexact");
	for (size_t i = 0; i < options->debug_dirs.count; i++)
		*VEC_PUSH(tree->catalog->debug_dirs) = options->debug_dirs.items[i];
	task_raise_file_limit();
}

bool session_attach(struct tree *tree, struct sample_options *options, struct err *err)
{
	choose_method(tree, options);
	memory_guard_volunteer();
	return selection_take(tree, options, !options->capture.nonblocking, err);
}

static bool launch(struct session *session, struct sample_options *options, struct err *err)
{
	struct signals *signals = &session->signals;

	/* Orphans then become our children: they can be found, and Yama lets us trace them. */
	if (options->subprocesses)
		prctl(PR_SET_CHILD_SUBREAPER, 1L);

	pid_t child = spawn(options->command, &signals->inherited_mask, options->keep_root,
			    &session->failure, err);
	if (child < 0)
		return false;
	session->failure = 0;
	session->first_pid = signals->child = child;
	snprintf(session->program, sizeof session->program, "%s", path_base(options->command[0]));
	sentinel_start(SENTINEL_IN_GROUP);
	crash_guard(signals);

	if (!tree_init(&session->tree, &session->catalog, err))
		return false;
	choose_method(&session->tree, options);

	bool is_attached = tree_attach(&session->tree, child, !options->capture.nonblocking, err);
	/* The command runs on, but a script must learn that it will never get a profile here. */
	if (!is_attached && err->kind == ERR_DENIED)
		session->failure = EXIT_WRAPPER_FAILED;
	if (!is_attached && err->kind != ERR_NO_PROCESS)
		return false;
	if (options->subprocesses)
		tree_follow(&session->tree, getpid());
	return true;
}

static bool await_match(struct session *session, struct err *err)
{
	const struct sample_options *options = session->options;
	int64_t end = options->duration_ns ? clock_now() + options->duration_ns : INT64_MAX;
	struct pollfd signals = { session->signals.fd, POLLIN, 0 };

	if (!options->names.all.count)
		return false;
	say("waiting for a process that matches --name '%s'", options->names.all.items[0].text);
	while (clock_now() < end && !(signals_handle(&session->signals) & SIGNALS_END)) {
		session_say_notices(session);
		poll(&signals, 1, SEARCH_STEP_MS);
		tree_discover(&session->tree);
		if (selection_check(&session->tree, err))
			return true;
	}
	return false;
}

static bool attach(struct session *session, struct sample_options *options, struct err *err)
{
	sentinel_start(SENTINEL_APART);
	if (!tree_init(&session->tree, &session->catalog, err))
		return false;
	choose_method(&session->tree, options);
	memory_guard_volunteer();
	if (!selection_start(&session->tree, options, !options->capture.nonblocking, err))
		return false;
	if (!selection_check(&session->tree, err) && !await_match(session, err))
		return false;
	session->first_pid = session->tree.processes.items[0]->target.pid;
	memcpy(session->program, session->tree.processes.items[0]->name, sizeof session->program);
	return true;
}

static void start_times(struct session *session)
{
	session->times = (struct profile_times){ .started = clock_now(),
						 .started_unix_ns = clock_read(CLOCK_REALTIME) };
}

static void add_consumers(struct session *session, const struct session_config *config)
{
	struct sampler *sampler = &session->sampler;

	sampler->hook = config->hook;
	if (config->keeps_timeline) {
		timeline_sink_init(&session->timeline, &session->times, &session->catalog.notices);
		recorder_add_sink(&session->recorder, &session->timeline.sink);
		sampler->gauges.keeps_readings = true;
	}
	if (config->counts_allocations) {
		allocations_init(&session->allocations, &sampler->policy.ledger,
				 &session->recorder);
		sampler->hook = &session->allocations.hook;
	}
	if (session->options->capture.requests.follows) {
		follower_init(&session->follower, &session->recorder, &session->tree,
			      &sampler->policy.ledger, &sampler->capturer);
		sampler->hook = sampler->tasks.hook = &session->follower.hook;
	}
}

bool session_start(struct session **started, const struct session_config *config, struct err *err)
{
	struct sample_options *options = config->options;
	struct session *session = &the_session;

	*started = session;
	*session = (struct session){ .options = options, .tree.loadavg = -1 };
	if (options->no_debuginfod)
		debuginfod_stop();
	/* Before the command can use up the processes that the probe needs. */
	kernel_probe();
	signals_init(&session->signals, options->command);
	session->signals.command_decides = config->outlives_signals;
	catalog_init(&session->catalog);
	recorder_init(&session->recorder, &session->catalog,
		      options->idle ? PROFILE_WALL : PROFILE_CPU,
		      (int64_t)(NS_PER_SECOND / options->rate));
	session->recorder.chosen = options->capture.requests.chosen;

	bool is_started =
		options->command ? launch(session, options, err) : attach(session, options, err);
	sampler_init(&session->sampler, options, &session->tree, &session->recorder);
	add_consumers(session, config);
	start_times(session);
	session->end_at =
		options->duration_ns ? session->times.started + options->duration_ns : INT64_MAX;
	return is_started;
}

/* A slow start must not be called a lowered rate in a profile that ends with nearly all its ticks.
 * So until the profile is whole, the loss is held against the time that it will take. */
static bool has_lost_ticks(const struct session *session, bool is_whole)
{
	const struct policy_totals *totals = &session->sampler.policy.totals;
	int64_t watched_ns = session->times.elapsed_ns - totals->gap_ns;
	int64_t lost_ns = watched_ns - totals->ticks * session->recorder.period_ns;
	int64_t duration_ns = session->options->duration_ns;
	int64_t planned_ns = duration_ns ? duration_ns : USUAL_DURATION_NS;

	return (double)lost_ns >
	       NOTABLE_LOSS * (double)(is_whole ? watched_ns : MAX(watched_ns, planned_ns));
}

static void explain_pace(struct session *session, bool is_whole)
{
	const struct policy_totals *totals = &session->sampler.policy.totals;
	struct notices *notices = &session->catalog.notices;
	bool is_lowered = has_lost_ticks(session, is_whole);

	if (is_lowered && totals->was_over_budget)
		notices_add(notices,
			    "lowering the rate to keep the overhead under %g%% (--max-overhead)",
			    session->options->max_overhead * 100);
	if (is_lowered && totals->was_near_quota)
		notices_add(notices,
			    "lowering the rate, since a stop near lspy's own CPU limit could "
			    "freeze the target; raise or remove that limit");
	if (totals->starved_ns)
		notices_add(notices,
			    "lspy is being kept from its CPU, and stops no thread while that "
			    "lasts; give it a CPU request or a higher priority");
}

struct slice {
	struct session *session;
	int64_t until;
	struct pollfd watched[2]; /* signals, input */
};

static void sample_slice(struct tracer *tracer, void *context)
{
	struct slice *slice = context;
	struct session *session = slice->session;

	while (!tracer->spent && tree_is_alive(&session->tree)) {
		int64_t wake = MIN(sampler_next_tick(&session->sampler), slice->until);
		struct timespec sleep = clock_timespec(MAX(wake - clock_now(), 0));

		if (ppoll(slice->watched, ARRAY_SIZE(slice->watched), &sleep, &tracer->asleep) ||
		    clock_now() >= slice->until)
			break;
		sampler_tick(&session->sampler, tracer);
	}
}

static bool targets_remain(struct session *session)
{
	const struct sample_options *options = session->options;

	if (options->command && !options->subprocesses && !session->signals.child)
		return false;
	/* The last process may have left a daemon behind. */
	if (!session->tree.processes.count)
		tree_discover(&session->tree);
	return tree_is_alive(&session->tree);
}

static bool take_request(struct session *session, unsigned request)
{
	bool asked = session->requests & request;

	session->requests &= ~request;
	return asked;
}

static bool has_memory(struct session *session)
{
	struct err err;

	if (memory_guard_allows(&session->memory_guard))
		return true;
	memory_guard_explain(&session->memory_guard, &err);
	notices_add(&session->catalog.notices, "sampling ends here: %s; %s", err.cause, err.hint);
	return false;
}

enum session_event session_run(struct session *session, int64_t until, int input_fd)
{
	struct slice slice = {
		session,
		MIN(until, session->end_at),
		{ { session->signals.fd, POLLIN, 0 }, { input_fd, POLLIN, 0 } },
	};

	while (!session->over) {
		if (slice.watched[0].revents && !crash_cause())
			sampler_read_clock(&session->sampler, session->signals.child);
		session->requests |= signals_handle(&session->signals);
		session->times.elapsed_ns =
			MIN(clock_now(), session->end_at) - session->times.started;
		if (crash_cause()) {
			notices_add(&session->catalog.notices,
				    "sampling crashed (%s), so the profile ends there; the command "
				    "runs on",
				    crash_cause());
			break;
		}
		if (take_request(session, SIGNALS_SAVE))
			return SESSION_SAVE;
		if (take_request(session, SIGNALS_END) || clock_now() >= session->end_at ||
		    !targets_remain(session) || !has_memory(session))
			break;
		if (take_request(session, SIGNALS_REDRAW))
			return SESSION_REDRAW;
		if (slice.watched[1].revents)
			return SESSION_INPUT;
		if (clock_now() >= until)
			return SESSION_TIME;
		tracer_run(sample_slice, &slice);
		explain_pace(session, false);
	}
	if (!session->over)
		explain_pace(session, true);
	if (!session->over && !crash_cause())
		sampler_stop(&session->sampler);
	session->over = true;
	return SESSION_OVER;
}

void session_say_notices(struct session *session)
{
	say_notices(&session->catalog.notices);
}

struct session_stats session_stats(struct session *session)
{
	const struct notices *notices = &session->catalog.notices;
	size_t count = notices->texts.count;

	/* A sleeper's samples are otherwise counted only when it wakes. */
	if (session->options->idle)
		sampler_flush(&session->sampler);
	return (struct session_stats){
		.program = session->program,
		.first_pid = session->first_pid,
		.command_pid = session->signals.child,
		.is_over = session->over,
		.started = session->times.started,
		.elapsed_ns = session->times.elapsed_ns,
		.samples = recorder_sample_count(&session->recorder),
		.last_notice = count ? notices->texts.items[count - 1] : NULL,
	};
}

const struct tree *session_tree(const struct session *session)
{
	return &session->tree;
}

const struct ledger *session_ledger(const struct session *session)
{
	return &session->sampler.policy.ledger;
}

struct profile *session_profile(struct session *session)
{
	struct profile *profile = session->recorder.profile;

	if (session->over)
		debuginfod_await(&session->catalog);
	source_lines_add(&session->catalog, profile);
	/* That may have taken a while, which must belong to one period or the next. */
	if (!session->over)
		session->times.elapsed_ns = clock_now() - session->times.started;
	sampler_end_profile(&session->sampler);
	if (session->follower.tracker.recorder)
		tracker_flush(&session->follower.tracker);
	if (!crash_cause())
		gauge_panel_refresh(&session->sampler.gauges, &session->tree);
	if (session->over)
		recorder_check_chosen(&session->recorder);
	recorder_update_names(&session->recorder);
	profile_set_time(profile, session->times.started_unix_ns, session->times.elapsed_ns);
	profile_clear_comments(profile);
	totals_comment(session, profile);
	return profile;
}

struct profile *session_take_profile(struct session *session)
{
	if (!session->over)
		explain_pace(session, true);
	session_profile(session);
	start_times(session);
	sampler_begin_profile(&session->sampler);
	session->follower.tracker.ended = 0;

	/* Otherwise a long run would never see a new function again. */
	if (functions_overflowed(session->catalog.functions)) {
		catalog_forget_functions(&session->catalog);
		for (size_t i = 0; i < session->tree.processes.count; i++)
			target_restart(&session->tree.processes.items[i]->target);
	}
	return recorder_take(&session->recorder);
}

int session_finish(struct session *session, int status)
{
	if (!session)
		return status;
	/* A crash may have left any of this half changed. */
	if (!crash_cause()) {
		allocations_deinit(&session->allocations);
		sampler_deinit(&session->sampler);
		tree_deinit(&session->tree);
		tracker_deinit(&session->follower.tracker);
		recorder_deinit(&session->recorder);
		catalog_deinit(&session->catalog);
	}
	crash_note_saved();
	tracer_end();
	signals_await_child(&session->signals);
	signals_deinit(&session->signals);

	if (!session->options->command)
		return status;
	return session->failure ? session->failure : session->signals.child_status;
}
