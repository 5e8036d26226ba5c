/* libunwind_step.h - one step up the stack by libunwind-ptrace, the general unwinder.
 *
 * It finds a module's unwind tables, and reads the registers of a held thread.  Its reads of memory
 * go through the walk, where its own would take a system call for each word. */
#pragma once

#include "remote/walk.h"

struct libunwind;

/* Who finds a module's tables.  libunwind_tables.h says when it is not libunwind-ptrace. */
enum table_finder {
	TABLES_BY_LIBUNWIND_PTRACE,
	TABLES_BY_HEADER, /* libunwind searches the module's .eh_frame_hdr, which we point it to */
	TABLES_BY_INDEX,  /* there is no table to search, so our index of FDEs stands in */
};

struct libunwind *libunwind_create(void);
void libunwind_destroy(struct libunwind *libunwind);

/* Reads files, so no thread may be held.  `tid` is a live thread of the process, or 0. */
enum table_finder libunwind_open(struct libunwind *libunwind, const struct module *module, int tid);
bool libunwind_is_open(const struct libunwind *libunwind, const struct module *module);

/* The frame's module must be open.  Behind a signal frame all registers are restored.  At a root,
 * and for code without CFI, the answer is WALK_NO_UNWIND_INFO. */
enum walk_status libunwind_step(struct libunwind *libunwind, const struct walk *walk,
				const struct native_frame *frame, bool is_signal,
				struct regs *caller);
