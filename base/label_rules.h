/* label_rules.h - the labels and marker frames that lspy puts into a profile.
 *
 * The sampler writes them and the formats read them, so they stand below both.  Their spellings are
 * part of the file format.  To add a label, give it a key here and a row in label_rules.c, and set
 * it where its value is known.  It then reaches every sink and every format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	CHOSEN_LABELS_MAX = 4,
};

/* In the order in which they are written. */
enum label_key {
	LABEL_PID,
	LABEL_TID,
	LABEL_THREAD_NAME,
	LABEL_PROCESS_TITLE,
	LABEL_RUNTIME,
	LABEL_VM_STATE,
	LABEL_WAIT,
	LABEL_INLINING,
	LABEL_NATIVE_LEAF,
	LABEL_TASK,
	LABEL_ENDPOINT,
	LABEL_METHOD,
	LABEL_PATH,
	LABEL_PHASE,
	LABEL_BLOCKED_BY,
	LABEL_PEER,
	LABEL_QUERY,
	LABEL_QUERY_RUNS,
	LABEL_REQUEST_AGE,
	LABEL_REQUEST,
	LABEL_KEY_COUNT,

	/* Those of --label-from follow.  Their rules have no names. */
	LABEL_FIRST_CHOSEN = LABEL_KEY_COUNT,
	LABEL_SLOT_COUNT = LABEL_FIRST_CHOSEN + CHOSEN_LABELS_MAX,
};

/* Each set of values is a series on the server, which allows only so many. */
enum label_push {
	LABEL_PUSH_ALWAYS,
	LABEL_PUSH_IF_ROOM,    /* it has many values, which become LABEL_OTHER past the limit */
	LABEL_PUSH_PER_WORKER, /* the same, but it gives way first */
	LABEL_PUSH_NEVER,
};

struct label_rule {
	const char *name;
	size_t distinct_max; /* in one profile; further values become LABEL_OTHER */
	enum label_push push;

	/* Set if the value can hold a user's data.  No profile gets it but through this. */
	void (*mask)(char *masked, size_t size, const char *value);
};

extern const struct label_rule label_rules[LABEL_SLOT_COUNT];

static inline const char *label_name(enum label_key key)
{
	return label_rules[key].name;
}

/* NULL if no label of lspy's own has that name. */
const struct label_rule *label_rule_named(const char *name);

#define LABEL_OTHER "other"

/* Values of LABEL_WAIT. */
#define WAIT_GVL "gvl"
#define WAIT_LOCK "lock"
#define WAIT_CPU "cpu"
#define WAIT_SLEEP_OR_IO "sleep-or-io"
#define WAIT_UNKNOWN "unknown" /* in a file whose writer did not record it */

/* Values of LABEL_QUERY_RUNS. */
#define QUERY_SINGLE "single"
#define QUERY_REPEATED "repeated"

/* The values of LABEL_VM_STATE that readers look for. */
#define VM_STATE_INTERPRETER "interpreter"
#define VM_STATE_GC "gc"

/* The marker frames that one part of lspy writes and another looks for. */
#define MARKER_GC "[gc]"
#define MARKER_JIT_COMPILER "[jit compiler]"
#define MARKER_GVL_WAIT "[gvl wait]"
#define MARKER_NATIVE_CODE "[native code]"
#define MARKER_GARBAGE "[garbage]"
#define MARKER_UNSAMPLED_THREADS "[unsampled threads]"
#define MARKER_UNSAMPLED_PROCESSES "[unsampled processes]"

/* The file of Lua code that was loaded from a string. */
#define FILE_OF_STRING_CHUNK "[string]"
