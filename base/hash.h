/* hash.h - a hash for tables and fingerprints. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

/* Folds `value` into `hash`.  Well mixed, and not cryptographic. */
static inline uint64_t hash_word(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
	return hash ^ hash >> 29;
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	const unsigned char *next = bytes;
	uint64_t word;

	hash = hash_word(hash, size);
	for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
		memcpy(&word, next, sizeof word);
		hash = hash_word(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | *next++;
	return hash_word(hash, word);
}

static inline uint64_t hash_text(const char *text)
{
	return hash_bytes(0, text, strlen(text));
}
