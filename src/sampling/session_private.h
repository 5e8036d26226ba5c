/* session_private.h - what session.c and totals.c share. */
#pragma once

#include "remote/process/memory_guard.h"
#include "src/child/signals.h"
#include "src/sampling/allocations.h"
#include "src/sampling/follower.h"
#include "src/sampling/sampler.h"
#include "src/sampling/session.h"
#include "src/sampling/timeline_sink.h"

struct session {
	const struct sample_options *options;
	struct catalog catalog;
	struct tree tree;
	struct recorder recorder;
	struct sampler sampler;
	struct signals signals;
	struct memory_guard memory_guard;
	struct allocations allocations;
	struct timeline_sink timeline;
	struct follower follower;

	pid_t first_pid;
	char program[64]; /* that process's name */
	int failure;      /* the exit status, if the start failed */
	bool over;
	unsigned requests; /* from signals, not yet reported */
	int64_t end_at;
	struct profile_times times;
};

/* Gives the profile the closing lines and the notices as its comments. */
void totals_comment(const struct session *session, struct profile *profile);
