#include "remote/ruby/id_table.h"

#include <sys/param.h>

#include "remote/ruby/st_table.h"

struct id_table {
	uint32_t capacity, count, used;
	addr_t items;
};

struct id_item {
	uint32_t serial, collision;
	uint64_t value;
};

void ruby_id_table_list(struct memory *memory, addr_t address, size_t places_max,
			ruby_variable_list *list)
{
	struct id_table table;
	struct id_item item;

	list->count = 0;
	if (!address || address % WORD || !mem_read(memory, address, &table, sizeof table) ||
	    !table.count || table.count > table.used || table.used > table.capacity ||
	    table.capacity > places_max || !powerof2(table.capacity))
		return;
	for (size_t i = 0; i < table.capacity; i++) {
		if (!mem_read(memory, table.items + i * sizeof item, &item, sizeof item))
			break;
		if (item.serial)
			*VEC_PUSH(*list) = (struct ruby_variable){ (uint64_t)item.serial
									   << RUBY_ID_SERIAL_SHIFT,
								   item.value };
	}
	/* A table of another shape would not add up. */
	if (list->count != table.count)
		list->count = 0;
}

static void list_st_table(struct memory *memory, addr_t address, size_t places_max,
			  ruby_variable_list *list)
{
	struct ruby_st_table table;
	struct ruby_st_entry entry;

	list->count = 0;
	if (!address || !ruby_st_table_read(memory, address, &table) ||
	    range_size(table.entries) > places_max * sizeof entry)
		return;
	for (addr_t at = table.entries.start;
	     at < table.entries.end && mem_read(memory, at, &entry, sizeof entry);
	     at += sizeof entry)
		if (entry.hash != DELETED_HASH)
			*VEC_PUSH(*list) = (struct ruby_variable){ entry.key, entry.value };
}

void ruby_id_table_list_fiber_locals(const struct ruby_vm *vm, struct memory *memory,
				     addr_t context, size_t places_max, ruby_variable_list *list)
{
	addr_t table = ruby_member(vm, memory, context, RUBY_EC_LOCALS);

	/* Before Ruby 3, they are in the kind of table that a hash has. */
	if (ruby_has(vm, RUBY_EC_GLOBAL))
		list_st_table(memory, table, places_max, list);
	else
		ruby_id_table_list(memory, table, places_max, list);
}
