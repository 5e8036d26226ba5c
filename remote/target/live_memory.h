/* live_memory.h - the memory of a running process, read-only.
 *
 * process_vm_readv brings many ranges in one call, which keeps a pause short.  But it pins the
 * pages, and from Linux 5.19 on a forked worker must then copy each one that it shares with its
 * parent.  So such pages are read through /proc/PID/mem, which leaves them shared. */
#pragma once

#include <sys/types.h>

#include "base/cache.h"
#include "base/memory.h"

struct live_memory {
	struct memory memory;
	pid_t tid;              /* any live thread: a leader that has exited shows no memory */
	bool through_file;      /* /proc/PID/mem serves all reads */
	bool knows_sharing;     /* that file and /proc/PID/pagemap can be opened */
	int mem_fd, pagemap_fd; /* unless lspy is short of files, and opens them for each read */
	bool has_ended;         /* the last read found no process, or not the same program */

	struct cache shared_pages; /* a bit for each, by the number of their region */
	int64_t shared_pages_expire_at;

	struct memory *detour; /* while it is set, it serves all reads: see bulk_read.h */
};

#define LIVE_MEMORY_CLOSED ((struct live_memory){ .mem_fd = -1, .pagemap_fd = -1 })

/* False, with errno, if `through_file` and the file does not open. */
bool live_memory_init(struct live_memory *live, pid_t tid, bool through_file);
void live_memory_deinit(struct live_memory *live);

/* Bits of an entry in /proc/PID/pagemap. */
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)

/* The entries of `count` pages, from the one that has `address`.  False if they cannot be had. */
bool live_memory_read_pagemap(const struct live_memory *live, addr_t address, uint64_t *entries,
			      size_t count);
