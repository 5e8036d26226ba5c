#include "remote/lua/marks.h"

enum {
	REGION_SIZE = 128 << 10,
	WORD_BITS = 64,
	REGION_WORDS = REGION_SIZE / LUA_OBJECT_ALIGNMENT / WORD_BITS,
};

enum mark_kind {
	REACHED,
	LISTED,
	KIND_COUNT
};

/* The bits lie apart, so that all the records stay in the CPU's cache. */
struct region {
	addr_t start;
	uint64_t (*bits)[REGION_WORDS]; /* by kind */
};

void lua_marks_init(struct lua_marks *marks, struct memory *memory)
{
	*marks = (struct lua_marks){ memory, .regions = TABLE_OF(struct region, bits) };
}

void lua_marks_deinit(struct lua_marks *marks)
{
	for (uint32_t id = 1; id <= marks->regions.count; id++)
		free(((struct region *)table_at(&marks->regions, id))->bits);
	table_deinit(&marks->regions);
}

static addr_t region_start(addr_t object)
{
	return object - object % REGION_SIZE;
}

static struct region *find_region(struct lua_marks *marks, addr_t object)
{
	addr_t start = region_start(object);
	uint32_t *guess = &marks->guesses[start / REGION_SIZE % ARRAY_SIZE(marks->guesses)];

	return table_get_guessed(&marks->regions, start, guess);
}

/* NULL if no object can be there. */
static struct region *find_or_add_region(struct lua_marks *marks, addr_t object)
{
	struct region *region = find_region(marks, object);
	addr_t start = region_start(object);
	uint8_t byte;

	if (object % LUA_OBJECT_ALIGNMENT || (!region && !mem_u8(marks->memory, object, &byte)))
		return NULL;
	if (!region) {
		region = table_at(&marks->regions, table_add(&marks->regions, &start));
		region->bits = xcalloc(KIND_COUNT, sizeof *region->bits);
	}
	return region;
}

/* Its word is NULL if the region is. */
static struct lua_mark mark_in(const struct region *region, addr_t object, enum mark_kind kind)
{
	size_t number = object % REGION_SIZE / LUA_OBJECT_ALIGNMENT;

	return (struct lua_mark){ region ? &region->bits[kind][number / WORD_BITS] : NULL,
				  UINT64_C(1) << number % WORD_BITS };
}

static bool set(struct lua_mark mark)
{
	if (mark.word)
		*mark.word |= mark.bit;
	return mark.word;
}

bool lua_marks_is_reached(struct lua_marks *marks, addr_t object)
{
	struct lua_mark mark = mark_in(find_region(marks, object), object, REACHED);

	return mark.word && *mark.word & mark.bit;
}

void lua_marks_prefetch(struct lua_marks *marks, addr_t object)
{
	if (object)
		__builtin_prefetch(mark_in(find_region(marks, object), object, REACHED).word);
}

bool lua_marks_reach(struct lua_marks *marks, addr_t object)
{
	return set(mark_in(find_or_add_region(marks, object), object, REACHED));
}

void lua_marks_list(struct lua_marks *marks, addr_t object)
{
	struct lua_mark *oldest = &marks->delayed[marks->listings++ % LUA_MARKS_DELAY];

	set(*oldest);
	*oldest = mark_in(find_or_add_region(marks, object), object, LISTED);
	__builtin_prefetch(oldest->word);
}

void lua_marks_visit_unreached(struct lua_marks *marks, void (*visit)(void *context, addr_t object),
			       void *context)
{
	for (size_t i = 0; i < LUA_MARKS_DELAY; i++)
		set(marks->delayed[i]);
	for (uint32_t id = 1; id <= marks->regions.count; id++) {
		/* It is a copy, since a new mark may move the table. */
		struct region region = *(struct region *)table_at(&marks->regions, id);

		for (size_t word = 0; word < REGION_WORDS; word++) {
			uint64_t left = region.bits[LISTED][word] & ~region.bits[REACHED][word];

			for (; left; left &= left - 1) {
				size_t bit = word * WORD_BITS + (size_t)__builtin_ctzll(left);

				visit(context, region.start + bit * LUA_OBJECT_ALIGNMENT);
			}
		}
	}
}
