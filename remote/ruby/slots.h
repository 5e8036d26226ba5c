/* slots.h - the slots of Ruby's heap: which addresses are objects, of what class, and how large. */
#pragma once

#include "base/strpool.h"
#include "remote/heap/paths.h"
#include "remote/ruby/calls.h"
#include "remote/ruby/heap.h"
#include "remote/ruby/objects.h"

enum {
	RUBY_SLOT_WORDS = 12 /* that are read of an object */
};

struct ruby_slot {
	addr_t address;
	size_t size;
	enum object_type type;
	uint64_t words[RUBY_SLOT_WORDS];
};

struct ruby_slots {
	struct ruby_calls *calls;
	uint64_t size_max;
	struct table pages;
	uint64_t unreadable;     /* pages */
	uint64_t measured_bytes; /* of the slots alone */

	struct cache class_names;
	struct strpool names;
	struct ruby_comparison {
		unsigned made, disagreements;
		bool has_agreed;
	} comparisons[TYPE_HASH + 1]; /* of lspy's measure with Ruby's, by type */
};

/* Lists the pages.  Objects in later ones are not known. */
void ruby_slots_init(struct ruby_slots *slots, struct ruby_calls *calls);
void ruby_slots_deinit(struct ruby_slots *slots);

enum ruby_claim {
	RUBY_CLAIM_NEW,
	RUBY_CLAIM_TAKEN,
	RUBY_CLAIM_NO_SLOT,
};

/* Marks a slot as reached, without reading it. */
enum ruby_claim ruby_slots_claim(struct ruby_slots *slots, uint64_t value);

/* False if there is no slot, or it is free. */
bool ruby_slots_read(struct ruby_slots *slots, addr_t address, struct ruby_slot *slot);

/* Equal names have one address, which is valid until the slots are dropped. */
const char *ruby_slots_class_name(struct ruby_slots *slots, const struct ruby_slot *slot);

/* The slot and what the object owns outside it.  False if only the slot is known.
 * What garbage points to may have been freed, so Ruby's own measure is run only if `is_alive`. */
bool ruby_slots_measure(struct ruby_slots *slots, const struct ruby_slot *slot, bool is_alive,
			uint64_t *bytes);

/* Counts under `way` the objects that were never claimed. */
void ruby_slots_count_unclaimed(struct ruby_slots *slots, struct heap_paths *paths, heap_way way,
				struct census *census);

/* Tells the census how large the pages are, how much of that was measured, and whether lspy's
 * measure of strings, arrays or hashes has never agreed with Ruby's. */
void ruby_slots_describe_store(const struct ruby_slots *slots, struct census *census);
