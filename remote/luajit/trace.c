#include "remote/luajit/trace.h"

#include "base/hash.h"

enum {
	TRACE_COUNT_MAX = 1 << 16,
	TABLE_SIZE_OFFSET = 12, /* J.sizetrace, from J.trace */
};

/* The size stands just before the address. */
struct mcode_fields {
	uint32_t size;
	addr_t start;
} __attribute__((packed));

struct addr_range lj_trace_mcode(struct lj_heap heap, addr_t trace)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, trace, LJ_TRACE, header, lj_offset(heap, LJ_TRACE_MCODE) + 8))
		return (struct addr_range){ 0 };

	addr_t start = lj_header_uint(heap, header, LJ_TRACE_MCODE, 8);
	return (struct addr_range){ start,
				    start + lj_header_uint(heap, header, LJ_TRACE_MCODE_SIZE, 4) };
}

/* Returns the number of slots. */
static uint32_t read_table(struct lj_heap heap, addr_t g, addr_t *table)
{
	addr_t field = g + lj_offset(heap, LJ_G_TRACES);
	uint32_t size;

	if (!mem_u64(heap.memory, field, table) ||
	    !mem_u32(heap.memory, field + TABLE_SIZE_OFFSET, &size) || size > TRACE_COUNT_MAX)
		return 0;
	return size;
}

uint32_t lj_trace_slots(struct lj_heap heap, addr_t g)
{
	addr_t table;

	return layout_has(heap.layout, LJ_G_TRACES) ? read_table(heap, g, &table) : 0;
}

addr_t lj_trace_by_number(struct lj_heap heap, addr_t g, uint32_t number)
{
	addr_t table;

	if (number >= read_table(heap, g, &table))
		return 0;
	return lj_read_ref(heap, table + number * lj_offset(heap, LJ_REF_SIZE));
}

static const struct lj_trace_range *look_up(const struct lj_universe *universe, addr_t address)
{
	return VEC_SEARCH(universe->traces, &address, compare_with_range);
}

/* Fills all the spans in as few requests as it can, the unreadable ones with zeroes. */
static void read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	for (size_t done = 0; done < count; done++) {
		done += memory->read(memory, spans + done, count - done);
		if (done < count)
			memset(spans[done].buffer, 0, spans[done].size);
	}
}

/* Traces are strewn over the heap: ask for all at once, rather than page by page. */
static void read_ranges(struct lj_heap live, struct lj_universe *universe)
{
	struct lj_trace_range *ranges = universe->traces.items;
	size_t count = universe->traces.count;
	AUTO(free) struct mcode_fields *fields = xcalloc(count, sizeof *fields);
	AUTO(free) struct memory_span *spans = xcalloc(count, sizeof *spans);

	for (size_t i = 0; i < count; i++)
		spans[i] = (struct memory_span){ ranges[i].trace +
							 lj_offset(live, LJ_TRACE_MCODE_SIZE),
						 &fields[i], sizeof *fields };
	read_spans(live.memory, spans, count);
	for (size_t i = 0; i < count; i++)
		ranges[i].mcode =
			(struct addr_range){ fields[i].start, fields[i].start + fields[i].size };
	qsort(ranges, count, sizeof *ranges, compare_first_words);
}

static void update_index(struct lj_heap live, struct lj_universe *universe, addr_t table,
			 size_t slots, bool stale)
{
	size_t ref_size = lj_offset(live, LJ_REF_SIZE);
	AUTO(free) uint8_t *refs = xcalloc(slots, ref_size);

	if (!mem_read(live.memory, table, refs, slots * ref_size))
		return;

	uint64_t hash = hash_bytes(0, refs, slots * ref_size);
	if (!stale && hash == universe->trace_table_hash)
		return;
	universe->trace_table_hash = hash;
	universe->traces.count = 0;
	for (size_t i = 0; i < slots; i++) {
		addr_t trace = 0;

		memcpy(&trace, refs + i * ref_size, ref_size);
		if (trace)
			*VEC_PUSH(universe->traces) =
				(struct lj_trace_range){ .trace = trace, .number = (uint32_t)i };
	}
	if (universe->traces.count)
		read_ranges(live, universe);
}

static bool holds(struct lj_heap heap, addr_t trace, addr_t address)
{
	return range_contains(lj_trace_mcode(heap, trace), address);
}

addr_t lj_trace_at(struct luajit *lj, struct memory *memory, addr_t g, addr_t address)
{
	struct lj_heap heap = lj_heap_in(lj, memory);
	struct lj_universe *universe = lj_universe_of(lj, memory, g);
	uint32_t vmstate;
	addr_t table;

	if (!universe || !mem_u32(memory, g + lj_offset(heap, LJ_G_VMSTATE), &vmstate))
		return 0;

	/* On x86-64 the trace's number, except at its head and while it drives the collector. */
	addr_t trace = lj_trace_by_number(heap, g, vmstate);
	if (holds(heap, trace, address))
		return trace;

	/* A flushed trace keeps its fields until it is collected, so ask the table too. */
	const struct lj_trace_range *known = look_up(universe, address);
	if (known && holds(heap, trace = lj_trace_by_number(heap, g, known->number), address))
		return trace;

	size_t slots = read_table(heap, g, &table);
	if (!slots)
		return 0;
	for (int attempt = 0; attempt < 2; attempt++) {
		update_index(lj_heap_in(lj, lj->vm.space->memory), universe, table, slots, attempt);
		known = look_up(universe, address);
		if (!known)
			break;
		if (holds(heap, known->trace, address))
			return known->trace;
	}
	return 0;
}

bool lj_is_among_traces(struct luajit *lj, struct memory *memory, addr_t g, addr_t address)
{
	const struct lj_universe *universe = lj_universe_of(lj, memory, g);
	const struct mapping *mapping = space_mapping_at(lj->vm.space, address);

	for (size_t i = 0; universe && mapping && i < universe->traces.count; i++)
		if (range_contains(mapping->range, universe->traces.items[i].mcode.start))
			return true;
	return false;
}
