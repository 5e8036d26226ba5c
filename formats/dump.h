/* dump.h - every thread's stack at one moment, and the two ways to print it.
 *
 * Texts are escaped, and NULL where they are unknown.  Unknown numbers are 0. */
#pragma once

#include <stdio.h>

#include "base/strpool.h"
#include "formats/profile.h"

struct dump_frame {
	enum profile_kind kind;
	const char *name, *file;
	int64_t line;
	bool compiled, inlined;
	const char *binary;
	uint64_t address; /* known if `binary` is */
};

struct dump_thread {
	int tid;
	const char *name, *state, *runtime, *vm_state, *wait;
	const char *error;             /* why there is no stack */
	VEC(struct dump_frame) frames; /* leaf first */
};

struct dump_process {
	int pid;
	const char *name, *title, *program, *signal;
	VEC(struct dump_thread) threads;
};

/* All zeroes is an empty one. */
struct dump {
	VEC(struct dump_process) processes;
	struct strpool texts;
};

void dump_guard(struct dump *dump);

/* An escaped copy that lives as long as the dump.  NULL if `text` is NULL or empty. */
const char *dump_text(struct dump *dump, const char *text);

/* A stack that several threads have is printed once. */
void dump_write_text(FILE *out, const struct dump *dump, bool colour);

/* An array of processes, as docs/views.md describes it. */
void dump_write_json(FILE *out, const struct dump *dump);
