/* label_ids.h - from a sample's labels to their id in one profile, within each key's cap. */
#pragma once

#include "base/cache.h"
#include "base/strpool.h"
#include "formats/profile.h"
#include "remote/labels.h"

struct label_ids {
	struct cache by_hash;
	struct strpool values[LABEL_KEY_COUNT]; /* those that each key has had */
};

void label_ids_init(struct label_ids *ids);

/* Forgets the profile.  `ids` may then serve another. */
void label_ids_clear(struct label_ids *ids);

uint32_t label_ids_get(struct label_ids *ids, struct profile *profile, const struct labels *labels);
