/* An iseq has a bit for each word of code, set where a new entry of its line table
 * starts.  A word's entry is its rank: the number of set bits up to its own.
 *
 * The first 54 ranks are stored outright, 7 bits each, nine to a word.  Blocks for
 * 512 words each follow. */
#include "remote/ruby/lines.h"

#include <sys/param.h>

enum {
	DIRECT_RANKS = 54,
	DIRECT_PER_WORD = 9,
	BLOCKS_START = DIRECT_RANKS / DIRECT_PER_WORD * 8,
	BLOCK_BITS = 512,
};

/* Where a probe looks. */
enum {
	COUNT_BEHIND_LABEL_MAX = 80,
	ENTRY_SIZE_MIN = 8,
	ENTRY_SIZE_MAX = 16,
	ENTRIES_PROBED_MIN = 4,
	ENTRIES_PROBED_MAX = 32,
	LINES_SPANNED_MAX = 4096,
};

struct rank_block {
	uint32_t before;       /* set bits in earlier blocks */
	uint64_t before_words; /* those in this block before words 1 to 7, 9 bits each */
	uint64_t bits[BLOCK_BITS / 64];
};

bool ruby_lines_read_table(const struct ruby_vm *vm, struct memory *memory, addr_t body,
			   struct line_table *table)
{
	addr_t code = ruby_member(vm, memory, body, RUBY_BODY_CODE);
	uint32_t size;

	if (!code || !mem_u32(memory, body + ruby_field(vm, RUBY_BODY_SIZE), &size))
		return false;
	*table = (struct line_table){ .code = { code, code + size * UINT64_C(8) } };
	if (!ruby_lines_are_known(vm))
		return true;
	*table = (struct line_table){
		.code = table->code,
		.entries = ruby_member(vm, memory, body, RUBY_BODY_LINES),
		.ranks = ruby_member(vm, memory, body, RUBY_BODY_LINE_RANKS),
		.count = (uint32_t)ruby_member(vm, memory, body, RUBY_BODY_LINE_COUNT),
		.entry_size = (uint32_t)ruby_field(vm, RUBY_LINE_SIZE),
	};
	return table->count <= size;
}

static uint64_t rank_of(struct memory *memory, const struct line_table *table, uint64_t position)
{
	struct rank_block block;

	if (table->count <= 1)
		return table->count;
	if (position < DIRECT_RANKS)
		return mem_pointer(memory, table->ranks + position / DIRECT_PER_WORD * 8) >>
			       position % DIRECT_PER_WORD * 7 &
		       0x7f;

	position -= DIRECT_RANKS;
	if (!mem_read(memory, table->ranks + BLOCKS_START + position / BLOCK_BITS * sizeof block,
		      &block, sizeof block))
		return 0;

	unsigned word = position % BLOCK_BITS / 64;
	uint64_t before_word = word ? block.before_words >> (word - 1) * 9 & 0x1ff : 0;
	return block.before + before_word +
	       (uint64_t)__builtin_popcountll(block.bits[word] << (63 - position % 64));
}

bool ruby_lines_table_is_sound(struct memory *memory, const struct line_table *table)
{
	return rank_of(memory, table, (table->code.end - table->code.start) / 8 - 1) ==
	       table->count;
}

/* With a wrong size, the entries' events or node ids are read as lines, and some of those are 0. */
static bool has_plausible_lines(struct memory *memory, const struct line_table *table)
{
	uint32_t line, lowest = UINT32_MAX, highest = 0;

	for (uint64_t i = 0; i < MIN(table->count, (uint32_t)ENTRIES_PROBED_MAX); i++) {
		if (!mem_u32(memory, table->entries + i * table->entry_size, &line))
			return false;
		lowest = MIN(lowest, line);
		highest = MAX(highest, line);
	}
	return lowest && highest - lowest < LINES_SPANNED_MAX;
}

/* 0 unless just one size fits. */
static uint32_t find_entry_size(struct memory *memory, struct line_table table)
{
	uint32_t found = 0;

	for (table.entry_size = ENTRY_SIZE_MIN; table.entry_size <= ENTRY_SIZE_MAX;
	     table.entry_size += sizeof(uint32_t)) {
		if (!has_plausible_lines(memory, &table))
			continue;
		if (found)
			return 0;
		found = table.entry_size;
	}
	return found;
}

/* `at` is the offset of the table's count. */
static bool try_offsets(struct layout *layout, struct memory *memory, addr_t body,
			struct line_table table, int64_t at, int ranks_distance)
{
	table.entries = mem_pointer(memory, body + at - RUBY_LINES_BEFORE_COUNT);
	table.count = (uint32_t)mem_pointer(memory, body + at);
	table.ranks = mem_pointer(memory, body + at + ranks_distance);

	bool is_table =
		table.count >= ENTRIES_PROBED_MIN && ruby_lines_table_is_sound(memory, &table);
	uint32_t entry_size = is_table ? find_entry_size(memory, table) : 0;
	if (!entry_size)
		return false;
	layout_set(layout, RUBY_BODY_LINE_COUNT, at, ORIGIN_PROBE);
	layout_set(layout, RUBY_BODY_LINES, at - RUBY_LINES_BEFORE_COUNT, ORIGIN_PROBE);
	layout_set(layout, RUBY_BODY_LINE_RANKS, at + ranks_distance, ORIGIN_PROBE);
	layout_set(layout, RUBY_LINE_SIZE, entry_size, ORIGIN_PROBE);
	return true;
}

void ruby_lines_probe(struct ruby_vm *vm, struct memory *memory, addr_t body)
{
	int64_t label = (int64_t)ruby_field(vm, RUBY_BODY_LABEL);
	struct line_table table;

	if (!ruby_lines_read_table(vm, memory, body, &table))
		return;
	for (int64_t at = label; at <= label + COUNT_BEHIND_LABEL_MAX; at += sizeof(addr_t))
		for (size_t i = 0; i < ARRAY_SIZE(ruby_ranks_distances); i++)
			if (try_offsets(&vm->base.layout, memory, body, table, at,
					ruby_ranks_distances[i]))
				return;
}

int32_t ruby_lines_find(struct memory *memory, const struct line_table *table, addr_t pc)
{
	uint32_t line;

	if (pc < table->code.start || pc > table->code.end)
		return 0;

	uint64_t next = (pc - table->code.start) / 8;
	uint64_t rank = rank_of(memory, table, next ? next - 1 : 0);
	if (!rank || rank > table->count ||
	    !mem_u32(memory, table->entries + (rank - 1) * table->entry_size, &line))
		return 0;
	return (int32_t)line;
}
