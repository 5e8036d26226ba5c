/* heap.h - Ruby's heap as a whole: its pages, the counters of GC.stat, and a census by holder. */
#pragma once

#include "remote/ruby/vm.h"

/* pages.c */

enum {
	RUBY_SLOT_SIZE_MIN = 32,
	RUBY_PAGE_SIZE_MAX = 64 << 10,
};

struct ruby_page {
	addr_t first_slot;
	uint32_t slot_size, slot_count;
};

/* Sets the layout's fields of pages, if it finds their list. */
void ruby_pages_probe(struct ruby_vm *vm);

/* Where the addresses of the pages' records are, just now. */
struct addr_range ruby_pages_list(const struct ruby_vm *vm);

bool ruby_page_read(const struct ruby_vm *vm, addr_t record, struct ruby_page *page);

/* From 3.4, a page that awaits its next use has no slots, and so cannot be read. */
bool ruby_page_is_empty(const struct ruby_vm *vm, addr_t record);

/* counters.c */

bool ruby_read_counters(struct vm *base, struct vm_counters *counters);

/* GC.stat's objects made less those freed; 0 if that is not known. */
uint64_t ruby_live_objects(const struct ruby_vm *vm);

/* census.c */

void ruby_take_census(struct vm *base, struct census *census);
