/* dump.h - every thread's stack at one moment, and the two ways to print it.
 *
 * Texts are escaped, and NULL where they are unknown.  Unknown numbers are 0. */
#pragma once

#include <stdio.h>

#include "base/label_rules.h"
#include "base/strpool.h"
#include "formats/profile.h"

enum dump_local_kind {
	DUMP_PLAIN,
	DUMP_ARGUMENT,
	DUMP_VARARGS,
	DUMP_OUTER,
};

struct dump_local {
	const char *name, *value; /* The value is NULL if it cannot be known. */
	enum dump_local_kind kind;
};

struct dump_frame {
	enum profile_kind kind;
	const char *name, *file;
	int64_t line;
	bool compiled, inlined;
	const char *binary;
	uint64_t address;                /* known if `binary` is */
	size_t first_local, local_count; /* among its stack's */

	/* See slice/dump_paths.h. */
	const char *short_name, *short_file;
	bool is_own;
};

/* Threads and tasks that have the same stack share one of these. */
struct dump_stack {
	VEC(struct dump_frame) frames; /* leaf first */
	VEC(struct dump_local) locals;
};

/* A thread, or tasks that are alike in every detail. */
struct dump_thread {
	int tid;
	size_t count;
	const char *name, *state, *runtime, *vm_state, *wait;
	const char *call,
		*waits_on; /* a sleeper's system call, and what is behind its descriptors */
	const char *endpoint, *method, *path, *phase, *peer, *query;
	struct profile_label
		chosen[CHOSEN_LABELS_MAX]; /* by --label-from; the key of an unused one is NULL */
	int64_t age_ms;                    /* of the request; -1 if unknown */
	size_t holder;     /* of the lock that it waits for: its number among the threads, from 1 */
	const char *error; /* why there is no stack */
	const struct dump_stack *stack;
};

typedef VEC(struct dump_thread) dump_threads;

struct dump_process {
	int pid;
	const char *name, *title, *program, *signal;
	dump_threads threads, tasks;
	VEC(size_t) deadlocks; /* the number of one thread of each cycle of holders */
	size_t missed_tasks;   /* which moved each time that they were read */
};

/* All zeroes is an empty one. */
struct dump {
	VEC(struct dump_process) processes;
	VEC(struct dump_stack *) stacks;
	bool has_tasks, has_locals; /* They were looked for. */
	bool is_of_cut_core;
	struct strpool texts;
};

void dump_process_deinit(struct dump_process *process);
void dump_guard(struct dump *dump);

/* An escaped copy that lives as long as the dump.  NULL if `text` is NULL or empty. */
const char *dump_text(struct dump *dump, const char *text);

/* NULL unless the thread waits for a lock whose holder is known. */
static inline const struct dump_thread *dump_holder(const struct dump_process *process,
						    const struct dump_thread *thread)
{
	return thread->holder ? &process->threads.items[thread->holder - 1] : NULL;
}

/* Deadlocks come first.  A stack that several threads or tasks have is printed once.  The paths
 * must have been described. */
void dump_write_text(FILE *out, const struct dump *dump, bool colour);

/* An array of processes, as docs/dump.md describes it. */
void dump_write_json(FILE *out, const struct dump *dump);
