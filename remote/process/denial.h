/* denial.h - why an attach failed, with the smallest fix for a shell, Docker and
 * Kubernetes.  Each fills `err` and returns false. */
#pragma once

#include "remote/process/access.h"

/* The kernel does not let lspy read thread `tid` of process `pid`. */
bool denial_explain(const struct access *access, pid_t pid, pid_t tid, struct err *err);

bool denial_explain_tracer(pid_t tracer, struct err *err);
bool denial_explain_missing(pid_t pid, struct err *err);
