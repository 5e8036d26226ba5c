/* waiting.h - what a sleeping thread waits for, in words. */
#pragma once

#include "base/memory.h"
#include "remote/process/peers.h"
#include "remote/process/task.h"

enum {
	WAITING_CALL_SIZE = 32,
	WAITING_ON_SIZE = 512,
};

struct waiting {
	char call[WAITING_CALL_SIZE];
	char on[WAITING_ON_SIZE]; /* the files and sockets behind its descriptors; may be empty */
};

/* `memory` is the thread's.  False if /proc does not show it in a system call. */
bool waiting_describe(struct task *task, struct memory *memory, struct peers *peers,
		      struct waiting *waiting);

/* The malloc'd link, such as "socket:[123]", if the thread waits for one socket and nothing else.
 */
char *waiting_only_socket(struct task *task, struct memory *memory, int *fd);
