/* census.c - the objects in Ruby's heap, and their bytes, by class.
 *
 * Strings, arrays and hashes are measured one by one.  For the rest, Ruby's own measure is
 * evaluated on a few of each class. */
#include <sys/param.h>

#include "base/guard.h"
#include "remote/ruby/heap.h"
#include "remote/ruby/st_table.h"
#include "remote/ruby/values.h"

enum {
	OBJECTS_MEASURED = 7,   /* of each class */
	OBJECTS_COMPARED = 500, /* of each type, at most */
	DISAGREEMENTS_MAX = 20,
	GROUPS_MAX = 64 << 10,
	CLASSES_REMEMBERED = 64 << 10,

	/* Words of a slot.  An owner's address may stand in place of the capacity. */
	STRING_CAPACITY = 4,
	ARRAY_CAPACITY = 3,
	STRING_NOT_OWNED = 1 << 30,

	SMALL_HASH_PAIRS = 8,
};

struct group {
	const char *name; /* interned */
	uint64_t type;

	uint64_t objects, bytes;
	uint64_t unmeasured;
	uint64_t measured[OBJECTS_MEASURED]; /* bytes beyond the slot */
	size_t measured_count;
};

struct counter {
	struct ruby_vm *vm;
	struct census *census;
	uint64_t size_max;
	struct table pages; /* their addresses */
	struct table groups;
	struct cache group_of_class;
	struct strpool names;
	struct comparison {
		unsigned made, disagreements;
		bool has_agreed;
	} comparisons[TYPE_HASH + 1]; /* of lspy's measure with Ruby's, by type */
};

/* One slot, in our copy of its page. */
struct slot {
	addr_t address;
	const uint64_t *words;
	size_t size;
};

static addr_t page_of(const struct counter *counter, addr_t address)
{
	return address - address % ruby_field(counter->vm, RUBY_PAGE_SIZE);
}

/* The flag that says so has moved between versions, but an owner is always an object. */
static bool is_owner(const struct counter *counter, uint64_t word)
{
	addr_t page = page_of(counter, word);

	return page && table_find(&counter->pages, &page);
}

static uint64_t string_bytes(const struct counter *counter, struct slot slot)
{
	if (!(slot.words[0] & STRING_NOT_EMBEDDED) || slot.words[0] & STRING_NOT_OWNED ||
	    slot.size <= STRING_CAPACITY * WORD || is_owner(counter, slot.words[STRING_CAPACITY]))
		return 0;
	return slot.words[STRING_CAPACITY] + 1;
}

/* One that others share has a count of them in place of its capacity. */
static uint64_t array_bytes(const struct counter *counter, struct slot slot)
{
	if (slot.words[0] & ARRAY_EMBEDDED || is_owner(counter, slot.words[ARRAY_CAPACITY]))
		return 0;
	return MAX(slot.words[ARRAY_CAPACITY], slot.words[ARRAY_LENGTH / WORD]) * WORD;
}

static uint64_t hash_bytes_of(const struct counter *counter, struct slot slot)
{
	const struct ruby_vm *vm = counter->vm;
	bool is_large = slot.words[0] & HASH_IS_LARGE;
	addr_t apart = slot.words[HASH_TABLE_POINTER / WORD];
	struct ruby_st_table table;

	if (!ruby_has(vm, RUBY_HASH_EMBEDS))
		return 0;
	if (ruby_field(vm, RUBY_HASH_EMBEDS)) {
		struct buffer_memory copy = buffer_memory(slot.address, slot.words, slot.size);

		return is_large && ruby_st_table_read(&copy.memory,
						      slot.address + HASH_EMBEDDED_TABLE, &table)
			       ? table.bytes
			       : 0;
	}
	if (!is_large)
		return apart ? SMALL_HASH_PAIRS * ruby_field(vm, RUBY_HASH_PAIR_SIZE) : 0;
	return ruby_st_table_read(vm->base.space->memory, apart, &table)
		       ? table.head_size + table.bytes
		       : 0;
}

static uint64_t (*const measures[])(const struct counter *counter, struct slot slot) = {
	[TYPE_STRING] = string_bytes,
	[TYPE_ARRAY] = array_bytes,
	[TYPE_HASH] = hash_bytes_of,
};

/* Objects without a class are those that Ruby hides from programs. */
static const char *classless_name(enum object_type type)
{
	static const char *const names[] = {
		[TYPE_STRING] = "[hidden String]",
		[TYPE_ARRAY] = "[hidden Array]",
		[TYPE_HASH] = "[hidden Hash]",
	};

	if (type == TYPE_ISEQ)
		return "[code]";
	return type < ARRAY_SIZE(names) && names[type] ? names[type] : "[internal]";
}

static const char *name_class(struct counter *counter, struct slot slot, enum object_type type,
			      addr_t class)
{
	struct ruby_text name;

	if (type == TYPE_CLASS)
		return strpool_intern(&counter->names, "Class");
	if (!class)
		return strpool_intern(&counter->names, classless_name(type));
	if (counter->groups.count >= GROUPS_MAX) {
		counter->census->is_cut = true;
		return strpool_intern(&counter->names, "[other classes]");
	}
	if (!ruby_value_class_name(counter->vm, slot.address, &name))
		return strpool_intern(&counter->names, "[anonymous class]");
	return strpool_intern_part(&counter->names, name.bytes, name.size);
}

static struct group *group_of(struct counter *counter, struct slot slot, enum object_type type)
{
	/* Each class has a metaclass of its own, and an internal object has other things there. */
	addr_t class =
		type < TYPE_UNDEF && type != TYPE_CLASS ? slot.words[OBJECT_CLASS / WORD] : 0;
	uint64_t key = class ? class : type;
	uint32_t *known = cache_get(&counter->group_of_class, key);

	if (known && ((struct group *)table_at(&counter->groups, *known))->type == type)
		return table_at(&counter->groups, *known);

	struct group group = { name_class(counter, slot, type, class), .type = type };
	uint32_t id = table_intern(&counter->groups, &group);
	*(uint32_t *)cache_put(&counter->group_of_class, key) = id;
	return table_at(&counter->groups, id);
}

static uint64_t measure_by_ruby(struct counter *counter, struct group *group, struct slot slot)
{
	if (group->measured_count == OBJECTS_MEASURED) {
		group->unmeasured++;
		return 0;
	}

	uint64_t size = ruby_accessor_call(counter->vm, RUBY_OBJECT_SIZE, slot.address, 0);
	uint64_t beyond = size > slot.size && size <= counter->size_max ? size - slot.size : 0;
	group->measured[group->measured_count++] = beyond;
	return beyond;
}

/* Ruby's own measure also counts what lspy does not, such as instance variables.  So only a type
 * on which they never agree is a misfit. */
static void compare_measures(struct counter *counter, struct slot slot, enum object_type type,
			     uint64_t beyond)
{
	struct comparison *comparison = &counter->comparisons[type];

	if (comparison->has_agreed || comparison->made == OBJECTS_COMPARED)
		return;
	comparison->made++;

	uint64_t size = ruby_accessor_call(counter->vm, RUBY_OBJECT_SIZE, slot.address, 0);
	comparison->has_agreed = beyond && size == slot.size + beyond;
	comparison->disagreements += size && size != slot.size + beyond;
}

static void count_slot(struct counter *counter, struct slot slot)
{
	enum object_type type = ruby_type_in(slot.words[0]);

	if (type == TYPE_NONE || type == TYPE_MOVED)
		return;

	struct group *group = group_of(counter, slot, type);
	bool has_measure = type < ARRAY_SIZE(measures) && measures[type];
	uint64_t beyond =
		has_measure ? measures[type](counter, slot) : measure_by_ruby(counter, group, slot);

	if (has_measure)
		compare_measures(counter, slot, type, beyond);
	group->objects++;
	group->bytes += slot.size;
	if (beyond <= counter->size_max)
		group->bytes += beyond;
	else
		counter->census->missed++;
}

static void count_page(struct counter *counter, struct ruby_page page, uint64_t *copy)
{
	size_t size = (size_t)page.slot_size * page.slot_count;

	if (!mem_read(counter->vm->base.space->memory, page.first_slot, copy, size)) {
		counter->census->missed += page.slot_count;
		return;
	}
	ruby_objects_refresh(counter->vm);
	for (size_t at = 0; at < size; at += page.slot_size)
		count_slot(counter,
			   (struct slot){ page.first_slot + at, copy + at / WORD, page.slot_size });
}

typedef VEC(struct ruby_page) page_list;

/* The list is copied at once, since it moves as pages come and go. */
static void list_pages(struct counter *counter, page_list *pages)
{
	struct ruby_vm *vm = counter->vm;
	struct addr_range list = ruby_pages_list(vm);
	size_t count =
		MIN(range_size(list) / WORD, counter->size_max / ruby_field(vm, RUBY_PAGE_SIZE));
	AUTO(free) addr_t *records = xcalloc(count + 1, WORD);
	struct ruby_page page;

	if (!mem_read(vm->base.space->memory, list.start, records, count * WORD)) {
		counter->census->missed++;
		return;
	}
	for (size_t i = 0; i < count; i++) {
		if (!ruby_page_read(vm, records[i], &page)) {
			counter->census->missed += !ruby_page_is_empty(vm, records[i]);
			continue;
		}

		addr_t start = page_of(counter, page.first_slot);
		if (table_find(&counter->pages, &start))
			continue;
		table_add(&counter->pages, &start);
		*VEC_PUSH(*pages) = page;
	}
}

/* The median stands for the others, so that one huge object is not taken for many. */
static void add_row(struct counter *counter, struct group *group)
{
	qsort(group->measured, group->measured_count, sizeof *group->measured, compare_first_words);

	uint64_t typical = group->measured[group->measured_count / 2];
	uint64_t estimate = MIN(group->unmeasured * typical, counter->size_max);
	struct census_row row = { { group->name }, 1, group->objects, group->bytes + estimate };

	counter->census->add(counter->census, &row);
	counter->census->found += group->objects;
}

void ruby_take_census(struct vm *base, struct census *census)
{
	struct counter counter = {
		ruby_vm_of(base),
		census,
		space_writable_size(base->space),
		TABLE_OF_KEYS(addr_t),
		TABLE_OF(struct group, objects),
		.group_of_class = CACHE_OF(uint32_t, CLASSES_REMEMBERED, NULL),
	};
	AUTO(free) uint64_t *copy = xmalloc(RUBY_PAGE_SIZE_MAX);
	page_list pages = { 0 };

	census->measure = CENSUS_OBJECTS;
	census->caveat = "objects that are garbage count until Ruby sweeps them";
	census->expected += ruby_live_objects(counter.vm);
	list_pages(&counter, &pages);
	for (size_t i = 0; i < pages.count; i++)
		count_page(&counter, pages.items[i], copy);
	for (uint32_t id = 1; id <= counter.groups.count; id++)
		add_row(&counter, table_at(&counter.groups, id));
	for (size_t type = 0; type < ARRAY_SIZE(counter.comparisons); type++)
		census->has_wrong_sizes |=
			!counter.comparisons[type].has_agreed &&
			counter.comparisons[type].disagreements > DISAGREEMENTS_MAX;

	free(pages.items);
	table_deinit(&counter.pages);
	table_deinit(&counter.groups);
	cache_clear(&counter.group_of_class);
	strpool_deinit(&counter.names);
}
