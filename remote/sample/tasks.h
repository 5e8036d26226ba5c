/* tasks.h - listing a target's tasks and capturing them, while the process runs.
 *
 * Nothing holds a task still.  So it is walked twice, the second time on what one request has
 * read, and its stack counts only if both walks agree. */
#pragma once

#include "remote/sample/capture.h"

/* Calls listing->visit() for the tasks of all the target's VMs.  Only that and the scope need to
 * be set.  False if the read was cut short, as bulk_read_check says. */
bool tasks_list(struct target *target, struct task_listing *listing, struct err *err);

/* Whether a host keeps a list of them. */
bool tasks_are_listed(const struct target *target);

enum task_outcome {
	TASK_CAPTURED,
	TASK_NOT_WAITING, /* it runs, has ended or has not begun */
	TASK_MISSED,      /* it moved each time that it was read */
};

enum task_outcome tasks_capture(struct capturer *capturer, struct target *target,
				const struct vm_task *task);

/* "parked" or "suspended". */
const char *tasks_kind_name(enum task_kind kind);
