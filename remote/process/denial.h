/* denial.h - what lspy may trace; and why an attach failed, with the smallest fix for a shell,
 * Docker and Kubernetes.  Each explanation fills `err` and returns false. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

struct rights {
	bool has_cap_sys_ptrace;
	int yama_scope; /* -1 without Yama */
};

struct rights rights_of_lspy(void);

/* The kernel does not let lspy read thread `tid` of process `pid`. */
bool denial_explain(pid_t pid, pid_t tid, struct err *err);

bool denial_explain_tracer(pid_t tracer, struct err *err);
bool denial_explain_missing(pid_t pid, struct err *err);

/* Adds the ways to lift a seccomp filter from `call`, as hints. */
void denial_hint_seccomp(struct err *err, const char *call);
