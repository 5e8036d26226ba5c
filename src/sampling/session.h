/* session.h - a run of sampling, from start or attach to the exit status.
 *
 * Sampling goes on only inside session_run.  Between calls no thread is held,
 * so the caller may print, block or be suspended; it should not take long. */
#pragma once

#include "remote/process/memory_guard.h"
#include "src/child/signals.h"
#include "src/sampling/sampler.h"

struct session {
	const struct sample_options *options;
	struct catalog catalog;
	struct tree tree;
	struct recorder recorder;
	struct sampler sampler;
	struct signals signals;
	struct memory_guard memory_guard;

	pid_t first_pid;
	char program[64]; /* that process's name */
	int failure;      /* the exit status, if the start failed */
	bool over;
	unsigned requests; /* from signals, not yet reported */

	int64_t end_at;

	/* Of the current profile. */
	struct session_totals {
		int64_t started, started_unix_ns, elapsed_ns;
	} totals;
};

enum session_event {
	SESSION_TIME,   /* `until` has come */
	SESSION_INPUT,  /* `input_fd` is readable */
	SESSION_SAVE,   /* SIGUSR1 */
	SESSION_REDRAW, /* the window changed, or lspy was continued */
	SESSION_OVER,   /* the duration is up, the targets are gone, or lspy was interrupted */
};

/* Starts the command or attaches.  Call session_finish whether or not it succeeds.
 * It may set options->capture.nonblocking, and says so. */
bool session_start(struct session *session, struct sample_options *options, struct err *err);

/* Samples until the next event.  `until` is a clock_now() time; `input_fd` may be -1. */
enum session_event session_run(struct session *session, int64_t until, int input_fd);

/* Says what the user has not yet been told: missing files, a lowered rate and the like. */
void session_say_notices(struct session *session);

/* The profile so far, complete with names, times and comments. */
const struct profile *session_profile(struct session *session);

/* The same, but the caller owns it, and sampling goes on into a new one. */
struct profile *session_take_profile(struct session *session);

/* Waits for the command, if there is one, and frees everything.  Given the status that
 * an attached lspy would exit with, it returns the one to exit with: once a command has been
 * started, that is the command's, whatever has become of the profile, unless lspy may not read it.
 */
int session_finish(struct session *session, int status);

/* Attaches to options->pids, for a command that has no session. */
bool session_attach(struct tree *tree, struct sample_options *options, struct err *err);
