/* core.h - a core file, from the kernel or from gcore, as an address space and threads. */
#pragma once

#include "remote/process/registers.h"
#include "remote/target/space.h"

struct core_thread {
	pid_t tid;
	struct thread_state state;
};

struct core {
	pid_t pid;
	char name[17];
	addr_t entry;      /* of the program */
	int signal;        /* that ended the process; 0 if none */
	bool is_cut_short; /* What is read from it may be too, so the command must fail. */
	VEC(struct core_thread) threads;
	struct map_list maps;
	struct memory memory;

	/* Set this to the space built on `memory`: what the core leaves out of a
	 * binary is then read from the binary. */
	const struct space *space;

	int fd;
	Elf *elf;
	struct strpool paths;
	VEC(struct segment) segments; /* by address */
};

struct core *core_open(const char *path, struct err *err);
void core_destroy(struct core *core);
DEFINE_GUARD(core_destroy, struct core *)

/* Sets the error for a core that is cut short, and returns false. */
bool core_reject_cut(const char *path, struct err *err);
