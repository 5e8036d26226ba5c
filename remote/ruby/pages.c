/* pages.c - finding the pages of Ruby's heap.
 *
 * A page starts with the address of its record, and the record names the page's first slot.  No
 * other data has that shape, so it serves to find both the list and the fields. */
#include <string.h>
#include <sys/param.h>

#include "remote/ruby/heap.h"

enum {
	OBJSPACE_SEARCHED = 4096,
	RECORD_WORDS = 12,   /* The address of an empty page is the ninth word in Ruby 4.1. */
	RECORDS_TRIED = 256, /* spread over the list, since many pages may be empty */
	RECORDS_POLLED = 16,
	SMALL_PAGE = 16 << 10,
	PAGE_SLACK = 64, /* Old versions leave this to malloc at most. */
	PAGES_MAX = 16 << 20,
	OLD_SLOT_SIZE = 40,
	BLOCK_HEADER = 2 * WORD, /* a count and a capacity */
};

/* Where a record has the number of its slots.  From 3.1 their size varies, and comes before it, at
 * the start of a word: the first, and from 4.1 the fourth. */
enum {
	COUNT_AFTER_SIZE = 2
};
static const uint8_t count_offsets[] = { 0,
					 COUNT_AFTER_SIZE,
					 WORD,
					 WORD + COUNT_AFTER_SIZE,
					 2 * WORD + COUNT_AFTER_SIZE,
					 3 * WORD + COUNT_AFTER_SIZE,
					 4 * WORD + COUNT_AFTER_SIZE };

struct record_shape {
	size_t first_slot, count; /* offsets */
};

static uint16_t short_at(const addr_t *record, size_t offset)
{
	uint16_t value;

	memcpy(&value, (const char *)record + offset, sizeof value);
	return value;
}

/* The size of the page that these slots fill; 0 if they fill none. */
static uint32_t filled_size(struct ruby_page page)
{
	static const uint32_t sizes[] = { SMALL_PAGE, RUBY_PAGE_SIZE_MAX };
	uint64_t end = page.first_slot % SMALL_PAGE + (uint64_t)page.slot_size * page.slot_count;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (page.slot_size >= RUBY_SLOT_SIZE_MIN && page.slot_size % WORD == 0 &&
		    sizes[i] - end < page.slot_size + PAGE_SLACK)
			return sizes[i];
	return 0;
}

static bool read_record(struct memory *memory, addr_t address, struct record_shape shape,
			struct ruby_page *page)
{
	addr_t record[RECORD_WORDS];

	if (!address || !mem_read(memory, address, record, sizeof record))
		return false;
	*page = (struct ruby_page){
		record[shape.first_slot / WORD],
		shape.count % WORD == COUNT_AFTER_SIZE
			? short_at(record, shape.count - COUNT_AFTER_SIZE)
			: OLD_SLOT_SIZE,
		short_at(record, shape.count),
	};
	return filled_size(*page);
}

/* Whether `within` lies in a page that starts with the address of `record`. */
static bool leads_back(struct memory *memory, addr_t within, addr_t record)
{
	addr_t start = within - within % SMALL_PAGE;

	return start && mem_pointer(memory, start) == record;
}

/* The size of its page; 0 unless `address` is a record of that shape. */
static uint32_t try_shape(struct memory *memory, addr_t address, struct record_shape shape)
{
	struct ruby_page page;
	bool fits = read_record(memory, address, shape, &page) && page.first_slot % SMALL_PAGE &&
		    leads_back(memory, page.first_slot, address);

	return fits ? filled_size(page) : 0;
}

/* From 3.4 the record of an empty page has no slots, but it still names its page. */
static bool is_record(struct memory *memory, addr_t address)
{
	addr_t record[RECORD_WORDS];
	bool is_read = address && mem_read(memory, address, record, sizeof record);

	for (size_t i = 1; is_read && i < RECORD_WORDS; i++)
		if (leads_back(memory, record[i], address))
			return true;
	return false;
}

/* The step that picks about so many entries, spread over the list. */
static addr_t step_for(struct addr_range list, size_t count)
{
	return MAX(range_size(list) / WORD / count, 1) * WORD;
}

/* A wrong shape fits one page in some hundred by chance, as where a count of free slots is taken
 * for that of all.  An empty page has no say. */
static bool fits_most(struct memory *memory, struct addr_range list, struct record_shape shape)
{
	int votes = 0;

	for (addr_t entry = list.start; entry < list.end; entry += step_for(list, RECORDS_POLLED)) {
		addr_t record = mem_pointer(memory, entry);

		if (mem_pointer(memory, record + shape.first_slot))
			votes += try_shape(memory, record, shape) ? 1 : -1;
	}
	return votes >= 0;
}

/* Returns the size of the record's page, or 0 if that has no slots. */
static uint32_t shape_of(struct memory *memory, struct addr_range list, addr_t record,
			 struct record_shape *shape)
{
	for (size_t word = 1; word < RECORD_WORDS; word++) {
		for (size_t i = 0; i < ARRAY_SIZE(count_offsets); i++) {
			*shape = (struct record_shape){ word * WORD, count_offsets[i] };

			uint32_t size = try_shape(memory, record, *shape);
			if (size && fits_most(memory, list, *shape))
				return size;
		}
	}
	return 0;
}

/* Its ends alone would not tell.  A record starts with a count and a link to the next record, so it
 * passes for the head of a list, whose last word may name a record by chance. */
static bool holds_records(struct memory *memory, struct addr_range list)
{
	int votes = 0;

	if (!is_record(memory, mem_pointer(memory, list.start)) ||
	    !is_record(memory, mem_pointer(memory, list.end - WORD)))
		return false;
	for (addr_t entry = list.start; entry < list.end; entry += step_for(list, RECORDS_POLLED))
		votes += is_record(memory, mem_pointer(memory, entry)) ? 1 : -1;
	return votes > 0;
}

/* Returns the size of a page, or 0 if this is no list of records. */
static uint32_t find_shape(struct memory *memory, struct addr_range list,
			   struct record_shape *shape)
{
	addr_t step = step_for(list, RECORDS_TRIED);
	uint32_t size = 0;

	if (!holds_records(memory, list))
		return 0;
	for (addr_t entry = list.start; !size && entry < list.end; entry += step)
		size = shape_of(memory, list, mem_pointer(memory, entry), shape);
	return size;
}

/* Until 3.3 the count follows the list's address.  Since then it heads the list. */
static struct addr_range list_at(struct memory *memory, addr_t field, bool has_header)
{
	addr_t start = mem_pointer(memory, field);
	uint64_t count = start ? mem_pointer(memory, has_header ? start : field + WORD) : 0;

	if (count > PAGES_MAX)
		return (struct addr_range){ 0 };
	start += has_header ? BLOCK_HEADER : 0;
	return (struct addr_range){ start, start + count * WORD };
}

static bool try_list(struct ruby_vm *vm, addr_t offset, bool has_header)
{
	struct memory *memory = vm->recent;
	struct addr_range list = list_at(memory, vm->objspace + offset, has_header);
	struct record_shape shape;
	uint32_t page_size = list.start < list.end ? find_shape(memory, list, &shape) : 0;

	if (!page_size)
		return false;

	struct layout *layout = &vm->base.layout;
	layout_set(layout, RUBY_PAGE_LIST, (int64_t)offset, ORIGIN_PROBE);
	layout_set(layout, RUBY_PAGE_LIST_HAS_HEADER, has_header, ORIGIN_PROBE);
	layout_set(layout, RUBY_PAGE_FIRST_SLOT, (int64_t)shape.first_slot, ORIGIN_PROBE);
	layout_set(layout, RUBY_PAGE_SLOT_COUNT, (int64_t)shape.count, ORIGIN_PROBE);
	layout_set(layout, RUBY_PAGE_SIZE, page_size, ORIGIN_PROBE);
	return true;
}

void ruby_pages_probe(struct ruby_vm *vm)
{
	bool is_found = false;

	for (addr_t offset = 0; !is_found && offset < OBJSPACE_SEARCHED; offset += WORD)
		is_found = try_list(vm, offset, false) || try_list(vm, offset, true);
}

struct addr_range ruby_pages_list(const struct ruby_vm *vm)
{
	return list_at(vm->base.space->memory, vm->objspace + ruby_field(vm, RUBY_PAGE_LIST),
		       ruby_field(vm, RUBY_PAGE_LIST_HAS_HEADER));
}

bool ruby_page_read(const struct ruby_vm *vm, addr_t record, struct ruby_page *page)
{
	struct record_shape shape = { ruby_field(vm, RUBY_PAGE_FIRST_SLOT),
				      ruby_field(vm, RUBY_PAGE_SLOT_COUNT) };

	return read_record(vm->base.space->memory, record, shape, page);
}

bool ruby_page_is_empty(const struct ruby_vm *vm, addr_t record)
{
	struct memory *memory = vm->base.space->memory;

	return is_record(memory, record) &&
	       !mem_pointer(memory, record + ruby_field(vm, RUBY_PAGE_FIRST_SLOT));
}
