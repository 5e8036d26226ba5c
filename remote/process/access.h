/* access.h - whether lspy may read and stop a process, and if not, the smallest fix. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/* What this machine or container allows lspy itself. */
struct access {
	bool can_ptrace;   /* no seccomp filter refuses the call */
	bool can_vm_readv; /* likewise */
	bool has_cap_sys_ptrace;
	int yama_scope; /* -1 without Yama */
};

/* Tries the calls in a child process, in case a filter kills for them. */
bool access_probe(struct access *access, struct err *err);

/* Finds the process that `*pid`, which may be one of its threads, belongs to, and
 * checks that it can be read and, if `will_stop`, stopped.  It is not disturbed. */
bool access_check(const struct access *access, pid_t *pid, bool will_stop, struct err *err);

/* A thread of the process that has not exited; 0 if there is none. */
pid_t access_live_thread(pid_t pid);

/* Why a seccomp filter is in the way of `call`, as hints. */
void access_hint_seccomp(struct err *err, const char *call);
