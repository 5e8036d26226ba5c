#include "src/sampling/label_ids.h"

enum {
	CACHED_VECTORS_MAX = 16384,
};

void label_ids_init(struct label_ids *ids)
{
	*ids = (struct label_ids){ .by_hash = CACHE_OF(uint32_t, CACHED_VECTORS_MAX, NULL) };
}

void label_ids_clear(struct label_ids *ids)
{
	cache_clear(&ids->by_hash);
	for (size_t key = 0; key < LABEL_KEY_COUNT; key++)
		strpool_deinit(&ids->values[key]);
}

static const char *within_cap(struct label_ids *ids, enum label_key key, const char *value)
{
	struct strpool *seen = &ids->values[key];

	if (strpool_count(seen) < label_rules[key].distinct_max)
		return strpool_intern(seen, value);
	return strpool_find(seen, value) ? value : LABEL_OTHER;
}

static uint32_t add_to_profile(struct label_ids *ids, struct profile *profile,
			       const struct labels *labels)
{
	struct profile_label pairs[LABEL_KEY_COUNT];
	struct labels masked;
	size_t count = 0;

	for (enum label_key key = 0; key < LABEL_KEY_COUNT; key++) {
		const char *value = labels_get(labels, key);

		if (!value)
			continue;
		if (label_rules[key].mask) {
			label_rules[key].mask(masked.values[key], LABEL_VALUE_SIZE, value);
			value = masked.values[key];
		}
		pairs[count].key = label_name(key);
		pairs[count].value = within_cap(ids, key, value);
		count++;
	}
	return profile_add_labels(profile, pairs, count);
}

uint32_t label_ids_get(struct label_ids *ids, struct profile *profile, const struct labels *labels)
{
	uint64_t hash = labels_digest(labels);
	uint32_t *id = cache_get(&ids->by_hash, hash);

	if (!id) {
		id = cache_put(&ids->by_hash, hash);
		*id = add_to_profile(ids, profile, labels);
	}
	return *id;
}
