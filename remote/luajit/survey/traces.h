/* traces.h - whose code the traces in LuaJIT's cache are. */
#pragma once

#include "base/strpool.h"
#include "remote/luajit/vm.h"

/* A file, or a line of it at which a root trace starts.  Side traces count for their root. */
struct lj_trace_source {
	const char *file;
	int64_t line; /* 0 for the whole file */

	uint64_t traces, code_bytes;
	uint64_t side_traces; /* the most that one root trace has */
};

/* The cache at one moment. */
struct lj_trace_tally {
	uint64_t traces;
	struct table sources;
	struct strpool files;
};

void lj_trace_tally_init(struct lj_trace_tally *tally, struct lj_heap heap, addr_t g);
void lj_trace_tally_deinit(struct lj_trace_tally *tally);

/* How a trace hangs together with others. */
struct lj_trace_links {
	uint16_t children, frame_size, number, link, root, next_root, next_side;
	uint8_t sink_tags, top_slot, link_kind;
};

/* False unless the trace with that number is there. */
bool lj_read_trace_links(struct lj_heap heap, addr_t g, uint32_t number,
			 struct lj_trace_links *links);
