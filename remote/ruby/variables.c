#include "remote/ruby/variables.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/mask.h"
#include "remote/ruby/envs.h"

enum {
	VARIABLES_MAX = 1 << 18,        /* of one holder */
	PLACES_MAX = 2 * VARIABLES_MAX, /* in their table */
	NAMES_REMEMBERED = 64 << 10,
	NAME_SIZE_MAX = 128,

	CONSTANT_VALUE = 8,  /* offset, in a constant's entry */
	GLOBAL_ENTRY_ID = 8, /* offset; the entry's first word leads to the variable */
	GLOBAL_DATA = 8,     /* offset in that, of the value or of its address */

	CLASS_SEARCHED = 96, /* bytes, for the table of its constants */
	GLOBALS_MIN = 16,    /* Ruby itself defines more. */
};

static void add(struct ruby_variables *variables, uint64_t id, uint64_t value)
{
	if (variables->all.count < VARIABLES_MAX)
		*VEC_PUSH(variables->all) = (struct ruby_variable){ id, value };
}

static void list_id_table(struct ruby_variables *variables, addr_t table)
{
	ruby_id_table_list(variables->calls->memory, table, PLACES_MAX, &variables->all);
}

/* Replaces each value by the word at `offset` behind it. */
static void follow_values(struct ruby_variables *variables, size_t offset)
{
	for (size_t i = 0; i < variables->all.count; i++) {
		uint64_t *value = &variables->all.items[i].value;

		*value = mem_pointer(variables->calls->memory, *value + offset);
	}
}

void ruby_variables_list_constants(struct ruby_variables *variables, addr_t class)
{
	struct memory *memory = variables->calls->memory;
	size_t pointer = variables->constants.pointer;
	addr_t holder = pointer ? mem_pointer(memory, class + pointer) : class;
	bool is_known = variables->constants.is_known && holder;

	list_id_table(variables,
		      is_known ? mem_pointer(memory, holder + variables->constants.offset) : 0);
	follow_values(variables, CONSTANT_VALUE);
}

static bool has_value(const struct ruby_variables *variables, uint64_t value)
{
	for (size_t i = 0; i < variables->all.count; i++)
		if (variables->all.items[i].value == value)
			return true;
	return false;
}

/* Of the tables that Object has, that of constants is the one with String in it. */
static void probe_constants(struct ruby_variables *variables)
{
	struct ruby_calls *calls = variables->calls;
	addr_t object = mem_pointer(calls->memory, ruby_code_symbol(calls->vm, "rb_cObject"));
	addr_t string = mem_pointer(calls->memory, ruby_code_symbol(calls->vm, "rb_cString"));

	variables->constants.is_known = true;
	for (size_t pointer = 0; string && pointer < CLASS_SEARCHED; pointer += WORD) {
		for (size_t offset = 0; pointer != OBJECT_CLASS && offset < CLASS_SEARCHED;
		     offset += WORD) {
			variables->constants.pointer = pointer;
			variables->constants.offset = offset;
			ruby_variables_list_constants(variables, object);
			if (has_value(variables, string))
				return;
		}
	}
	variables->constants.is_known = false;
}

/* Only that of the globals has entries which repeat their own IDs. */
static bool list_global_entries(struct ruby_variables *variables, addr_t table)
{
	size_t repeated = 0;

	list_id_table(variables, table);
	for (size_t i = 0; i < variables->all.count; i++) {
		const struct ruby_variable *entry = &variables->all.items[i];
		uint64_t id = mem_pointer(variables->calls->memory, entry->value + GLOBAL_ENTRY_ID);

		/* The IDs of `$_` and its like are their own serial numbers. */
		repeated += id >> RUBY_ID_SERIAL_SHIFT == entry->id >> RUBY_ID_SERIAL_SHIFT;
	}
	return repeated >= GLOBALS_MIN && repeated > variables->all.count / 2;
}

static bool find_global_entries(struct ruby_variables *variables)
{
	const struct module *module = variables->calls->vm->base.module;
	size_t count;
	const struct segment *segments = image_segments(module->image, &count);

	for (const struct segment *segment = segments; segment < segments + count; segment++) {
		for (addr_t at = roundup(segment->range.start, WORD);
		     segment->writable && at < segment->range.end; at += WORD) {
			addr_t word = mem_pointer(variables->calls->memory, module->bias + at);

			if (!range_contains(module->range, word) &&
			    list_global_entries(variables, word))
				return true;
		}
	}
	return false;
}

void ruby_variables_list_globals(struct ruby_variables *variables)
{
	const struct space *space = variables->calls->vm->base.space;

	if (!find_global_entries(variables))
		variables->all.count = 0;
	follow_values(variables, 0);
	follow_values(variables, GLOBAL_DATA);
	for (size_t i = 0; i < variables->all.count; i++) {
		uint64_t *value = &variables->all.items[i].value;
		const struct mapping *mapping = space_mapping_at(space, *value);

		/* One that C code has defined has the address of its own variable there. */
		if (mapping && mapping->module)
			*value = mem_pointer(variables->calls->memory, *value);
	}
}

static bool take_ivar(void *context, const uint64_t *arguments, uint64_t *result)
{
	add(context, arguments[0], arguments[1]);
	*result = 0; /* ST_CONTINUE */
	return true;
}

void ruby_variables_list_ivars(struct ruby_variables *variables, addr_t object)
{
	variables->all.count = 0;
	ruby_calls_make(variables->calls,
			(struct emulator_call){ variables->list_ivars,
						.arguments = { object, variables->take_ivar } });
}

void ruby_variables_list_locals(struct ruby_variables *variables, addr_t iseq, addr_t ep)
{
	const struct ruby_vm *vm = variables->calls->vm;
	struct memory *memory = variables->calls->memory;
	addr_t body = ruby_member(vm, memory, iseq, RUBY_ISEQ_BODY);
	addr_t ids = ruby_member(vm, memory, body, RUBY_BODY_LOCALS);
	uint64_t count = (uint32_t)ruby_member(vm, memory, body, RUBY_BODY_LOCAL_COUNT);
	addr_t first = ep - offsetof(struct ruby_env, flags) - count * WORD;

	variables->all.count = 0;
	for (size_t i = 0; ids && count <= VARIABLES_MAX && i < count; i++)
		add(variables, mem_pointer(memory, ids + i * WORD),
		    mem_pointer(memory, first + i * WORD));
}

void ruby_variables_list_fiber_locals(struct ruby_variables *variables, addr_t context)
{
	ruby_id_table_list_fiber_locals(variables->calls->vm, variables->calls->memory, context,
					PLACES_MAX, &variables->all);
}

const char *ruby_variables_mask(struct ruby_variables *variables, const struct ruby_text *name)
{
	char plain[NAME_SIZE_MAX], masked[NAME_SIZE_MAX];

	snprintf(plain, sizeof plain, "%.*s", (int)name->size, name->bytes);

	/* The mask would take an instance variable for an address. */
	size_t sigils = strspn(plain, "@$");
	memcpy(masked, plain, sigils + 1);
	mask_name(masked + sigils, sizeof masked - sigils, plain + sigils);
	return strpool_intern(&variables->names, masked);
}

const char *ruby_variables_name(struct ruby_variables *variables, uint64_t id)
{
	struct ruby_calls *calls = variables->calls;
	const char **known = cache_get(&variables->spellings, id);
	struct ruby_text text;

	if (known)
		return *known;
	known = cache_put(&variables->spellings, id);

	addr_t string = calls->vm->spells_ids ? ruby_calls_ask(calls, RUBY_ID_TO_STRING, id) : 0;
	if (ruby_object_text(calls->vm, calls->memory, string, &text) && text.size)
		*known = ruby_variables_mask(variables, &text);
	return *known;
}

void ruby_variables_init(struct ruby_variables *variables, struct ruby_calls *calls)
{
	*variables = (struct ruby_variables){
		.calls = calls,
		.list_ivars = ruby_code_symbol(calls->vm, "rb_ivar_foreach"),
		.take_ivar = emulator_add_hook(calls->emulator, take_ivar, variables),
		.spellings = CACHE_OF(const char *, NAMES_REMEMBERED, NULL),
	};
	probe_constants(variables);
}

void ruby_variables_deinit(struct ruby_variables *variables)
{
	free(variables->all.items);
	cache_clear(&variables->spellings);
	strpool_deinit(&variables->names);
}
