/* fiber_locals.c - labels from what a Ruby program keeps in Thread.current[].
 *
 * The table is read at the moment of the sample: a little later it may be the next request's. */
#include <sys/param.h>

#include "remote/hosts/framework.h"
#include "remote/ruby/paths.h"
#include "remote/ruby/st_table.h"

enum {
	PLACES_MAX = 256,
	ID_SCOPE_BITS = 4, /* Below them in an ID is its kind, which no name depends on. */
};

/* From Ruby 3. */
struct id_table {
	uint32_t capacity, count, used;
	addr_t items;
};

struct id_item {
	uint32_t serial, collides;
	uint64_t value;
};

struct fiber_locals {
	struct host host;
	uint64_t read_in; /* a walk */
	struct {
		uint64_t id, value;
	} entries[PLACES_MAX];
	size_t count;
};

static void add_entry(struct fiber_locals *locals, uint64_t id, uint64_t value)
{
	locals->entries[locals->count].id = id;
	locals->entries[locals->count].value = value;
	locals->count++;
}

static void read_id_table(struct fiber_locals *locals, struct memory *memory, addr_t address)
{
	struct id_item items[PLACES_MAX];
	struct id_table table;

	if (!mem_read(memory, address, &table, sizeof table) || table.count > table.used ||
	    table.used > table.capacity || table.capacity > PLACES_MAX ||
	    !mem_read(memory, table.items, items, table.capacity * sizeof *items))
		return;
	for (size_t i = 0; i < table.capacity; i++)
		if (items[i].serial)
			add_entry(locals, (uint64_t)items[i].serial << ID_SCOPE_BITS,
				  items[i].value);
	/* A table of another shape would not add up. */
	if (locals->count != table.count)
		locals->count = 0;
}

static void read_st_table(struct fiber_locals *locals, struct memory *memory, addr_t address)
{
	struct ruby_st_table table;
	struct ruby_st_entry entry;

	if (!ruby_st_table_read(memory, address, &table))
		return;

	size_t places = MIN((table.entries.end - table.entries.start) / sizeof entry, PLACES_MAX);
	/* That hash marks an entry that has been deleted. */
	for (size_t i = 0; i < places; i++)
		if (mem_read(memory, table.entries.start + i * sizeof entry, &entry,
			     sizeof entry) &&
		    entry.hash != UINT64_MAX)
			add_entry(locals, entry.key, entry.value);
}

static void walk_host(struct host *host, struct walk *walk)
{
	struct fiber_locals *locals = CONTAINER_OF(host, struct fiber_locals, host);
	const struct ruby_vm *vm = ruby_vm_of(host->vm);

	if (!label_paths_next(walk->in.requests.chosen, PATH_FIBER_LOCALS, NULL) ||
	    vm->notes.serial != walk->in.serial)
		return;

	addr_t table = ruby_member(vm, walk->in.memory, vm->notes.context.address, RUBY_EC_LOCALS);
	locals->read_in = walk->in.serial;
	locals->count = 0;
	if (table && ruby_has(vm, RUBY_EC_GLOBAL))
		read_st_table(locals, walk->in.memory, table);
	else if (table)
		read_id_table(locals, walk->in.memory, table);
}

static uint64_t find_value(const struct fiber_locals *locals, struct ruby_vm *vm, const char *key)
{
	struct ruby_text name;

	for (size_t i = 0; vm->spells_ids && i < locals->count; i++) {
		addr_t string = ruby_object_id_string(vm, locals->entries[i].id);

		if (ruby_object_text(vm, vm->recent, string, &name) && ruby_text_is(&name, key))
			return locals->entries[i].value;
	}
	return 0;
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	const struct fiber_locals *locals = CONTAINER_OF(host, struct fiber_locals, host);
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct label_path *path = NULL;

	if (locals->read_in != walk->in.serial || !locals->count)
		return NAMING_DONE;
	while ((path = label_paths_next(walk->in.requests.chosen, PATH_FIBER_LOCALS, path)))
		ruby_path_follow(vm, find_value(locals, vm, path->keys[0].text), path, 1,
				 &stack->labels);
	return framework_conclude(host, walk);
}

const struct host_kind fiber_locals_host = {
	.name = "Thread.current",
	.runtime = &ruby_runtime,
	.size = sizeof(struct fiber_locals),
	.attach = framework_attach,
	.walk = walk_host,
	.label = label,
};
