#include "remote/ruby/slots.h"

#include <sys/param.h>

#include "remote/ruby/st_table.h"
#include "remote/ruby/values.h"

enum {
	OBJECTS_COMPARED = 500, /* of each type, at most */
	DISAGREEMENTS_MAX = 20,
	NAMES_MAX = 64 << 10,
	CLASSES_REMEMBERED = 64 << 10,
	SLOTS_MAX = RUBY_PAGE_SIZE_MAX / RUBY_SLOT_SIZE_MIN, /* in a page */

	/* Words of a slot.  An owner's address may stand in place of the capacity. */
	STRING_CAPACITY = 4,
	ARRAY_CAPACITY = 3,
	STRING_NOT_OWNED = 1 << 30,

	SMALL_HASH_PAIRS = 8,
};

struct known_page {
	addr_t start;
	struct ruby_page page;
	uint8_t claimed[SLOTS_MAX / NBBY];
};

static addr_t page_of(const struct ruby_slots *slots, addr_t address)
{
	return address & -ruby_field(slots->calls->vm, RUBY_PAGE_SIZE);
}

/* The list is copied at once, since it moves as pages come and go. */
static void list_pages(struct ruby_slots *slots)
{
	struct ruby_vm *vm = slots->calls->vm;
	struct addr_range list = ruby_pages_list(vm);
	size_t count =
		MIN(range_size(list) / WORD, slots->size_max / ruby_field(vm, RUBY_PAGE_SIZE));
	AUTO(free) addr_t *records = xcalloc(count + 1, WORD);
	struct known_page known = { 0 };

	if (!mem_read(vm->base.space->memory, list.start, records, count * WORD)) {
		slots->unreadable++;
		return;
	}
	for (size_t i = 0; i < count; i++) {
		if (!ruby_page_read(vm, records[i], &known.page)) {
			slots->unreadable += !ruby_page_is_empty(vm, records[i]);
			continue;
		}
		known.start = page_of(slots, known.page.first_slot);
		table_intern(&slots->pages, &known);
	}
}

void ruby_slots_init(struct ruby_slots *slots, struct ruby_calls *calls)
{
	*slots = (struct ruby_slots){
		calls,
		space_writable_size(calls->vm->base.space),
		TABLE_OF(struct known_page, page),
		.class_names = CACHE_OF(const char *, CLASSES_REMEMBERED, NULL),
	};
	list_pages(slots);
}

void ruby_slots_deinit(struct ruby_slots *slots)
{
	table_deinit(&slots->pages);
	cache_clear(&slots->class_names);
	strpool_deinit(&slots->names);
}

/* NULL unless a slot starts at the address. */
static struct known_page *find(const struct ruby_slots *slots, addr_t address, size_t *index)
{
	addr_t start = page_of(slots, address);
	uint32_t id = table_find(&slots->pages, &start);
	struct known_page *known = id ? table_at(&slots->pages, id) : NULL;

	if (!known)
		return NULL;

	uint32_t offset = (uint32_t)(address - known->page.first_slot);
	*index = offset / known->page.slot_size;
	return offset % known->page.slot_size || *index >= known->page.slot_count ? NULL : known;
}

enum ruby_claim ruby_slots_claim(struct ruby_slots *slots, uint64_t value)
{
	size_t index;
	struct known_page *known = find(slots, value, &index);

	if (!known)
		return RUBY_CLAIM_NO_SLOT;
	if (isset(known->claimed, index))
		return RUBY_CLAIM_TAKEN;
	setbit(known->claimed, index);
	return RUBY_CLAIM_NEW;
}

static bool read_slot(struct ruby_slots *slots, addr_t address, size_t size, struct ruby_slot *slot)
{
	*slot = (struct ruby_slot){ address, .size = size };
	if (!mem_read(slots->calls->memory, address, slot->words, MIN(size, sizeof slot->words)))
		return false;
	slot->type = ruby_type_in(slot->words[0]);
	return slot->type != TYPE_NONE;
}

bool ruby_slots_read(struct ruby_slots *slots, addr_t address, struct ruby_slot *slot)
{
	size_t index;
	const struct known_page *known = find(slots, address, &index);

	return known && read_slot(slots, address, known->page.slot_size, slot);
}

/* The flag that says so has moved between versions, but an owner is always an object. */
static bool is_owner(const struct ruby_slots *slots, uint64_t word)
{
	addr_t page = page_of(slots, word);

	return page && table_find(&slots->pages, &page);
}

static uint64_t string_bytes(const struct ruby_slots *slots, const struct ruby_slot *slot)
{
	if (!(slot->words[0] & STRING_NOT_EMBEDDED) || slot->words[0] & STRING_NOT_OWNED ||
	    slot->size <= STRING_CAPACITY * WORD || is_owner(slots, slot->words[STRING_CAPACITY]))
		return 0;
	return slot->words[STRING_CAPACITY] + 1;
}

/* One that others share has a count of them in place of its capacity. */
static uint64_t array_bytes(const struct ruby_slots *slots, const struct ruby_slot *slot)
{
	if (slot->words[0] & ARRAY_EMBEDDED || is_owner(slots, slot->words[ARRAY_CAPACITY]))
		return 0;
	return MAX(slot->words[ARRAY_CAPACITY], slot->words[ARRAY_LENGTH / WORD]) * WORD;
}

static uint64_t hash_bytes_of(const struct ruby_slots *slots, const struct ruby_slot *slot)
{
	const struct ruby_vm *vm = slots->calls->vm;
	bool is_large = slot->words[0] & HASH_IS_LARGE;
	addr_t apart = slot->words[HASH_TABLE_POINTER / WORD];
	struct ruby_st_table table;

	if (!ruby_has(vm, RUBY_HASH_EMBEDS))
		return 0;
	if (ruby_field(vm, RUBY_HASH_EMBEDS)) {
		struct buffer_memory copy =
			buffer_memory(slot->address, slot->words, sizeof slot->words);

		return is_large && ruby_st_table_read(&copy.memory,
						      slot->address + HASH_EMBEDDED_TABLE, &table)
			       ? table.bytes
			       : 0;
	}
	if (!is_large)
		return apart ? SMALL_HASH_PAIRS * ruby_field(vm, RUBY_HASH_PAIR_SIZE) : 0;
	return ruby_st_table_read(vm->base.space->memory, apart, &table)
		       ? table.head_size + table.bytes
		       : 0;
}

static uint64_t (*const measures[])(const struct ruby_slots *slots,
				    const struct ruby_slot *slot) = {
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

static const char *name_class(struct ruby_slots *slots, const struct ruby_slot *slot, addr_t class)
{
	struct ruby_text name;

	if (slot->type == TYPE_CLASS)
		return strpool_intern(&slots->names, "Class");
	if (!class)
		return strpool_intern(&slots->names, classless_name(slot->type));
	if (strpool_count(&slots->names) >= NAMES_MAX)
		return strpool_intern(&slots->names, "[other classes]");
	ruby_objects_refresh(slots->calls->vm);
	if (!ruby_value_class_name(slots->calls->vm, slot->address, &name))
		return strpool_intern(&slots->names, "[anonymous class]");
	return strpool_intern_part(&slots->names, name.bytes, name.size);
}

const char *ruby_slots_class_name(struct ruby_slots *slots, const struct ruby_slot *slot)
{
	/* Each class has a metaclass of its own, and an internal object has other things there. */
	bool has_class = slot->type < TYPE_UNDEF && slot->type != TYPE_CLASS;
	addr_t class = has_class ? slot->words[OBJECT_CLASS / WORD] : 0;
	const char **name = cache_get_or_put(&slots->class_names, class ? class : slot->type);

	if (!*name)
		*name = name_class(slots, slot, class);
	return *name;
}

/* Ruby's own measure also counts what lspy does not, such as instance variables.  So only a type
 * on which they never agree is a misfit. */
static void compare_measures(struct ruby_slots *slots, const struct ruby_slot *slot, uint64_t bytes)
{
	struct ruby_comparison *comparison = &slots->comparisons[slot->type];

	if (comparison->has_agreed || comparison->made == OBJECTS_COMPARED)
		return;
	comparison->made++;

	uint64_t size = ruby_calls_ask(slots->calls, RUBY_OBJECT_SIZE, slot->address);
	comparison->has_agreed = bytes > slot->size && size == bytes;
	comparison->disagreements += size && size != bytes;
}

bool ruby_slots_measure(struct ruby_slots *slots, const struct ruby_slot *slot, bool is_alive,
			uint64_t *bytes)
{
	bool has_measure = slot->type < ARRAY_SIZE(measures) && measures[slot->type];

	if (has_measure)
		*bytes = slot->size + measures[slot->type](slots, slot);
	else
		*bytes = is_alive ? ruby_calls_ask(slots->calls, RUBY_OBJECT_SIZE, slot->address)
				  : 0;
	if (has_measure && is_alive)
		compare_measures(slots, slot, *bytes);
	slots->measured_bytes += slot->size;

	bool is_known = *bytes && *bytes <= slots->size_max;
	*bytes = is_known ? MAX(*bytes, slot->size) : slot->size;
	return is_known;
}

void ruby_slots_count_unclaimed(struct ruby_slots *slots, struct heap_paths *paths, heap_way way,
				struct census *census)
{
	struct ruby_slot slot;
	uint64_t bytes;

	for (uint32_t id = 1; id <= slots->pages.count; id++) {
		const struct known_page *known = table_at(&slots->pages, id);
		struct ruby_page page = known->page;

		for (size_t i = 0; i < page.slot_count; i++) {
			if (isset(known->claimed, i) ||
			    !read_slot(slots, page.first_slot + i * page.slot_size, page.slot_size,
				       &slot) ||
			    slot.type == TYPE_MOVED)
				continue;
			census_note_object(census);
			ruby_slots_measure(slots, &slot, false, &bytes);
			heap_paths_count(paths, way, ruby_slots_class_name(slots, &slot), bytes);
		}
	}
}

void ruby_slots_describe_store(const struct ruby_slots *slots, struct census *census)
{
	const struct known_page *any = slots->pages.count ? table_at(&slots->pages, 1) : NULL;
	uint64_t size = slots->pages.count * ruby_field(slots->calls->vm, RUBY_PAGE_SIZE);

	census->store.address = any ? any->start : 0;
	census->store.used_bytes = slots->measured_bytes;
	census->store.free_bytes = size - MIN(slots->measured_bytes, size);
	census->missed += slots->unreadable;
	census->has_wrong_sizes = false;
	for (size_t type = 0; type < ARRAY_SIZE(slots->comparisons); type++)
		census->has_wrong_sizes |=
			!slots->comparisons[type].has_agreed &&
			slots->comparisons[type].disagreements > DISAGREEMENTS_MAX;
}
