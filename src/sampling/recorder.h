/* recorder.h - from named stacks to sample events, which it sums and passes to the sinks. */
#pragma once

#include "remote/sample/stack.h"
#include "src/policy/ledger.h"
#include "src/sampling/event.h"
#include "src/sampling/query_runs.h"

/* The last stack of one thread or task, as one profile knows it: ready to be counted many times.
 * All zeroes is an empty one. */
struct recorded {
	uint64_t profile_serial;
	struct sample sample;

	/* From the root.  The next stack mostly begins alike, and that part needs no look-up. */
	VEC(struct recorded_level {
		uint64_t frame_key;
		uint32_t stack; /* the id of the stack that ends here */
	})
	levels;
};

void recorded_deinit(struct recorded *recorded);

/* Whose stack it is. */
struct sample_origin {
	const struct target *target;
	pid_t tid;        /* 0 for a task */
	addr_t task;      /* 0 for a thread */
	const char *name; /* used unless the VM has a name of its own for it */
	bool runs;        /* or wants to */
	int64_t began_at; /* for hooks: when the capture began */
};

/* Stands between recorder_emit() and the sinks.  It passes each charge on by recorder_send(), at
 * once or later, but within the same profile. */
struct charge_filter {
	void (*take)(struct charge_filter *filter, const struct charge *charge);
};

struct recorder {
	struct catalog *catalog;
	pid_t program_pid; /* the first process in the profile, which is named after it */
	uint64_t program_generation;
	enum profile_clock clock;
	int64_t period_ns;
	bool counts_requests;

	struct profile *profile;
	uint64_t profile_serial;
	VEC(uint32_t) function_ids; /* the profile's, by those of the catalog */
	struct cache locations;
	struct cache label_ids;                        /* by the digest of a set of labels */
	struct strpool label_values[LABEL_SLOT_COUNT]; /* those that each key has had */
	struct query_runs query_runs;

	const struct label_paths *chosen; /* may be NULL */
	bool has_had[LABEL_SLOT_COUNT];   /* in any profile so far */

	struct charge_filter *filter; /* may be NULL */
	VEC(struct sink *) sinks;
	bool leaves_values;
	int64_t samples[WALK_STATUS_COUNT]; /* of the profile, by how their stacks end */
};

void recorder_init(struct recorder *recorder, struct catalog *catalog, enum profile_clock clock,
		   int64_t period_ns);
void recorder_deinit(struct recorder *recorder);

/* `sink` must outlive the recorder. */
void recorder_add_sink(struct recorder *recorder, struct sink *sink);

/* From here on events add nothing to the profile, and the caller gives it its values. */
void recorder_leave_values(struct recorder *recorder);

int64_t recorder_sample_count(const struct recorder *recorder);

enum profile_kind recorder_kind_of(const struct function *function);

/* Replaces `recorded` with `stack`. */
void recorder_prepare(struct recorder *recorder, const struct sample_origin *origin,
		      const struct stack *stack, struct recorded *recorded);

/* Adds the charge to the profile, and sends the sinks an event. */
void recorder_emit(struct recorder *recorder, const struct charge *charge);
void recorder_send(struct recorder *recorder, const struct charge *charge);

/* The same for time that has no stack, unless `ns` is 0.  `name` is that of process `pid`. */
void recorder_emit_marker(struct recorder *recorder, pid_t pid, const char *name,
			  const char *marker, int64_t time_ns, int64_t ns);

/* `value`, or LABEL_OTHER if the profile has had too many values of that key. */
const char *recorder_cap_label(struct recorder *recorder, enum label_key key, const char *value);

/* The id of those labels with one more, which replaces any with its key.  It is not masked. */
uint32_t recorder_add_label(struct recorder *recorder, uint32_t labels, enum label_key key,
			    const char *value);

/* Leaves a notice for each chosen label that no sample has had. */
void recorder_check_chosen(struct recorder *recorder);

/* Gives every function the best name found for it so far. */
void recorder_update_names(struct recorder *recorder);

/* Hands the profile over, and starts an empty one. */
struct profile *recorder_take(struct recorder *recorder);
