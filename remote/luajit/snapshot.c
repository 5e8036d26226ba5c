#include "remote/luajit/snapshot.h"

#include <string.h>

#include "remote/luajit/bytecode.h"

enum {
	SNAPSHOTS_MAX = 4096,
	ENTRY_FRAME = 0x10000,
	ENTRY_CONTINUATION = 0x20000,
	ENTRY_SIZE = 4,
	IR_BASE = 13,
	IR_KPRI = LJ_IR_KGC - 2,
};

/* The snapshots are followed by their entries, so the distance gives their size away. */
static bool probe_format(struct layout *layout, struct lj_heap heap, const uint8_t *header)
{
	addr_t first = lj_header_uint(heap, header, LJ_TRACE_SNAP, 8);
	addr_t bytes = lj_header_uint(heap, header, LJ_TRACE_SNAPMAP, 8) - first;
	const addr_t count_at[] = { lj_offset(heap, LJ_OBJECT_TYPE) + 1,
				    lj_offset(heap, LJ_TRACE_NK) + 4 };
	uint16_t count, seventh;

	for (size_t i = 0; i < ARRAY_SIZE(count_at); i++) {
		memcpy(&count, header + count_at[i], sizeof count);
		if (!count || (bytes != count * UINT64_C(8) && bytes != count * UINT64_C(12)) ||
		    !mem_u16(heap.memory, first + 6, &seventh))
			continue;

		/* The first snapshot's mcofs is 0.  What stands there otherwise counts its slots.
		 */
		bool wide = bytes / count == 12, has_mcofs = wide && !seventh;
		layout_set(layout, LJ_TRACE_NSNAP, (int64_t)count_at[i], ORIGIN_PROBE);
		layout_set(layout, LJ_SNAPSHOT_SIZE, (int64_t)(bytes / count), ORIGIN_PROBE);
		layout_set(layout, LJ_SNAPSHOT_NENT, 6 + 2 * wide + 2 * has_mcofs, ORIGIN_DERIVED);
		if (has_mcofs)
			layout_set(layout, LJ_SNAPSHOT_MCOFS, 6, ORIGIN_PROBE);
		return true;
	}
	return false;
}

/* A record starts with the offset of its entries, in 2 or 4 bytes, and its first reference. */
static struct lj_snapshot parse_snapshot(struct lj_heap heap, const uint8_t *record, addr_t map)
{
	size_t offset_size = lj_offset(heap, LJ_SNAPSHOT_SIZE) == 8 ? 2 : 4;
	struct lj_snapshot snapshot = { .entry_count = record[lj_offset(heap, LJ_SNAPSHOT_NENT)] };

	memcpy(&snapshot.entries, record, offset_size);
	snapshot.entries = map + snapshot.entries * ENTRY_SIZE;
	memcpy(&snapshot.ref, record + offset_size, sizeof snapshot.ref);
	if (layout_has(heap.layout, LJ_SNAPSHOT_MCOFS))
		snapshot.offset = (uint32_t)lj_header_uint(heap, record, LJ_SNAPSHOT_MCOFS, 2) *
				  luajit_cpu_for(heap.layout->cpu)->mcode_unit;
	return snapshot;
}

/* Every trace's IR has the constants true, false and nil, and then its base. */
static bool has_known_start(struct lj_heap heap, const struct lj_trace *trace)
{
	struct lj_ir nil, base;

	/* LuaJIT 2.0, which has no cur_L, numbers them differently. */
	return !layout_has(heap.layout, LJ_G_CUR_L) ||
	       (lj_read_ir(heap, trace, LJ_REF_BIAS - 1, &nil) && nil.op == IR_KPRI &&
		nil.type == LJ_NIL && lj_read_ir(heap, trace, LJ_REF_BIAS, &base) &&
		base.op == IR_BASE);
}

bool lj_trace_init(struct lj_trace *trace, struct layout *layout, struct memory *memory,
		   addr_t address)
{
	struct lj_heap heap = { layout, memory };
	uint8_t header[LJ_HEADER_MAX];

	*trace = (struct lj_trace){ .address = address };
	if (!lj_read_header(heap, address, LJ_TRACE, header, lj_offset(heap, LJ_TRACE_MCODE) + 8) ||
	    (!layout_has(layout, LJ_TRACE_NSNAP) && !probe_format(layout, heap, header)))
		return false;
	trace->ir = lj_header_uint(heap, header, LJ_TRACE_IR, 8);
	trace->first_constant = (uint16_t)lj_header_uint(heap, header, LJ_TRACE_NK, 4);
	trace->end = (uint16_t)lj_header_uint(heap, header, LJ_TRACE_NINS, 4);
	trace->mcode.start = lj_header_uint(heap, header, LJ_TRACE_MCODE, 8);
	trace->mcode.end =
		trace->mcode.start + lj_header_uint(heap, header, LJ_TRACE_MCODE_SIZE, 4);

	size_t count = lj_header_uint(heap, header, LJ_TRACE_NSNAP, 2);
	size_t size = lj_offset(heap, LJ_SNAPSHOT_SIZE);
	if (!count || count > SNAPSHOTS_MAX || !has_known_start(heap, trace))
		return false;

	AUTO(free) uint8_t *records = xcalloc(count, size);
	if (!mem_read(memory, lj_header_uint(heap, header, LJ_TRACE_SNAP, 8), records,
		      count * size))
		return false;
	trace->snapshots = xcalloc(count, sizeof *trace->snapshots);
	trace->snapshot_count = count;
	for (size_t i = 0; i < count; i++)
		trace->snapshots[i] =
			parse_snapshot(heap, records + i * size,
				       lj_header_uint(heap, header, LJ_TRACE_SNAPMAP, 8));
	return true;
}

void lj_trace_deinit(struct lj_trace *trace)
{
	free(trace->snapshots);
}

bool lj_read_ir(struct lj_heap heap, const struct lj_trace *trace, uint32_t ref, struct lj_ir *ir)
{
	return ref >= trace->first_constant && ref < trace->end &&
	       mem_read(heap.memory, trace->ir + ref * sizeof *ir, ir, sizeof *ir);
}

/* With GC64 it fills the next instruction's place; otherwise, its own operands'. */
uint64_t lj_ir_constant(struct lj_heap heap, const struct lj_trace *trace, uint32_t ref)
{
	if (ref < trace->first_constant || ref >= LJ_REF_BIAS)
		return 0;
	return lj_read_ref(heap, trace->ir + (ref + lj_is_gc64(heap)) * sizeof(struct lj_ir));
}

/* An entry is slot << 24 | flags | IR reference.  After the entries comes the PC.  With
 * GC64 a link is a slot with a constant in it; otherwise the links follow the PC. */
struct decoder {
	struct lj_heap heap;
	const struct lj_trace *trace;
	uint32_t entries[UINT8_MAX];
	size_t count;
	addr_t links;
	struct lj_inlined *inlined;
};

static uint64_t constant_in_slot(const struct decoder *decoder, uint32_t slot)
{
	for (size_t i = 0; i < decoder->count; i++)
		if (decoder->entries[i] >> 24 == slot)
			return lj_ir_constant(decoder->heap, decoder->trace,
					      (uint16_t)decoder->entries[i]);
	return 0;
}

static uint64_t next_link(struct decoder *decoder, uint32_t entry)
{
	if (lj_is_gc64(decoder->heap))
		return lj_ir_constant(decoder->heap, decoder->trace, (uint16_t)entry);
	decoder->links += ENTRY_SIZE;
	return lj_read_ref(decoder->heap, decoder->links);
}

/* Closures need not be constants, so a Lua function is found from its instruction. */
static bool add_frame(struct decoder *decoder, uint32_t function_slot, addr_t position)
{
	struct lj_inlined *inlined = decoder->inlined;
	addr_t closure = constant_in_slot(decoder, function_slot);
	struct script_frame described = { .kind = LJ_FRAME_LUA };
	struct lj_function function;
	struct lj_proto proto;

	if (inlined->count == LJ_INLINED_MAX)
		return false;
	if (lj_read_function(decoder->heap, closure, &function)) {
		if (!lj_describe_function(decoder->heap, closure, &function, &described))
			return false;
	} else if (position && lj_proto_around(decoder->heap, position, &proto)) {
		described.code = proto.address;
		closure = 0;
	} else {
		return false;
	}
	inlined->frames[inlined->count++] =
		(struct lj_inlined_frame){ described.kind, described.code, position, closure };
	return true;
}

static bool read_pc(struct lj_heap heap, addr_t address, addr_t *pc)
{
	if (!mem_uint(heap.memory, address, lj_offset(heap, LJ_REF_SIZE), pc))
		return false;
	if (lj_is_gc64(heap))
		*pc >>= 8; /* the low byte is the leaf's base slot */
	return true;
}

bool lj_snapshot_frames(struct lj_heap heap, const struct lj_trace *trace, size_t number,
			struct lj_inlined *inlined)
{
	const struct lj_snapshot *snapshot = &trace->snapshots[number];
	struct decoder decoder = { heap, trace, .count = snapshot->entry_count,
				   .inlined = inlined };
	uint32_t link_slot = lj_is_gc64(heap); /* from the function's */
	addr_t position;

	inlined->count = 0;
	inlined->tail_called = false;
	decoder.links = snapshot->entries + decoder.count * ENTRY_SIZE;
	if (!mem_read(heap.memory, snapshot->entries, decoder.entries,
		      decoder.count * ENTRY_SIZE) ||
	    !read_pc(heap, decoder.links, &position))
		return false;
	for (size_t i = decoder.count; i--;) {
		uint32_t entry = decoder.entries[i], slot = entry >> 24;

		if (!(entry & (ENTRY_FRAME | ENTRY_CONTINUATION)))
			continue;
		if (slot <= link_slot) {
			inlined->tail_called = true;
			break;
		}

		uint64_t link = next_link(&decoder, entry);
		if (entry & ENTRY_FRAME) {
			if (link_type(link) == LINK_VARARG)
				continue;
			if (!add_frame(&decoder, slot - link_slot, position))
				return false;
		}
		position = link_type(link) == LINK_LUA ? link - LJ_INSTRUCTION : 0;
	}
	return add_frame(&decoder, 0, position);
}
