/* syscalls.h - the table of system calls: what a stop does to each, and how that is repaired. */
#pragma once

#include "remote/process/procfs.h"

/* What becomes of the call if its thread is stopped before it has had any effect. */
enum stop_effect {
	STOP_EFFECT_UNKNOWN,       /* Some calls, such as close, have had their effect when they say
				      EINTR. */
	STOP_RESUMES,              /* The kernel runs it again, with its deadline. */
	STOP_USES_RESTART_SYSCALL, /* The same, but under another number, which seccomp may forbid.
				    */
	STOP_FAILS,                /* with EINTR.  It is safe to run again. */
	STOP_FAILS_IF_TIMED,       /* The same, if it works on a socket that has a timeout. */
};

/* Where a call has the descriptors that it waits on. */
enum descriptors_in {
	IN_NOTHING,
	IN_FIRST_ARGUMENT,
	IN_POLL_ARRAY,
	IN_SELECT_SETS,
	IN_EVENT_QUEUE, /* epoll or io_uring, which is its first argument */
};

/* A stop can also make a transfer return early, with a short count. */
enum transfer_kind {
	TRANSFER_NONE,
	TRANSFER_RANDOM, /* getrandom */
	TRANSFER_READ,
	TRANSFER_WRITE,
	TRANSFER_COPY, /* from one descriptor to another */
};

enum transfer_layout {
	LAYOUT_BUFFER,   /* a pointer, and then the length */
	LAYOUT_LENGTH,   /* a length alone */
	LAYOUT_VECTORS,  /* as writev has them */
	LAYOUT_MESSAGE,  /* a struct msghdr */
	LAYOUT_MESSAGES, /* an array of struct mmsghdr and its length; the result counts messages */
};

/* The numbers are those of arguments. */
struct transfer_shape {
	enum transfer_kind kind;
	enum transfer_layout layout;
	int data;          /* where the layout begins */
	int message_flags; /* 0 if the call takes no MSG_ flags */
	int descriptor;    /* of a copy, the one that is written */
};

struct syscall {
	const char *name; /* NULL for a call that is not in the table */
	enum stop_effect effect;
	enum descriptors_in descriptors;
	struct transfer_shape transfer;
};

/* Never NULL. */
const struct syscall *syscall_find(long number);

/* A stop makes it fail with EINTR, and it is safe to run again. */
bool syscall_needs_restart(long number);

/* It does little but wait: for time to pass, or for an event. */
bool syscall_is_wait(long number);

/* Whether a seccomp filter applies to the thread.  Its rules cannot be read from outside. */
bool syscall_is_filtered(pid_t tid);

/* A sleeper cannot tell that it was stopped: the call goes on, and keeps its deadline. */
bool syscall_survives_stop(pid_t tid, const struct proc_syscall *call);

/* The call looks for signals before it looks at the time.  A stop just as it times out would have
 * it run again, and its timeout served twice. */
bool syscall_may_time_out_twice(pid_t tid, const struct proc_syscall *call);

/* The same two, judged by /proc/PID/wchan, for when the call itself cannot be read. */
bool wchan_survives_stop(pid_t tid);
bool wchan_may_time_out_twice(pid_t tid);

/* wchan names no function while a thread that has just gone to sleep is still in a run queue,
 * which on a busy CPU takes some milliseconds. */
bool wchan_is_missing(pid_t tid);
