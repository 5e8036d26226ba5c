/* An iseq has a bit for each word of code, set where a new entry of its line table
 * starts.  A word's entry is its rank: the number of set bits up to its own.
 *
 * The first 54 ranks are stored outright, 7 bits each, nine to a word.  Blocks for
 * 512 words each follow. */
#include "remote/ruby/lines.h"

enum {
	DIRECT_RANKS = 54,
	DIRECT_PER_WORD = 9,
	BLOCKS_START = DIRECT_RANKS / DIRECT_PER_WORD * 8,
	BLOCK_BITS = 512,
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
	*table = (struct line_table){
		.code = { code, code + size * UINT64_C(8) },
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
		return ruby_pointer(memory, table->ranks + position / DIRECT_PER_WORD * 8) >>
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
