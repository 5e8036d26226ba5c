/* live_memory.h - the memory of a running process, read-only. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

struct live_memory {
	struct memory memory;
	pid_t tid;         /* any live thread: a leader that has exited shows no memory */
	bool through_file; /* /proc/PID/mem stands in for process_vm_readv */
	int mem_fd;        /* that file, unless lspy is short of files and opens it for each read */
};

/* False, with errno, if `through_file` and the file does not open. */
bool live_memory_init(struct live_memory *live, pid_t tid, bool through_file);
void live_memory_deinit(struct live_memory *live);
