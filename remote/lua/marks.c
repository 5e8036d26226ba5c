#include "remote/lua/marks.h"

enum {
	REGION_SIZE = 16 << 10,
	WORD_BITS = 64,
	REGION_WORDS = REGION_SIZE / LUA_OBJECT_ALIGNMENT / WORD_BITS,
};

struct region {
	addr_t start;
	uint64_t bits[LUA_MARK_COUNT][REGION_WORDS];
};

void lua_marks_init(struct lua_marks *marks, struct memory *memory)
{
	*marks = (struct lua_marks){ memory, .regions = TABLE_OF(struct region, bits) };
}

void lua_marks_deinit(struct lua_marks *marks)
{
	table_deinit(&marks->regions);
}

static addr_t region_start(addr_t object)
{
	return object - object % REGION_SIZE;
}

static size_t bit_number(addr_t object)
{
	return object % REGION_SIZE / LUA_OBJECT_ALIGNMENT;
}

static struct region *find_region(struct lua_marks *marks, addr_t object)
{
	addr_t start = region_start(object);
	struct region *last =
		marks->last_region ? table_at(&marks->regions, marks->last_region) : NULL;

	if (last && last->start == start)
		return last;
	marks->last_region = table_find(&marks->regions, &start);
	return marks->last_region ? table_at(&marks->regions, marks->last_region) : NULL;
}

bool lua_marks_has(struct lua_marks *marks, addr_t object, enum lua_mark mark)
{
	const struct region *region = find_region(marks, object);
	size_t bit = bit_number(object);

	return region && region->bits[mark][bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

bool lua_marks_set(struct lua_marks *marks, addr_t object, enum lua_mark mark)
{
	struct region *region = find_region(marks, object);
	addr_t start = region_start(object);
	size_t bit = bit_number(object);
	uint8_t byte;

	if (object % LUA_OBJECT_ALIGNMENT || (!region && !mem_u8(marks->memory, object, &byte)))
		return false;
	if (!region)
		region = table_at(&marks->regions, table_add(&marks->regions, &start));
	region->bits[mark][bit / WORD_BITS] |= UINT64_C(1) << bit % WORD_BITS;
	return true;
}

void lua_marks_visit_unreached(struct lua_marks *marks, void (*visit)(void *context, addr_t object),
			       void *context)
{
	for (uint32_t id = 1; id <= marks->regions.count; id++) {
		/* It is a copy, since a new mark may move the table. */
		struct region region = *(struct region *)table_at(&marks->regions, id);

		for (size_t word = 0; word < REGION_WORDS; word++) {
			uint64_t left = region.bits[LUA_MARK_LISTED][word] &
					~region.bits[LUA_MARK_REACHED][word];

			for (; left; left &= left - 1) {
				size_t bit = word * WORD_BITS + (size_t)__builtin_ctzll(left);

				visit(context, region.start + bit * LUA_OBJECT_ALIGNMENT);
			}
		}
	}
}
