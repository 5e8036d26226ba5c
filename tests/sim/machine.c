#include "tests/sim/machine.h"

#include <sys/param.h>

#include "base/hash.h"

#define USUAL_SLICE_NS (3 * NS_PER_MS)
#define KERNEL_TICK_NS (4 * NS_PER_MS)
#define NEVER INT64_MAX

static uint64_t roll(struct machine *machine)
{
	machine->dice++;
	return hash_word(hash_word(0, machine->dice), 0) >> 1;
}

bool machine_chance(struct machine *machine, double probability)
{
	return probability > 0 && (double)roll(machine) < probability * (double)INT64_MAX;
}

int64_t machine_vary(struct machine *machine, int64_t ns)
{
	return ns / 2 + (int64_t)(roll(machine) % (uint64_t)ns);
}

static const struct step *step_of(const struct sim_thread *thread)
{
	return &thread->crew->steps[thread->step];
}

static bool makes_progress(const struct sim_thread *thread)
{
	return thread->condition == RUNS && !thread->cpu->is_frozen;
}

int64_t machine_shown_run_ns(const struct machine *machine, const struct sim_thread *thread)
{
	int64_t last_tick = machine->now - machine->now % KERNEL_TICK_NS;
	int64_t updated_at = step_of(thread)->reads_own_clock ? machine->now : last_tick;

	if (!makes_progress(thread) || updated_at <= thread->since)
		return thread->shown_run_ns;
	return thread->run_ns + updated_at - thread->since;
}

void machine_account(struct machine *machine, struct sim_thread *thread)
{
	int64_t ns = machine->now - thread->since;
	double in_calls = thread->place == PLACE_WAIT ? 0 : thread->crew->call_share * (double)ns;

	thread->shown_run_ns = machine_shown_run_ns(machine, thread);
	thread->since = machine->now;
	if (makes_progress(thread)) {
		thread->run_ns += ns;
		thread->step_left_ns -= ns;
	}
	/* The time of a hold is in no condition, as it is in none of the kernel's counters. */
	if (thread->crew->is_rival || thread->condition == IS_UNBORN ||
	    (thread->condition == RUNS && !makes_progress(thread)))
		return;
	machine->ns[thread->place][thread->condition] += (double)ns - in_calls;
	machine->ns[PLACE_CALL][thread->condition] += in_calls;
}

enum place machine_place_of(struct machine *machine, const struct sim_thread *thread)
{
	bool works = thread->condition == RUNS && thread->place != PLACE_WAIT;

	return works && machine_chance(machine, thread->crew->call_share) ? PLACE_CALL
									  : thread->place;
}

static void leave_cpu(struct machine *machine, struct sim_thread *thread, enum condition condition)
{
	machine_account(machine, thread);
	thread->shown_run_ns = thread->run_ns;
	thread->condition = condition;
	thread->left_cpu_at = machine->now;
	thread->cpu->current = NULL;
	thread->cpu->switches++;
}

static void enqueue(struct machine *machine, struct sim_thread *thread, bool at_front)
{
	struct cpu_state *cpu = thread->cpu;

	thread->condition = IS_QUEUED;
	thread->wakes_at = machine->now;
	thread->next_in_queue = at_front ? cpu->first : NULL;
	if (at_front || !cpu->first)
		cpu->first = thread;
	else
		cpu->last->next_in_queue = thread;
	if (!thread->next_in_queue)
		cpu->last = thread;
}

void machine_preempt(struct machine *machine, struct cpu_state *cpu, bool keeps_turn)
{
	struct sim_thread *thread = cpu->current;

	if (!thread)
		return;

	enum place place = machine_place_of(machine, thread);
	leave_cpu(machine, thread, IS_QUEUED);
	thread->place = place;
	enqueue(machine, thread, keeps_turn);
}

static void dispatch(struct machine *machine, struct cpu_state *cpu)
{
	struct sim_thread *thread = cpu->first;

	if (cpu->current || cpu->is_frozen || !thread)
		return;
	cpu->first = thread->next_in_queue;
	cpu->current = thread;
	cpu->slice_ends_at = machine->now + (thread->crew->slice_ns ?: USUAL_SLICE_NS);
	machine_account(machine, thread);
	thread->queued_ns += machine->now - thread->wakes_at;
	thread->switches++;
	thread->condition = RUNS;
	/* One that is being stopped runs no further than where it stood. */
	if (thread != machine->awaited)
		thread->place = step_of(thread)->place;
}

void machine_freeze(struct machine *machine, struct cpu_state *cpu, bool is_frozen)
{
	if (cpu->current) {
		machine_account(machine, cpu->current);
		cpu->current->shown_run_ns = cpu->current->run_ns;
		cpu->current->place = step_of(cpu->current)->place;
	}
	cpu->is_frozen = is_frozen;
}

static void start_program(struct machine *machine, struct sim_thread *thread)
{
	machine_account(machine, thread);
	thread->step = 0;
	thread->step_left_ns = machine_vary(machine, step_of(thread)->cpu_ns);
	if (thread->condition == IS_UNBORN)
		thread->place = step_of(thread)->place;
	enqueue(machine, thread, false);
}

static void end_program(struct machine *machine, struct sim_thread *thread)
{
	const struct crew *crew = thread->crew;

	leave_cpu(machine, thread, crew->ending == EXITS ? IS_UNBORN : SLEEPS);
	thread->sleeps++;

	bool is_other_sleep = crew->other_sleep_ns && thread->sleeps % 2;
	thread->place = is_other_sleep ? PLACE_CALL : PLACE_WAIT;
	thread->wakes_at = NEVER;
	if (crew->ending == REPEATS)
		thread->wakes_at =
			machine->now + machine_vary(machine, is_other_sleep ? crew->other_sleep_ns
									    : crew->sleep_ns);
	if (crew->ending == EXITS) {
		machine->ended_run_ns += thread->run_ns;
		thread->run_ns = thread->shown_run_ns = thread->queued_ns = 0;
		thread->switches = 0;
	}
}

static void end_step(struct machine *machine, struct sim_thread *thread)
{
	const struct crew *crew = thread->crew;
	bool is_last = thread->step + 1 == STEPS_MAX || !crew->steps[thread->step + 1].cpu_ns;

	if (is_last && (crew->ending != REPEATS || crew->sleep_ns)) {
		end_program(machine, thread);
		return;
	}
	machine_account(machine, thread);
	thread->step = is_last ? 0 : thread->step + 1;
	thread->step_left_ns = machine_vary(machine, step_of(thread)->cpu_ns);
	thread->place = step_of(thread)->place;
}

static void end_slice(struct machine *machine, struct cpu_state *cpu)
{
	struct sim_thread *thread = cpu->current;

	machine_preempt(machine, cpu, false);
	if (thread->place != PLACE_WAIT && machine_chance(machine, thread->crew->yields_in_call))
		thread->place = PLACE_CALL;
}

static void give_job(struct machine *machine)
{
	const struct crew *crew = machine->served;
	/* Another order than that of the threads' ids. */
	enum {
		STRIDE = 37
	};
	uint64_t number = crew->takes_turns ? (uint64_t)machine->jobs * STRIDE : roll(machine);
	struct sim_thread *thread = &machine->servers[number % (uint64_t)crew->size];

	machine->jobs++;
	machine->next_job_at += machine_vary(machine, crew->job_every_ns);
	if (crew->burst && machine->jobs % crew->burst == 0)
		machine->next_job_at += crew->sleep_ns;
	if (thread->condition == SLEEPS || (thread->condition == IS_UNBORN && !thread->is_listed))
		start_program(machine, thread);
}

static int64_t step_ends_at(const struct cpu_state *cpu)
{
	return cpu->current->since + cpu->current->step_left_ns;
}

static int64_t next_event(const struct machine *machine, int64_t limit,
			  const struct cpu_state *watched)
{
	int64_t next = MIN(limit, machine->next_job_at);

	for (const struct cpu_state *cpu = machine->cpus;
	     cpu < machine->cpus + CPU_COUNT_OF_MACHINE; cpu++) {
		if (!cpu->current || cpu->is_frozen)
			continue;
		next = MIN(next, step_ends_at(cpu));
		if (cpu->first || cpu == watched)
			next = MIN(next, MAX(cpu->slice_ends_at, machine->now));
	}
	for (int i = 0; i < machine->timed_count; i++)
		if (machine->threads[i].condition == SLEEPS)
			next = MIN(next, machine->threads[i].wakes_at);
	return next;
}

static void play_events(struct machine *machine, const struct cpu_state *watched)
{
	for (struct cpu_state *cpu = machine->cpus; cpu < machine->cpus + CPU_COUNT_OF_MACHINE;
	     cpu++) {
		if (!cpu->current || cpu->is_frozen)
			continue;
		if (step_ends_at(cpu) <= machine->now)
			end_step(machine, cpu->current);
		else if ((cpu->first || cpu == watched) && cpu->slice_ends_at <= machine->now)
			end_slice(machine, cpu);
	}
	for (int i = 0; i < machine->timed_count; i++)
		if (machine->threads[i].condition == SLEEPS &&
		    machine->threads[i].wakes_at <= machine->now)
			start_program(machine, &machine->threads[i]);
	if (machine->next_job_at <= machine->now)
		give_job(machine);
}

void machine_run(struct machine *machine, int64_t time, const struct cpu_state *watched)
{
	uint64_t switches = watched ? watched->switches : 0;

	while (!watched || watched->switches == switches) {
		for (int i = 0; i < CPU_COUNT_OF_MACHINE; i++)
			dispatch(machine, &machine->cpus[i]);
		if (machine->now >= time ||
		    (machine->awaited && machine->awaited->condition == RUNS))
			return;
		machine->now = next_event(machine, time, watched);
		play_events(machine, watched);
	}
}

static void add_crew(struct machine *machine, const struct crew *crew)
{
	struct sim_thread *threads = &machine->threads[machine->thread_count];

	machine->thread_count += crew->size;
	for (int i = 0; i < crew->size; i++) {
		threads[i] = (struct sim_thread){
			crew,
			&machine->cpus[i % MAX(crew->cpus, 1)],
			.condition = crew->ending == AWAITS_JOB ? SLEEPS : IS_UNBORN,
			.place = PLACE_WAIT,
			.since = machine->now,
			.wakes_at = NEVER,
		};
		if (crew->ending == REPEATS)
			start_program(machine, &threads[i]);
	}
	if (crew->ending == REPEATS && crew->sleep_ns)
		machine->timed_count = machine->thread_count;
	if (crew->job_every_ns) {
		machine->served = crew;
		machine->servers = threads;
		machine->next_job_at = machine->now + crew->job_every_ns;
	}
}

void machine_init(struct machine *machine, const struct crew *crews, uint64_t seed)
{
	size_t count = 0;

	for (int i = 0; i < CREWS_MAX; i++)
		count += (size_t)crews[i].size;
	*machine =
		(struct machine){ .now = NS_PER_SECOND, .dice = seed << 40, .next_job_at = NEVER };
	machine->threads = xcalloc(count, sizeof *machine->threads);
	for (int i = 0; i < CREWS_MAX; i++)
		add_crew(machine, &crews[i]);
}
