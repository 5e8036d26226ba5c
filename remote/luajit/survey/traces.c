#include "remote/luajit/survey/traces.h"

#include <sys/param.h>

#include "remote/lua/chunk.h"
#include "remote/luajit/trace.h"

bool lj_read_trace_links(struct lj_heap heap, addr_t g, uint32_t number,
			 struct lj_trace_links *links)
{
	addr_t trace = lj_trace_by_number(heap, g, number);
	addr_t start = trace + lj_offset(heap, LJ_TRACE_SPADJUST) -
		       offsetof(struct lj_trace_links, frame_size);

	return trace && mem_read(heap.memory, start, links, sizeof *links) &&
	       links->number == number;
}

/* A trace has its first prototype, the address of its first instruction, and a copy of that, just
 * before the size of its machine code. */
static struct lj_trace_source find_start(struct lj_trace_tally *tally, struct lj_heap heap,
					 addr_t trace)
{
	addr_t ref_size = lj_offset(heap, LJ_REF_SIZE);
	addr_t field = trace + lj_offset(heap, LJ_TRACE_MCODE_SIZE) - LJ_INSTRUCTION - ref_size;
	addr_t position = lj_read_ref(heap, field);
	char chunk[LUA_CHUNK_MAX], file[LUA_CHUNK_MAX] = "?";
	struct lj_proto proto;
	int32_t line = 0;

	if (lj_read_proto(heap, lj_read_ref(heap, field - ref_size), &proto) &&
	    range_contains(proto.bytecode, position) &&
	    lj_read_string(heap, proto.chunk_name, chunk, sizeof chunk)) {
		lua_chunk_clean(chunk, file);
		line = lj_proto_line(heap, &proto, position);
	}
	return (struct lj_trace_source){ strpool_intern(&tally->files, file), .line = line };
}

static void add_trace(struct lj_trace_tally *tally, struct lj_trace_source key, uint64_t code_bytes,
		      uint64_t side_traces)
{
	struct lj_trace_source *source = table_get_or_add(&tally->sources, &key);

	source->traces++;
	source->code_bytes += code_bytes;
	source->side_traces = MAX(source->side_traces, side_traces);
}

void lj_trace_tally_init(struct lj_trace_tally *tally, struct lj_heap heap, addr_t g)
{
	uint32_t slots = lj_trace_slots(heap, g);
	struct lj_trace_links links;

	*tally = (struct lj_trace_tally){ .sources = TABLE_OF(struct lj_trace_source, traces) };
	for (uint32_t number = 1; number < slots; number++) {
		if (!lj_read_trace_links(heap, g, number, &links))
			continue;

		struct addr_range code = lj_trace_mcode(heap, lj_trace_by_number(heap, g, number));
		addr_t root = lj_trace_by_number(heap, g, links.root ? links.root : number);
		struct lj_trace_source start = find_start(tally, heap, root);

		tally->traces++;
		if (start.line)
			add_trace(tally, start, range_size(code), links.root ? 0 : links.children);
		start.line = 0;
		add_trace(tally, start, range_size(code), 0);
	}
}

void lj_trace_tally_deinit(struct lj_trace_tally *tally)
{
	table_deinit(&tally->sources);
	strpool_deinit(&tally->files);
}
