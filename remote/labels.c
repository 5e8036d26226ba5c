#include "remote/labels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"

void labels_set(struct labels *labels, enum label_key key, const char *value)
{
	char *kept = key == LABEL_QUERY ? labels->query : labels->values[key];
	size_t size = key == LABEL_QUERY ? LABEL_QUERY_SIZE : LABEL_VALUE_SIZE;

	memset(kept, 0, size);
	memcpy(kept, value, strnlen(value, size - 1));
}

void labels_set_number(struct labels *labels, enum label_key key, uint32_t number)
{
	char digits[LABEL_VALUE_SIZE];

	snprintf(digits, sizeof digits, "%" PRIu32, number);
	labels_set(labels, key, digits);
}

uint64_t labels_digest(const struct labels *labels)
{
	uint64_t digest = hash_bytes(0, labels->query, strlen(labels->query));

	for (size_t key = 0; key < LABEL_SLOT_COUNT; key++)
		digest = hash_bytes(digest, labels->values[key], strlen(labels->values[key]));
	return digest;
}

const char *labels_get(const struct labels *labels, enum label_key key)
{
	const char *value = key == LABEL_QUERY ? labels->query : labels->values[key];

	return value[0] ? value : NULL;
}
