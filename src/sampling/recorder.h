/* recorder.h - from named stacks to a profile, and the totals for the closing lines. */
#pragma once

#include "formats/profile.h"
#include "remote/sample/stack.h"

/* A stack and its labels as one profile knows them, ready to be counted many times. */
struct recorded {
	uint64_t profile_serial; /* 0 if there is none yet */
	VEC(uint32_t) locations;
	enum walk_status status;
	char pid[12], tid[12], thread_name[64];
	const char *runtime, *vm_state, *wait;
	bool estimated;
};

struct recorder {
	struct catalog *catalog;
	enum profile_clock clock;
	int64_t period_ns;

	struct profile *profile;
	uint64_t profile_serial;
	VEC(uint32_t) function_ids; /* the profile's, by those of the catalog */
	struct cache locations;
	int64_t samples[WALK_STATUS_COUNT];
};

void recorder_init(struct recorder *recorder, struct catalog *catalog, enum profile_clock clock,
		   int64_t period_ns);
void recorder_deinit(struct recorder *recorder);

/* `tid` is 0 for a VM thread without an OS thread. */
void recorder_prepare(struct recorder *recorder, const struct target *target,
		      const struct stack *stack, pid_t tid, const char *thread_name,
		      struct recorded *recorded);

/* False if `recorded` is empty, or belongs to an earlier profile. */
bool recorder_knows(const struct recorder *recorder, const struct recorded *recorded);
void recorder_count(struct recorder *recorder, const struct recorded *recorded, int64_t count,
		    int64_t ns);

/* Gives every function the best name found for it so far. */
void recorder_update_names(struct recorder *recorder);

/* Hands the profile over, and starts an empty one. */
struct profile *recorder_take(struct recorder *recorder);
