/* labels.h - what is known of a sample besides its stack. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/label_rules.h"

enum {
	LABEL_VALUE_SIZE = 128,
	LABEL_QUERY_SIZE = 320,
};

/* A value for each key; an empty one is no label.  Equal vectors are equal byte for byte, and all
 * zeroes is an empty one. */
struct labels {
	char values[LABEL_SLOT_COUNT][LABEL_VALUE_SIZE];
	char query[LABEL_QUERY_SIZE]; /* in place of its row above, which is too short */
};

/* Copies `value`, cut to fit. */
void labels_set(struct labels *labels, enum label_key key, const char *value);
void labels_set_number(struct labels *labels, enum label_key key, uint32_t number);

/* A hash of all the values. */
uint64_t labels_digest(const struct labels *labels);

/* NULL if there is none. */
const char *labels_get(const struct labels *labels, enum label_key key);
