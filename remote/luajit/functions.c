/* functions.c - what a closure runs, and the keys under which that is named. */
#include "base/hash.h"
#include "remote/luajit/bytecode.h"
#include "remote/luajit/vm.h"

bool lj_describe_function(struct lj_heap heap, addr_t closure, const struct lj_function *function,
			  struct script_frame *frame)
{
	if (function->ffid == LJ_FFID_C) {
		frame->kind = LJ_FRAME_C;
		return mem_u64(heap.memory, closure + lj_offset(heap, LJ_FUNC_C), &frame->code);
	}
	frame->kind = function->proto ? LJ_FRAME_LUA : LJ_FRAME_BUILTIN;
	frame->code = function->proto ? function->proto : function->ffid;
	return true;
}

uint64_t lj_builtin_key(const struct script_frame *frame)
{
	return hash_word(frame->kind, frame->code << 2) | 1;
}

uint64_t lj_proto_key(struct lj_heap heap, const struct lj_proto *proto, char chunk[LUA_CHUNK_MAX])
{
	if (!lj_read_string(heap, proto->chunk_name, chunk, LUA_CHUNK_MAX))
		return 0;

	/* What was found for the only closure does not hold for the next. */
	uint64_t identity =
		hash_word(lj_proto_fingerprint(proto), proto->has_made_several_closures);
	return hash_bytes(identity, chunk, strlen(chunk)) | 1;
}

bool lj_has_continuation(struct lj_heap heap, const struct script_frame *frame)
{
	size_t link_size = lj_is_gc64(heap) ? LJ_SLOT : sizeof(uint32_t);
	uint64_t link;

	return frame->kind != LJ_FRAME_LUA &&
	       mem_uint(heap.memory, frame->detail[LUA_DETAIL_BASE] - link_size, link_size,
			&link) &&
	       link_type(link) == LINK_CONTINUATION;
}
