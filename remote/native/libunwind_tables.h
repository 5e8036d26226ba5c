/* libunwind_tables.h - the modules whose unwind tables libunwind-ptrace cannot find.
 *
 * It opens the path that /proc/PID/maps gives, under /proc/PID/root, and believes that file.  In
 * version 1.6 that goes wrong, mostly in silence, for:
 *
 *	the vDSO, a deleted or replaced file, a chroot, a core file    it has no such file to open
 *	a binary linked with lld                                       it mistakes the segments
 *	a static binary without .eh_frame_hdr                          it finds no table
 *	an .eh_frame_hdr without a search table                        it calls abort() */
#pragma once

#include "remote/target/space.h"

/* The search table in a module's .eh_frame_hdr, by the target's addresses. */
struct search_table {
	addr_t header, entries;
	uint32_t count;
	addr_t first_function;
};

/* False if the module has none. */
bool search_table_find(const struct module *module, struct search_table *table);

/* Whether libunwind-ptrace will find that table too, in the process of thread `tid`. */
bool search_table_is_in_reach(const struct module *module, int tid);
