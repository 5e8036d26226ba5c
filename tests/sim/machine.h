/* machine.h - a made-up machine with a virtual clock: CPUs, run queues, and threads that work,
 * sleep and end.  It knows where every nanosecond went. */
#pragma once

#include "base/clock.h"
#include "remote/observe/observation.h"

/* Where a thread is.  Each stands for one stack. */
enum place {
	PLACE_HEAVY,
	PLACE_LIGHT,
	PLACE_CALL,   /* a cheap system call that work makes very often */
	PLACE_WAIT,   /* the call that it sleeps in */
	PLACE_STEADY, /* the work of a thread of another kind */
	PLACE_COUNT,
};

enum condition {
	RUNS,
	IS_QUEUED,
	SLEEPS,
	CONDITION_COUNT,
	IS_UNBORN = CONDITION_COUNT,
};

enum {
	CPU_COUNT_OF_MACHINE = 3, /* Threads use the first two. */
	STEPS_MAX = 4,
	CREWS_MAX = 3,
};

/* Each length varies from half to one and a half of what is given. */
struct step {
	enum place place;
	int64_t cpu_ns;       /* 0 ends the program */
	bool reads_own_clock; /* which brings the kernel's figure up to date */
};

enum ending {
	REPEATS,    /* after a sleep, if it has one */
	AWAITS_JOB, /* Jobs go to its threads in turn, or at random. */
	EXITS,      /* Each job gets a new thread. */
};

/* Threads that run one program. */
struct crew {
	int size;
	struct step steps[STEPS_MAX];
	enum ending ending;
	int64_t sleep_ns;
	int64_t other_sleep_ns; /* If it has one, every other sleep is of this length, in
				   PLACE_CALL. */
	int64_t job_every_ns;
	int burst; /* So many jobs come in a row, and then none for `sleep_ns`. */
	bool takes_turns;
	bool are_processes;
	bool is_rival; /* not profiled */
	int cpus;      /* over which they are spread; 0 means 1 */
	int64_t slice_ns;
	int64_t hold_ns;       /* that a sample of one of them takes; 0 means 50 us */
	double call_share;     /* of its work */
	double yields_in_call; /* how often a time slice ends in such a call */
};

struct sim_thread {
	const struct crew *crew;
	struct cpu_state *cpu;
	struct sim_thread *next_in_queue;
	enum condition condition;
	enum place place;
	int step;
	int64_t since, step_left_ns, wakes_at;
	int64_t run_ns, shown_run_ns, queued_ns, left_cpu_at;
	uint64_t switches, sleeps;
	bool is_listed; /* lspy has yet to notice its end, so the record cannot be used again */
};

struct cpu_state {
	struct sim_thread *current, *first, *last;
	int64_t slice_ends_at;
	bool is_frozen; /* lspy runs there, or holds its thread */
	uint64_t switches;
};

struct machine {
	int64_t now;
	uint64_t dice;
	struct cpu_state cpus[CPU_COUNT_OF_MACHINE];
	struct sim_thread *threads;
	int thread_count, timed_count; /* Only the first `timed_count` may sleep for a set time. */
	struct sim_thread *awaited;    /* machine_run() returns when this gets its CPU */

	const struct crew *served; /* the crew that gets jobs */
	struct sim_thread *servers;
	int64_t next_job_at, jobs;

	/* The truth, of the threads that are profiled. */
	double ns[PLACE_COUNT][CONDITION_COUNT];
	int64_t ended_run_ns;
};

/* A crew that gets jobs comes last. */
void machine_init(struct machine *machine, const struct crew *crews, uint64_t seed);

/* Runs it until `time`, or with `watched` until that CPU switches threads, if that comes first. */
void machine_run(struct machine *machine, int64_t time, const struct cpu_state *watched);

/* Brings the truth, and the time that the kernel shows, up to the present. */
void machine_account(struct machine *machine, struct sim_thread *thread);

/* Takes the CPU from its thread, which goes to the back of the run queue or stays at its front. */
void machine_preempt(struct machine *machine, struct cpu_state *cpu, bool keeps_turn);

void machine_freeze(struct machine *machine, struct cpu_state *cpu, bool is_frozen);

/* Where a stop finds the thread at this very moment. */
enum place machine_place_of(struct machine *machine, const struct sim_thread *thread);

/* What a kernel with a tick of 4 ms shows of the thread's CPU time. */
int64_t machine_shown_run_ns(const struct machine *machine, const struct sim_thread *thread);

bool machine_chance(struct machine *machine, double probability);
int64_t machine_vary(struct machine *machine, int64_t ns);
