#include "remote/ruby/st_table.h"

#include "base/alloc.h"

enum {
	POWER_MAX = 40,
	POWER_WITHOUT_BINS_MAX = 4, /* A table this small is searched from its start. */
};

/* In every shape, the words of `rest` end with the index of the end, and the entries' address. */
struct head {
	uint8_t entry_power, bin_power, bin_size_power, small_start;
	uint32_t rebuilds;
	uint64_t type, count, rest[4];
};

static const struct shape {
	size_t words;   /* of `rest` */
	bool has_start; /* as a word before the end; otherwise it is `small_start` */
} shapes[] = {
	{ 4, true }, /* with a pointer to the bins */
	{ 3, true }, /* with the bins behind the entries */
	{ 2, false },
};

static bool try_shape(struct memory *memory, addr_t address, struct shape shape,
		      struct ruby_st_table *table)
{
	size_t head_size = offsetof(struct head, rest) + shape.words * sizeof(uint64_t);
	struct head head = { 0 };

	if (!mem_read(memory, address, &head, head_size))
		return false;

	uint64_t entries = head.rest[shape.words - 1], end = head.rest[shape.words - 2];
	uint64_t start = shape.has_start ? head.rest[shape.words - 3] : head.small_start;
	unsigned bins_power = head.bin_power + head.bin_size_power;
	if (head.entry_power > POWER_MAX || bins_power > POWER_MAX)
		return false;

	uint64_t capacity = UINT64_C(1) << head.entry_power;
	uint64_t bin_bytes =
		head.entry_power > POWER_WITHOUT_BINS_MAX ? UINT64_C(1) << bins_power : 0;
	*table = (struct ruby_st_table){
		{ entries + start * sizeof(struct ruby_st_entry),
		  entries + end * sizeof(struct ruby_st_entry) },
		capacity * sizeof(struct ruby_st_entry) + bin_bytes,
		head_size,
	};
	return start <= end && end <= capacity && head.count <= end - start && entries > capacity &&
	       entries >= PAGE && entries % sizeof(uint64_t) == 0;
}

bool ruby_st_table_read(struct memory *memory, addr_t address, struct ruby_st_table *table)
{
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		if (try_shape(memory, address, shapes[i], table))
			return true;
	return false;
}
