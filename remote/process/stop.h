/* stop.h - learning that a seized thread has stopped, and why, on any kernel. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/memory.h"

enum stop_kind {
	STOP_NOT_YET,
	STOP_INTERRUPT, /* the one that lspy asked for */
	STOP_JOB_CONTROL,
	STOP_SIGNAL,  /* it was about to take `signal` */
	STOP_SYSCALL, /* at the start or end of a call, during a repair */
	STOP_UNKNOWN, /* the kernel would not say, so it may be a signal's */
	STOP_GONE,
};

struct stop {
	pid_t tid; /* set by the caller; it changes if the thread execs */
	enum stop_kind kind;
	int signal;

	/* The first call that gave an answer which no working kernel gives, and its errno. */
	const char *failed_call;
	int error;
};

/* Looks once, and updates `stop`.  With `may_block` it waits for news or for a signal, except
 * that it never blocks once a call has failed. */
void stop_poll(struct stop *stop, bool may_block);

/* Asks the thread in place of the kernel's reports.  This does not notice its exit. */
void stop_ask(struct stop *stop);

/* A last look before giving up, which also finds a stop that no wait would report. */
void stop_poll_finally(struct stop *stop);

/* Read and write whole words of a stopped thread's memory. */
bool stop_peek(pid_t tid, addr_t address, void *buffer, size_t size);
bool stop_poke(pid_t tid, addr_t address, const void *buffer, size_t size);

/* Records errno, unless an earlier failure is recorded. */
void stop_note_failure(struct stop *stop, const char *call);
