/* st_table.h - the table behind a hash of more than eight pairs. */
#pragma once

#include "base/memory.h"

#define DELETED_HASH UINT64_MAX

struct ruby_st_entry {
	uint64_t hash, key, value;
};

struct ruby_st_table {
	struct addr_range entries; /* those in use, and the deleted ones among them */
	uint64_t bytes;            /* that it has allocated for entries and bins */
	size_t head_size;
};

/* The head has lost a word twice since Ruby 4.0.  A head fits only its own shape, so each is tried.
 * False if none fits. */
bool ruby_st_table_read(struct memory *memory, addr_t address, struct ruby_st_table *table);
