/* id_table.h - the tables in which Ruby keeps values by name: constants, globals, fiber-locals. */
#pragma once

#include "remote/ruby/vm.h"

enum {
	RUBY_ID_SERIAL_SHIFT = 4, /* Below that in an ID is its kind, which no name depends on. */
};

struct ruby_variable {
	uint64_t id, value;
};

typedef VEC(struct ruby_variable) ruby_variable_list;

/* These replace what `list` had.  It is left empty unless the table is sound, and has at most
 * `places_max` places. */
void ruby_id_table_list(struct memory *memory, addr_t address, size_t places_max,
			ruby_variable_list *list);
void ruby_id_table_list_fiber_locals(const struct ruby_vm *vm, struct memory *memory,
				     addr_t context, size_t places_max, ruby_variable_list *list);
