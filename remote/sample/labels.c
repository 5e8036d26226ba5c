#include "remote/sample/labels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"

enum {
	KERNEL_IDS = 1 << 22, /* Linux has no more, so an id is never replaced. */
	NAMES_MAX = 1 << 16,
	REQUESTS_MAX = 1000,
	OUR_WORDS_MAX = 64, /* for values that are lspy's own words */
};

const struct label_rule label_rules[LABEL_KEY_COUNT] = {
	[LABEL_PID] = { "pid", KERNEL_IDS },
	[LABEL_TID] = { "tid", KERNEL_IDS },
	[LABEL_THREAD_NAME] = { "thread_name", NAMES_MAX },
	[LABEL_PROCESS_TITLE] = { "process_title", NAMES_MAX },
	[LABEL_RUNTIME] = { "runtime", OUR_WORDS_MAX },
	[LABEL_VM_STATE] = { "vm_state", OUR_WORDS_MAX },
	[LABEL_WAIT] = { "wait", OUR_WORDS_MAX },
	[LABEL_INLINING] = { "inlining", OUR_WORDS_MAX },
	[LABEL_NATIVE_LEAF] = { "native_leaf", NAMES_MAX },
	[LABEL_TASK] = { "task", OUR_WORDS_MAX },
	[LABEL_ENDPOINT] = { "endpoint", REQUESTS_MAX },
	[LABEL_METHOD] = { "method", OUR_WORDS_MAX },
	[LABEL_PATH] = { "path", REQUESTS_MAX },
};

void labels_set(struct labels *labels, enum label_key key, const char *value)
{
	char *kept = labels->values[key];

	memset(kept, 0, LABEL_VALUE_SIZE);
	memcpy(kept, value, strnlen(value, LABEL_VALUE_SIZE - 1));
}

void labels_set_number(struct labels *labels, enum label_key key, uint32_t number)
{
	char digits[LABEL_VALUE_SIZE];

	snprintf(digits, sizeof digits, "%" PRIu32, number);
	labels_set(labels, key, digits);
}

uint64_t labels_digest(const struct labels *labels)
{
	uint64_t digest = 0;

	for (size_t key = 0; key < LABEL_KEY_COUNT; key++)
		digest = hash_bytes(digest, labels->values[key], strlen(labels->values[key]));
	return digest;
}

const char *labels_get(const struct labels *labels, enum label_key key)
{
	return labels->values[key][0] ? labels->values[key] : NULL;
}
