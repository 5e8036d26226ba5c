/* lines.h - from a pc to a line of source. */
#pragma once

#include "remote/ruby/vm.h"

struct line_table {
	struct addr_range code;
	addr_t entries, ranks;
	uint32_t count, entry_size;
};

static inline bool ruby_lines_are_known(const struct ruby_vm *vm)
{
	return ruby_has(vm, RUBY_LINE_SIZE);
}

/* For a build whose code did not show its line tables.  It learns their place and the size of an
 * entry, if only one choice fits this body. */
void ruby_lines_probe(struct ruby_vm *vm, struct memory *memory, addr_t body);

/* The table is empty until lines are known. */
bool ruby_lines_read_table(const struct ruby_vm *vm, struct memory *memory, addr_t body,
			   struct line_table *table);

/* Whether the last instruction belongs to the last entry. */
bool ruby_lines_table_is_sound(struct memory *memory, const struct line_table *table);

/* The line of the instruction before `pc`; 0 if there is none. */
int32_t ruby_lines_find(struct memory *memory, const struct line_table *table, addr_t pc);
