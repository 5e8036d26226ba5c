#include "tests/sim/profiler.h"

#include <sys/param.h>

#include "remote/observe/observer.h"

#define USUAL_HOLD_NS (50 * NS_PER_US)
#define WAKE_UP_NS (30 * NS_PER_US)
#define REST_OF_SLICE_NS (1500 * NS_PER_US)
#define TICK_WORK_NS (30 * NS_PER_US)
#define POLL_WORK_NS (2 * NS_PER_US)
#define UNSPENT_MAX_NS (40 * NS_PER_US) /* Running the machine after each poll would be slow. */
#define NAMING_WORK_NS (100 * NS_PER_US)
#define PATIENCE_NS (100 * NS_PER_MS)
#define LONG_HOLD_NS (20 * NS_PER_MS)
#define STARVED_WAIT_NS (200 * NS_PER_MS)
#define STARVING_LASTS_NS (600 * NS_PER_SECOND)
#define SUSPENSION_NS (4 * NS_PER_SECOND)
#define QUOTA_PERIOD_NS (100 * NS_PER_MS)
#define GVISOR_STEP_NS (10 * NS_PER_MS)
#define PROFILE_LASTS_NS (10 * NS_PER_SECOND)

enum {
	USUAL_RATE = 99,
	SPARE_CPU = 2,
};

struct watched {
	struct thread_policy policy;
	struct on_cpu on_cpu;
	struct process_policy own_process;
	int64_t held_ns, stops;
	uint64_t sleep_captured; /* the thread's switches then, plus one */
	uint64_t times_seen_runnable;
};

struct profiler {
	const struct scenario *scenario;
	struct machine *machine;
	struct findings *findings;
	struct policy policy;
	struct process_policy process;
	struct watched *watched;
	struct cpu_state *cpu;
	struct observation self;
	int64_t worked_ns, unspent_ns, period, used_in_period_ns;
};

static void emit(struct ledger *ledger, const struct charge *charge)
{
	struct findings *findings = CONTAINER_OF(ledger, struct profiler, policy.ledger)->findings;

	findings->ns[charge->sample.stack][charge->sample.labels] += (double)charge->ns;
	findings->charged_ns += charge->ns;
}

static void pass_time(struct profiler *profiler, int64_t ns)
{
	machine_run(profiler->machine, profiler->machine->now + ns, NULL);
}

static void wait_for_cpu(struct profiler *profiler, int64_t ns)
{
	pass_time(profiler, ns);
	profiler->self.queued_ns += ns;
}

/* lspy has just been woken. */
static void get_cpu(struct profiler *profiler)
{
	struct machine *machine = profiler->machine;
	bool is_starved = machine->now / STARVING_LASTS_NS % 2;

	profiler->self.switches++;
	if (is_starved && machine_chance(machine, profiler->scenario->starving))
		wait_for_cpu(profiler, machine_vary(machine, STARVED_WAIT_NS));
}

static void work(struct profiler *profiler, int64_t ns)
{
	int64_t quota_ns = (int64_t)(profiler->scenario->cpu_quota * QUOTA_PERIOD_NS);
	int64_t period = profiler->machine->now / QUOTA_PERIOD_NS;

	ns += profiler->unspent_ns;
	profiler->unspent_ns = 0;
	profiler->used_in_period_ns =
		ns + (period == profiler->period ? profiler->used_in_period_ns : 0);
	profiler->period = period;
	profiler->worked_ns += ns;
	if (quota_ns && profiler->used_in_period_ns > quota_ns)
		wait_for_cpu(profiler, (period + 1) * QUOTA_PERIOD_NS - profiler->machine->now);
	pass_time(profiler, ns);
}

static void take_cpu(struct profiler *profiler)
{
	/* The scheduler does not always go back to the thread that lspy has pushed off. */
	machine_preempt(profiler->machine, profiler->cpu, machine_chance(profiler->machine, 0.5));
	machine_freeze(profiler->machine, profiler->cpu, true);
}

static void sleep_until_tick(struct profiler *profiler)
{
	const struct scenario *scenario = profiler->scenario;
	struct machine *machine = profiler->machine;

	machine_freeze(machine, profiler->cpu, false);
	machine_run(machine,
		    profiler->policy.pace.next_tick +
			    machine_vary(machine, scenario->wake_up_ns ?: WAKE_UP_NS),
		    NULL);
	if (machine_chance(machine, scenario->suspending))
		pass_time(profiler, machine_vary(machine, SUSPENSION_NS));
	get_cpu(profiler);

	int64_t woke_at = machine->now;
	if (profiler->cpu->current && machine_chance(machine, scenario->lateness)) {
		profiler->cpu->slice_ends_at =
			machine->now + machine_vary(machine, REST_OF_SLICE_NS);
		machine_run(machine, INT64_MAX, profiler->cpu);
	}
	profiler->self.queued_ns += machine->now - woke_at;
	profiler->self.now_ns = machine->now;
	take_cpu(profiler);
}

static int64_t shown_run_ns(const struct profiler *profiler, const struct sim_thread *thread)
{
	int64_t ns = machine_shown_run_ns(profiler->machine, thread);

	return profiler->scenario->is_gvisor ? ns - ns % GVISOR_STEP_NS : ns;
}

static void observe(struct profiler *profiler, const struct sim_thread *thread,
		    struct watched *watched, struct observation *seen)
{
	*seen = (struct observation){ profiler->self.now_ns, shown_run_ns(profiler, thread),
				      thread->queued_ns, .switches = thread->switches };
	/* A woken thread shows only once it has run. */
	bool looks_asleep =
		thread->condition == SLEEPS ||
		(watched->policy.is_known && watched->policy.last.state == THREAD_ASLEEP &&
		 watched->policy.last.switches == seen->switches);
	bool ran_until_lspy_came =
		thread->cpu == profiler->cpu && thread->left_cpu_at == seen->now_ns;
	bool has_no_rival =
		!looks_asleep && on_cpu_has_no_rival(&watched->on_cpu, seen, &watched->policy.last);

	seen->state = thread->condition == RUNS || ran_until_lspy_came || has_no_rival
			      ? THREAD_ON_CPU
			      : THREAD_QUEUED;
	if (profiler->scenario->misreads_cpu)
		seen->state = THREAD_QUEUED;
	if (profiler->scenario->is_gvisor) {
		looks_asleep = thread->condition == SLEEPS;
		watched->times_seen_runnable += !looks_asleep;
		seen->switches = 2 * watched->times_seen_runnable - !looks_asleep;
		seen->queued_ns = 0;
		seen->state = THREAD_RUNNABLE;
	}
	seen->shares_cpu =
		!looks_asleep && thread->cpu == profiler->cpu && !profiler->scenario->is_gvisor;
	if (looks_asleep)
		seen->state = THREAD_ASLEEP;
	if (thread->condition == IS_UNBORN)
		seen->state = THREAD_GONE;
}

/* A thread must get a CPU to stop.  False if that takes too long. */
static bool await_stop(struct profiler *profiler, struct sim_thread *thread,
		       struct outcome *outcome)
{
	struct machine *machine = profiler->machine;
	int64_t start = machine->now;

	machine_freeze(machine, profiler->cpu, false);
	machine->awaited = thread;
	pass_time(profiler, PATIENCE_NS);
	machine->awaited = NULL;
	outcome->waited_ns = machine->now - start;
	outcome->switches_at_stop = thread->cpu == profiler->cpu ? 0 : thread->switches;
	if (profiler->scenario->is_gvisor)
		outcome->switches_at_stop = 0;
	return thread->condition == RUNS;
}

static enum place stop(struct profiler *profiler, struct sim_thread *thread,
		       struct outcome *outcome)
{
	struct machine *machine = profiler->machine;
	enum place place = machine_place_of(machine, thread);
	bool is_slow = thread->condition != RUNS;

	outcome->has_stack = !is_slow || await_stop(profiler, thread, outcome);
	if (outcome->has_stack) {
		int64_t start = machine->now;

		machine_freeze(machine, thread->cpu, true);
		get_cpu(profiler);
		work(profiler, thread->crew->hold_ns ?: USUAL_HOLD_NS);
		machine_freeze(machine, thread->cpu, false);
		thread->switches++;
		outcome->held_ns = machine->now - start;
		profiler->findings->stops++;
	}
	if (is_slow)
		take_cpu(profiler);
	return place;
}

static void capture(struct profiler *profiler, struct sim_thread *thread, struct watched *watched,
		    enum action action)
{
	struct findings *findings = profiler->findings;
	struct outcome outcome = { .is_asleep = thread->condition == SLEEPS,
				   .run_ns = watched->policy.last.run_ns,
				   .switches = watched->policy.last.switches };
	enum place place = machine_place_of(profiler->machine, thread);

	if (thread->condition == IS_UNBORN)
		return;
	if (watched->policy.last.state == THREAD_ASLEEP) {
		findings->needless_captures += !profiler->scenario->is_wall ||
					       watched->sleep_captured == thread->switches + 1;
		watched->sleep_captured = thread->switches + 1;
	}
	outcome.has_stack = profiler->scenario->is_wall || !outcome.is_asleep;
	if (!outcome.is_asleep && action == ACTION_STOP)
		place = stop(profiler, thread, &outcome);
	if (!outcome.is_asleep && action == ACTION_STOP) {
		outcome.is_in_wait = place == PLACE_WAIT;
		outcome.is_in_call = place == PLACE_WAIT || place == PLACE_CALL;
	}
	work(profiler, NAMING_WORK_NS);
	outcome.now_ns = profiler->machine->now;
	watched->held_ns += outcome.held_ns;
	watched->stops += outcome.held_ns > 0;
	findings->most_held_ns = MAX(findings->most_held_ns, watched->held_ns);
	findings->long_holds += outcome.held_ns > LONG_HOLD_NS;
	if (!policy_note(&profiler->policy, &watched->policy, &outcome))
		return;
	findings->samples++;
	policy_add_sample(&profiler->policy, &watched->policy,
			  &(struct sample){ .stack = place,
					    .labels = outcome.is_asleep ? SLEEPS : RUNS,
					    .queued_labels = IS_QUEUED,
					    .is_asleep = outcome.is_asleep });
}

static struct process_policy *process_of(struct profiler *profiler, int index)
{
	bool has_own = profiler->machine->threads[index].crew->are_processes;

	return has_own ? &profiler->watched[index].own_process : &profiler->process;
}

static void poll_thread(struct profiler *profiler, int index)
{
	struct sim_thread *thread = &profiler->machine->threads[index];
	struct watched *watched = &profiler->watched[index];
	struct observation seen;

	observe(profiler, thread, watched, &seen);

	enum action action = policy_choose(&profiler->policy, process_of(profiler, index),
					   &watched->policy, &seen);

	profiler->findings->polls++;
	profiler->unspent_ns += profiler->scenario->poll_ns ?: POLL_WORK_NS;
	if (action == ACTION_SKIP && profiler->unspent_ns >= UNSPENT_MAX_NS)
		work(profiler, 0);
	thread->is_listed = seen.state != THREAD_GONE;
	if (action != ACTION_SKIP)
		capture(profiler, thread, watched, action);
	if (thread->is_listed)
		return;
	thread_policy_deinit(&watched->policy);
	*watched = (struct watched){ 0 };
}

static bool is_visible(const struct sim_thread *thread)
{
	return !thread->crew->is_rival && (thread->is_listed || thread->condition != IS_UNBORN);
}

/* Returns the sum of all the processes' clocks. */
static int64_t read_clocks(struct profiler *profiler)
{
	const struct machine *machine = profiler->machine;
	struct policy *policy = &profiler->policy;
	int64_t shared_ns = machine->ended_run_ns, own_ns = 0;

	for (int i = 0; i < machine->thread_count; i++) {
		const struct sim_thread *thread = &machine->threads[i];
		int64_t ns = is_visible(thread) ? shown_run_ns(profiler, thread) : 0;

		*(thread->crew->are_processes ? &own_ns : &shared_ns) += ns;
		if (thread->crew->are_processes)
			policy_book_clock(policy, process_of(profiler, i), ns,
					  policy->tick.follows_gap);
	}
	policy_book_clock(policy, &profiler->process, shared_ns, policy->tick.follows_gap);
	return shared_ns + own_ns;
}

static void move(struct profiler *profiler)
{
	struct cpu_state *first = profiler->machine->cpus;

	machine_freeze(profiler->machine, profiler->cpu, false);
	profiler->cpu = profiler->cpu == first ? first + 1 : first;
}

static void tick(struct profiler *profiler)
{
	const struct machine *machine = profiler->machine;
	struct policy *policy = &profiler->policy;
	int64_t listed = 0, booked_ns = profiler->process.booked_ns;

	sleep_until_tick(profiler);
	policy_begin_tick(policy, &profiler->self);
	for (int i = 0; i < machine->thread_count; i++) {
		if (is_visible(&machine->threads[i]) &&
		    policy_polls(policy, &profiler->watched[i].policy))
			poll_thread(profiler, i);
		listed += machine->threads[i].is_listed;
	}
	if (policy->tick.follows_gap || policy_wants_clock(policy, &profiler->process))
		read_clocks(profiler);
	if (profiler->scenario->is_wall)
		profiler->findings->expected_ns += listed * policy->ledger.interval_ns;
	else if (policy->tick.follows_gap)
		profiler->findings->expected_ns -= profiler->process.booked_ns - booked_ns;

	work(profiler, TICK_WORK_NS);
	policy_end_tick(policy, machine->now, profiler->worked_ns, 0);
	profiler->findings->worked_ns += profiler->worked_ns;
	profiler->worked_ns = 0;
	if (policy->tick.should_move && profiler->scenario->may_move)
		move(profiler);
}

static void end_profile(struct profiler *profiler)
{
	struct policy *policy = &profiler->policy;
	int64_t *unsampled_ns = &profiler->findings->unsampled_ns;

	for (int i = 0; i < profiler->machine->thread_count; i++) {
		struct watched *watched = &profiler->watched[i];

		policy_settle_thread(policy, process_of(profiler, i), &watched->policy, false);
		*unsampled_ns += policy_settle_process(policy, &watched->own_process, false);
		watched->sleep_captured = 0;
	}
	*unsampled_ns += policy_settle_process(policy, &profiler->process, false);
	*unsampled_ns += policy_settle(policy);
	policy->ledger.profile++;
}

static void stop_clocks(struct profiler *profiler)
{
	for (int i = 0; i < profiler->machine->thread_count; i++) {
		const struct sim_thread *thread = &profiler->machine->threads[i];
		struct observation seen;

		observe(profiler, thread, &profiler->watched[i], &seen);

		if (is_visible(thread) && seen.state != THREAD_GONE)
			policy_book_times(&profiler->policy, process_of(profiler, i),
					  &profiler->watched[i].policy, &seen);
	}
	profiler->findings->expected_ns += read_clocks(profiler);
}

static void finish(struct profiler *profiler)
{
	struct findings *findings = profiler->findings;

	if (!profiler->scenario->is_wall)
		stop_clocks(profiler);
	end_profile(profiler);
	findings->totals = profiler->policy.totals;
	findings->fewest_stops = findings->stops;
	findings->unsampled_ns += profiler->policy.unsampled.ns + profiler->process.unsampled.ns;
	for (int i = 0; i < profiler->machine->thread_count; i++) {
		machine_account(profiler->machine, &profiler->machine->threads[i]);
		findings->fewest_stops = MIN(findings->fewest_stops, profiler->watched[i].stops);
		findings->unsampled_ns += profiler->watched[i].own_process.unsampled.ns;
		thread_policy_deinit(&profiler->watched[i].policy);
		unsampled_deinit(&profiler->watched[i].own_process.unsampled);
	}
	unsampled_deinit(&profiler->process.unsampled);
	policy_deinit(&profiler->policy);
	free(profiler->watched);
}

void profiler_play(const struct scenario *scenario, int64_t ticks, struct machine *machine,
		   struct findings *findings)
{
	const struct policy_config config = {
		.period_ns = NS_PER_SECOND / (scenario->rate ?: USUAL_RATE),
		.max_overhead = 0.05,
		.cpu_quota = scenario->cpu_quota,
		.is_wall = scenario->is_wall,
		.hides_short_runs = scenario->is_gvisor,
	};
	struct profiler profiler = { scenario, machine, findings,
				     .cpu = &machine->cpus[scenario->shares_cpu ? 0 : SPARE_CPU] };

	machine_init(machine, scenario->crews, 1);
	*findings = (struct findings){ .ticks = ticks };
	profiler.watched = xcalloc((size_t)machine->thread_count, sizeof *profiler.watched);
	policy_init(&profiler.policy, &config, emit, machine->now);

	int64_t start = machine->now, profile_ends_at = start + PROFILE_LASTS_NS;
	for (int64_t i = 0; i < ticks; i++) {
		tick(&profiler);
		if (machine->now < profile_ends_at)
			continue;
		end_profile(&profiler);
		profile_ends_at = machine->now + PROFILE_LASTS_NS;
	}
	findings->elapsed_ns = machine->now - start;
	finish(&profiler);
}
