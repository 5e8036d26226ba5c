/* search.h - visiting each object that Ruby's roots lead to, once, by its shortest path.
 *
 * An object's references are those that Ruby's own marker reports, which is run in the emulator.
 * So no layout is needed of any type, not even of an extension's. */
#pragma once

#include "remote/heap/paths.h"
#include "remote/heap/queue.h"
#include "remote/ruby/slots.h"
#include "remote/ruby/variables.h"

struct ruby_search {
	struct ruby_slots *slots;
	struct ruby_calls *calls;
	struct heap_paths *paths;
	struct census *census;
	struct ruby_variables variables;

	/* Code waits until all data is claimed, or its caches would seem to hold that data. */
	struct heap_queue data, code;
	heap_way code_way;

	addr_t list_references, take_reference; /* a function, and the hook for it */
	struct {
		heap_way way;
		const char *step; /* to add to that for the first new reference; may be NULL */
		addr_t class;
		size_t references, strays; /* the latter in a row, to no object */
	} holder;                          /* the object that is being opened */
	struct cache leaves, steps;
};

/* The calls must have an emulator. */
void ruby_search_init(struct ruby_search *search, struct ruby_slots *slots,
		      struct heap_paths *paths, struct census *census);
void ruby_search_deinit(struct ruby_search *search);

/* Queues an object that the caller has claimed. */
void ruby_search_queue(struct ruby_search *search, addr_t object, heap_way way);

/* Queues the locals of a frame or closure, each under a step such as `listen:order`. */
void ruby_search_add_locals(struct ruby_search *search, addr_t iseq, addr_t ep, heap_way way);

/* Open what is queued, and all that it leads to. */
void ruby_search_data(struct ruby_search *search);
void ruby_search_code(struct ruby_search *search);
