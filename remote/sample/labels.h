/* labels.h - what is known of a sample besides its stack.
 *
 * To add a label, give it a key here and a row in labels.c, and set it where its value is known.
 * It then reaches every sink and every format. */
#pragma once

#include <stddef.h>
#include <stdint.h>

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
	LABEL_KEY_COUNT,
};

struct label_rule {
	const char *name;
	size_t distinct_max; /* in one profile; further values become LABEL_OTHER */
};

extern const struct label_rule label_rules[LABEL_KEY_COUNT];

#define LABEL_OTHER "other"

enum {
	LABEL_VALUE_SIZE = 128,
};

/* A value for each key; an empty one is no label.  Equal vectors are equal byte for byte, and all
 * zeroes is an empty one. */
struct labels {
	char values[LABEL_KEY_COUNT][LABEL_VALUE_SIZE];
};

/* Copies `value`, cut to fit. */
void labels_set(struct labels *labels, enum label_key key, const char *value);
void labels_set_number(struct labels *labels, enum label_key key, uint32_t number);

/* A hash of all the values. */
uint64_t labels_digest(const struct labels *labels);

/* NULL if there is none. */
const char *labels_get(const struct labels *labels, enum label_key key);
