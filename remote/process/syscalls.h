/* syscalls.h - what a stop does to a thread that is inside a system call. */
#pragma once

#include "remote/process/task.h"

/* A stop makes it fail with EINTR, and it is safe to run again. */
bool syscall_needs_restart(long number);

/* After a stop the kernel resumes it by itself, with its deadline, whatever its arguments. */
bool syscall_is_resumed_wait(long number);

/* It does little but wait: for time to pass, or for an event. */
bool syscall_is_wait(long number);

/* If it waits on an event queue, how /proc names the descriptor in its first argument; or NULL. */
const char *syscall_queue_kind(long number);

/* Whether the socket has a timeout cannot be seen from outside. */
bool syscall_is_on_socket(const struct task *task, const struct proc_syscall *call);

/* The sleeper cannot tell that it was stopped: the call goes on, and keeps its deadline. */
bool syscall_survives_stop(const struct task *task, const struct proc_syscall *call);

/* The same two, judged by the kernel function that it sleeps in, for when `call` cannot be read. */
bool syscall_channel_is_on_socket(const struct task *task);
bool syscall_channel_survives_stop(const struct task *task);

/* The kernel names no function while a thread that has just gone to sleep is still in a run queue,
 * which on a busy CPU takes some milliseconds. */
bool syscall_channel_is_pending(const struct task *task);
