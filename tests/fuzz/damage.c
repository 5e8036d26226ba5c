#include "tests/fuzz/damage.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "tests/fuzz/target.h"

enum {
	CHANGES_MAX = 32
};

/* An input is an array of these.  Every number is taken modulo its range. */
struct order {
	uint32_t site, offset;
	uint8_t how, width;
	uint16_t spare;
	uint32_t operand;
};

struct change {
	addr_t address;
	size_t width;
	uint64_t before, after;
};

static VEC(struct addr_range) sites;
static struct memory *original;
static struct change changes[CHANGES_MAX];
static size_t change_count;

void damage_add_site(addr_t address, size_t size)
{
	if (size && !original)
		*VEC_PUSH(sites) = (struct addr_range){ address, address + size };
}

static size_t spy_read(struct memory *memory, const struct memory_span *spans, size_t count)
{
	const struct damage_spy *spy = CONTAINER_OF(memory, struct damage_spy, memory);
	size_t filled = spy->source->read(spy->source, spans, count);

	for (size_t i = 0; i < filled; i++)
		if (spans[i].size <= spy->largest)
			damage_add_site(spans[i].address, spans[i].size);
	return filled;
}

struct damage_spy damage_spy(struct memory *source, size_t largest)
{
	return (struct damage_spy){ { .read = spy_read }, source, largest };
}

static int compare_sites(const void *left, const void *right)
{
	const struct addr_range *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->end > b->end) - (a->end < b->end);
}

void damage_begin(struct memory *clean)
{
	size_t kept = 1;

	assert(sites.count);
	qsort(sites.items, sites.count, sizeof *sites.items, compare_sites);
	for (size_t i = 1; i < sites.count; i++)
		if (compare_sites(&sites.items[kept - 1], &sites.items[i]))
			sites.items[kept++] = sites.items[i];
	sites.count = kept;
	original = clean;
}

static uint64_t changed_value(const struct order *order, const struct change *change)
{
	uint64_t sign = UINT64_C(1) << (8 * change->width - 1), word = 0;
	uint64_t near = (uint64_t)(order->operand % 33) - 16;
	addr_t other = sites.items[order->operand % sites.count].start;

	switch (order->how % 12) {
	case 0:
		return 0;
	case 1:
		return near;
	case 2:
		return sign - order->operand % 2;
	case 3:
		return UINT64_MAX;
	case 4:
		return change->before + near;
	case 5:
		return change->before + 8 * near;
	case 6:
	case 7:
		return change->before ^ UINT64_C(1) << order->operand % (8 * change->width);
	case 8:
		return change->address + 8 * near;
	case 9:
		return other;
	case 10:
		mem_uint(original, other, change->width, &word);
		return word;
	default:
		return order->operand;
	}
}

unsigned damage_choose(const uint8_t *bytes, size_t size)
{
	struct order order = { 0 };

	change_count = 0;
	for (size_t i = 0; i < MIN(size / sizeof order, CHANGES_MAX); i++) {
		memcpy(&order, bytes + i * sizeof order, sizeof order);

		struct addr_range site = sites.items[order.site % sites.count];
		struct change change = { .width = MIN(8, 1u << order.width % 5) };

		while (change.width > site.end - site.start)
			change.width /= 2;
		change.address = site.start + order.offset %
						      ((site.end - site.start) / change.width) *
						      change.width;
		if (!mem_uint(original, change.address, change.width, &change.before))
			continue;
		change.after = changed_value(&order, &change);
		changes[change_count++] = change;
	}
	return order.spare;
}

static void overwrite(addr_t address, uint8_t *copy, size_t size, bool undo)
{
	for (const struct change *change = changes; change < changes + change_count; change++) {
		if (change->address + change->width <= address || change->address >= address + size)
			continue;
		for (size_t i = 0; i < change->width; i++)
			if (change->address + i - address < size)
				copy[change->address + i - address] =
					(uint8_t)((undo ? change->before : change->after) >> 8 * i);
	}
}

void damage_apply(addr_t address, void *copy, size_t size)
{
	overwrite(address, copy, size, false);
}

void damage_undo(addr_t address, void *copy, size_t size)
{
	overwrite(address, copy, size, true);
}

static void scramble(uint8_t *bytes, size_t size, unsigned *seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)rand_r(seed);
}

size_t damage_mutate(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
	const size_t step = sizeof(struct order), how = offsetof(struct order, how);
	size_t count = size / step, most = MIN(room / step, CHANGES_MAX);
	uint8_t *chosen = bytes + rand_r(&seed) % MAX(count, 1) * step;
	int move = rand_r(&seed) % 4;

	if (count && (count >= most || move == 0)) {
		memmove(chosen, bytes + --count * step, step);
	} else if (count && move == 1) {
		scramble(chosen + how, step - how, &seed);
	} else {
		for (int added = rand_r(&seed) % 4; added >= 0 && count < most; added--)
			scramble(bytes + count++ * step, step, &seed);
	}
	return count * step;
}
