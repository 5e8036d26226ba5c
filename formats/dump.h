/* dump.h - every thread's stack at one moment, and the two ways to print it.
 *
 * Texts are escaped, and NULL where they are unknown.  Unknown numbers are 0. */
#pragma once

#include <stdio.h>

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
	const char *endpoint, *method, *path;
	int64_t age_ms;    /* of the request; -1 if unknown */
	const char *error; /* why there is no stack */
	const struct dump_stack *stack;
};

typedef VEC(struct dump_thread) dump_threads;

struct dump_process {
	int pid;
	const char *name, *title, *program, *signal;
	dump_threads threads, tasks;
	size_t missed_tasks; /* which moved each time that they were read */
};

/* All zeroes is an empty one. */
struct dump {
	VEC(struct dump_process) processes;
	VEC(struct dump_stack *) stacks;
	bool has_tasks, has_locals; /* They were looked for. */
	bool is_of_cut_core;
	struct strpool texts;
};

void dump_guard(struct dump *dump);

/* An escaped copy that lives as long as the dump.  NULL if `text` is NULL or empty. */
const char *dump_text(struct dump *dump, const char *text);

/* A stack that several threads or tasks have is printed once. */
void dump_write_text(FILE *out, const struct dump *dump, bool colour);

/* An array of processes, as docs/views.md describes it. */
void dump_write_json(FILE *out, const struct dump *dump);
