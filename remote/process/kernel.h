/* kernel.h - what this kernel offers lspy, found by trying each thing once.
 *
 * A version says little: gVisor calls itself Linux 4.4, distributions backport, and both a
 * kernel's configuration and a seccomp filter take things away. */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

/* Newer than some headers; the same on every CPU. */
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_open 434
#define SYS_pidfd_getfd 438
#endif

/* Those before KERNEL_VM_READV are needed for stops. */
enum kernel_feature {
	KERNEL_PTRACE,
#ifdef __aarch64__
	KERNEL_FIRST_ARGUMENT, /* of a stopped thread's call can be had, as a repair needs */
#endif
	KERNEL_VM_READV,
	KERNEL_WAIT_FLAGS, /* waitid accepts __WALL and __WNOTHREAD */
	KERNEL_SCHEDSTAT,
	KERNEL_SWITCH_COUNTS, /* in a thread's status file */
	KERNEL_SCHED,
	KERNEL_SYSCALL,
	KERNEL_WCHAN,
	KERNEL_NSPID,
	KERNEL_LAST_PID, /* in /proc/loadavg */
	KERNEL_FEATURE_COUNT,
};

enum kernel_answer {
	KERNEL_OFFERED,
	KERNEL_MISSING,
	KERNEL_FILTERED, /* seccomp refuses the call */
};

/* Tries everything, unless that has been done.  The other functions call it if need be, but it
 * may fork, so call it before any thread is started. */
void kernel_probe(void);

enum kernel_answer kernel_answer(enum kernel_feature feature);
bool kernel_has(enum kernel_feature feature);

/* Whether threads can be stopped, and what a stop does to them be repaired. */
bool kernel_allows_stops(void);

/* Whether anything in /proc is sure to change when a thread runs, however briefly. */
bool kernel_shows_every_run(void);

/* Whether pidfd_getfd is there, and no filter forbids it. */
bool kernel_copies_descriptors(void);

/* Such as "/proc/PID/sched". */
const char *kernel_feature_name(enum kernel_feature feature);

/* For a feature that is not offered, a sentence with the cause and what lspy does without it.
 * The caller frees it. */
char *kernel_describe_lack(enum kernel_feature feature);
