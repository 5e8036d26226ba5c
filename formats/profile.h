/* profile.h - samples summed by stack and labels: what every writer reads.
 *
 * Ids count from 1; 0 means none.  All texts are copied, and escaped as by text_escape(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "base/label_rules.h"

struct profile;
struct request_count;
struct request_counts;

enum profile_clock {
	PROFILE_CPU,
	PROFILE_WALL,
};

enum profile_kind {
	PROFILE_NATIVE,
	PROFILE_LUA,
	PROFILE_RUBY,
	PROFILE_MARKER,
};

static inline bool profile_is_script(enum profile_kind kind)
{
	return kind == PROFILE_LUA || kind == PROFILE_RUBY;
}

/* The first one added is the main executable. */
struct profile_mapping {
	uint64_t start, end, file_offset;
	const char *path, *build_id;
};

struct profile_function {
	enum profile_kind kind;
	const char *name;
	const char *mangled, *file; /* may be NULL; read back as "" */
	int64_t first_line;

	/* Hashes that tell a Lua function again after an edit: of its bytecode, and of its place as
	 * remote/lua/place.h defines it.  0 if unknown. */
	uint64_t code_digest, place_digest;

	/* These are known once the profile has been sliced, and no file keeps them. */
	const char *package; /* may be NULL; read back as "" */
	bool own;            /* It is part of the application, and not of a library. */
	bool asked_about;    /* --callers matches it. */

	/* Before they were shortened; a pattern matches these too.  Likewise they may be NULL. */
	const char *long_name, *long_file;
};

struct profile_location {
	uint32_t function, mapping;
	uint64_t address;
	int64_t line;
	bool compiled; /* a script frame running as JIT code */

	/* As a middleware's line does.  Known once a profile of requests has been sliced. */
	bool passes_on;
};

struct profile_label {
	const char *key, *value;
};

struct profile_sample {
	const uint32_t *locations; /* leaf first */
	size_t depth;
	const struct profile_label *labels;
	size_t label_count;
	const int64_t *values; /* one for each of the profile's value types */

	/* The first value and the last.  profile_next() fills them in; adding ignores them. */
	int64_t count, amount;
};

/* A part of a sample's values, and when it was taken.  Only profiles of time have any. */
struct profile_moment {
	int64_t unix_ns, count, amount;
	uint32_t sample; /* its number, which is the position of a cursor that has just read it */
};

/* A process's memory and its VM's counters, at one time.  What it lacks is 0. */
struct profile_reading {
	int64_t unix_ns, pid;
	int64_t resident_bytes, heap_bytes;
	int64_t collections, collection_ns, objects_made; /* since its start */
};

/* A comment, and when the profile that has it was recorded. */
struct dated_comment {
	const char *text;
	int64_t start_unix_ns, end_unix_ns;
};

typedef VEC(struct dated_comment) dated_comments;

/* The unit of a profile whose counts have fractions, and so are multiplied by a million. */
#define PROFILE_MILLIONTHS "millionths"
#define PROFILE_MILLION 1000000

/* The last value type of a census of a heap, whose stacks are paths and not calls. */
#define PROFILE_HEAP_TYPE "inuse_space"

/* The class or type of a heap's objects.  A file has it only where that is not the path's end. */
#define PROFILE_CLASS_LABEL "class"

/* Such as "cpu" in "nanoseconds". */
struct profile_value_type {
	const char *type, *unit;
};

struct profile_info {
	/* A profile has one or more.  The first counts things, and views show the last. */
	const struct profile_value_type *value_types;
	size_t value_count;

	const char *type, *unit; /* of the last value */
	int64_t period, start_unix_ns, duration_ns;
	int64_t count, total; /* the sums of the first value and of the last */

	/* Releases up to 0.2 recorded only waits for the GVL, and other tools record none. */
	bool lacks_waits;

	bool has_requests; /* They were followed, so profile_requests() has all that were seen. */
};

/* The values are a number of samples, and the time that they stand for. */
struct profile *profile_create(enum profile_clock clock, int64_t period_ns);
struct profile *profile_create_typed(const struct profile_value_type *types, size_t count,
				     int64_t period);
void profile_destroy(struct profile *profile);
DEFINE_GUARD(profile_destroy, struct profile *)

/* The profile's escaped copy of `text`.  Equal texts of one profile have the same address. */
const char *profile_add_text(struct profile *profile, const char *text);

/* Equal mappings and locations get equal ids.  Each function gets a new one. */
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
uint32_t profile_add_function(struct profile *profile, const struct profile_function *function);
uint32_t profile_add_location(struct profile *profile, const struct profile_location *location);
void profile_rename_function(struct profile *profile, uint32_t function, const char *name);

/* Makes `location` stand for `frames`, leaf first, in past and future samples.  So slow work, such
 * as finding inlined functions, can wait until the profile is saved. */
void profile_refine_location(struct profile *profile, uint32_t location, const uint32_t *frames,
			     size_t count);

/* How many locations there were at the last refinement, so that a later pass can go on from there.
 */
uint32_t profile_last_refined(const struct profile *profile);

/* Adds to an earlier sample with the same stack and labels, if there is one.
 * Returns the sample's number. */
uint32_t profile_add_sample(struct profile *profile, const struct profile_sample *sample);

/* Spares profile_add_sample() the search for an equal stack, which is slow in a large profile.
 * For one whose readers sum the samples anyway. */
void profile_keep_stacks_apart(struct profile *profile);

/* Adding a sample in steps, for a caller that keeps the ids.  Equal stacks have equal ids, as do
 * equal lists of labels.  A stack is built from its root, starting with 0. */
uint32_t profile_extend_stack(struct profile *profile, uint32_t callers, uint32_t location);
uint32_t profile_add_labels(struct profile *profile, const struct profile_label *labels,
			    size_t count);
uint32_t profile_add_values(struct profile *profile, uint32_t stack, uint32_t labels,
			    const int64_t *values);

/* The id of those labels with one more, which replaces any that has its key. */
uint32_t profile_labels_with(struct profile *profile, uint32_t labels, struct profile_label label);

/* The value of one of those labels, or NULL. */
const char *profile_label_in(const struct profile *profile, uint32_t labels, const char *key);

/* Labels that every sample has, besides its own. */
void profile_set_labels(struct profile *profile, const struct profile_label *labels, size_t count);

/* The number of the sample that has this stack and these labels, or 0. */
uint32_t profile_find_sample(const struct profile *profile, uint32_t stack, uint32_t labels);

/* Puts values that were added already on the timeline. */
void profile_add_moment(struct profile *profile, const struct profile_moment *moment);

void profile_add_reading(struct profile *profile, const struct profile_reading *reading);

/* See request_counts.h.  The second returns how many requests with those bounds there now are. */
void profile_set_has_requests(struct profile *profile, bool has_requests);
int64_t profile_add_requests(struct profile *profile, const struct request_count *requests);
void profile_add_gaps(struct profile *profile, int32_t step, int64_t count);

/* For a profile whose last value is known only once sampling has begun.  It then has no period. */
void profile_set_last_type(struct profile *profile, const struct profile_value_type *type);

/* Turns a profile of plain counts into one of PROFILE_MILLIONTHS.  Its total must allow that. */
void profile_allow_fractions(struct profile *profile);

void profile_set_lacks_waits(struct profile *profile, bool lacks_waits);
void profile_set_time(struct profile *profile, int64_t start_unix_ns, int64_t duration_ns);
/* What `ps` calls the program that was profiled.  profile_program() is NULL if that is unknown. */
void profile_set_program(struct profile *profile, const char *name);
const char *profile_program(const struct profile *profile);

void profile_add_comment(struct profile *profile, const char *text);
void profile_clear_comments(struct profile *profile);

/* Roughly how much memory the profile takes besides its timeline, without walking it. */
size_t profile_bytes(const struct profile *profile);

/* Reading.  What these return is valid until the profile next changes. */
const struct profile_info *profile_info(const struct profile *profile);
const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id);
const struct profile_function *profile_function(const struct profile *profile, uint32_t id);
const struct profile_location *profile_location(const struct profile *profile, uint32_t id);
const struct profile_function *profile_function_at(const struct profile *profile,
						   uint32_t location);
const struct request_counts *profile_requests(const struct profile *profile);
uint32_t profile_mapping_count(const struct profile *profile);
uint32_t profile_function_count(const struct profile *profile);
uint32_t profile_location_count(const struct profile *profile);
uint32_t profile_sample_count(const struct profile *profile); /* distinct ones */

/* Whether it is a census by lspy.  Other tools give that type to sampled calls. */
bool profile_is_heap(const struct profile *profile);
bool profile_is_wall_time(const struct profile *profile);

/* What its values have been multiplied by: 1 or PROFILE_MILLION. */
int64_t profile_count_scale(const struct profile *profile);

/* And not bytes, objects or plain counts. */
bool profile_is_time(const struct profile *profile);

/* In the order of their addition. */
const struct profile_moment *profile_moments(const struct profile *profile, size_t *count);
const struct profile_reading *profile_readings(const struct profile *profile, size_t *count);

/* NULL past the last one. */
const char *profile_comment(const struct profile *profile, size_t index);

/* Visits the samples in the order of their first addition.  All zeroes is the start. */
struct profile_cursor {
	struct profile_sample sample;
	uint32_t position; /* how many samples lie behind it */
	bool labels_only;  /* Set it to leave the stacks out, which is much faster. */
	VEC(uint32_t) locations;
	VEC(struct profile_label) labels;
};

bool profile_next(const struct profile *profile, struct profile_cursor *cursor);
void profile_cursor_guard(struct profile_cursor *cursor);

/* What a sample waits for; NULL if it runs. */
const char *profile_sample_wait(const struct profile *profile, const struct profile_sample *sample);

bool profile_sample_is_in_request(const struct profile_sample *sample);

/* The value of a label, or NULL. */
const char *profile_sample_label(const struct profile_sample *sample, const char *key);

static inline const char *profile_sample_get(const struct profile_sample *sample,
					     enum label_key key)
{
	return profile_sample_label(sample, label_name(key));
}

bool profile_sample_has(const struct profile_sample *sample, enum label_key key, const char *value);
