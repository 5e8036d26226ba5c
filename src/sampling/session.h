/* session.h - a run of sampling, from start or attach to the exit status.
 *
 * Sampling goes on only inside session_run.  Between calls no thread is held,
 * so the caller may print, block or be suspended; it should not take long. */
#pragma once

#include "src/cli/options.h"
#include "src/sampling/hook.h"

struct session;

struct session_config {
	struct sample_options *options; /* It may set capture.nonblocking there, and says so. */
	struct hook *hook;              /* may be NULL */
	bool keeps_timeline, counts_allocations;
	bool outlives_signals; /* After SIGTERM and the like, it samples until the command has
				  ended. */
};

struct session_stats {
	const char *program; /* the name of the first process */
	pid_t first_pid;
	pid_t command_pid; /* 0 unless lspy has started a command that still runs */
	bool is_over;

	/* Of the current profile. */
	int64_t started, elapsed_ns, samples;
	const char *last_notice; /* NULL if there has been none */
};

enum session_event {
	SESSION_TIME,   /* `until` has come */
	SESSION_INPUT,  /* `input_fd` is readable */
	SESSION_SAVE,   /* SIGUSR1 */
	SESSION_REDRAW, /* the window changed, or lspy was continued */
	SESSION_OVER,   /* the duration is up, the targets are gone, or lspy was interrupted */
};

/* Starts the command or attaches.  With --name it first waits for a match, at most for the
 * duration. It always sets `*session`, so call session_finish whether or not it succeeds. */
bool session_start(struct session **session, const struct session_config *config, struct err *err);

/* Samples until the next event.  `until` is a clock_now() time; `input_fd` may be -1. */
enum session_event session_run(struct session *session, int64_t until, int input_fd);

struct session_stats session_stats(struct session *session);

/* The processes that are being sampled. */
const struct tree *session_tree(const struct session *session);

/* The times of the ticks. */
const struct ledger *session_ledger(const struct session *session);

/* Says what the user has not yet been told: missing files, a lowered rate and the like. */
void session_say_notices(struct session *session);

/* These three are in totals.c.  The first says the closing lines, after session_profile. */
void session_say_totals(const struct session *session);

/* Memory and its growth since the start, and the collector's work in the current profile.  The
 * caller frees it. */
char *session_describe_gauges(const struct session *session);

/* Explains why there is no sample at all.  Returns false. */
bool session_explain_empty(const struct session *session, struct err *err);

/* The profile so far, complete with names, source lines, times and comments. */
struct profile *session_profile(struct session *session);

/* The same, but the caller owns it, and sampling goes on into a new one. */
struct profile *session_take_profile(struct session *session);

/* Waits for the command, if there is one, and frees everything.  Given the status that
 * an attached lspy would exit with, it returns the one to exit with: once a command has been
 * started, that is the command's, whatever has become of the profile, unless lspy may not read it.
 * `session` may be NULL. */
int session_finish(struct session *session, int status);

/* Attaches to what the options select, for a command that has no session. */
bool session_attach(struct tree *tree, struct sample_options *options, struct err *err);
