/* names.c - from prototypes, C functions and builtins to the profile's functions. */
#include "base/hash.h"
#include "remote/luajit/vm.h"

static uint64_t read_key(struct vm *vm, struct memory *memory, const struct script_frame *frame)
{
	struct lj_heap heap = lj_heap_in(luajit_of(vm), memory);
	char chunk[LUA_CHUNK_MAX];
	struct lj_proto proto;

	if (frame->kind != LJ_FRAME_LUA)
		return lj_builtin_key(frame);
	return lj_read_proto(heap, frame->code, &proto) ? lj_proto_key(heap, &proto, chunk) : 0;
}

/* The same in all processes that map the binary. */
static uint64_t native_digest(const struct luajit *lj, const struct script_frame *frame)
{
	const struct mapping *mapping = space_mapping_at(lj->vm.space, frame->code);
	const struct module *module = lj->vm.module;
	uint64_t number = frame->code;

	if (frame->kind == LJ_FRAME_C && mapping && mapping->module) {
		module = mapping->module;
		number -= module->bias;
	}

	const char *path = image_path(module->image);
	return hash_bytes(number, path, strlen(path));
}

static struct lua_code describe_native(struct luajit *lj, struct lj_heap heap,
				       const struct script_frame *frame)
{
	struct lua_code code = { .digest = native_digest(lj, frame) };
	struct lj_function function;

	code.is_builtin = frame->kind == LJ_FRAME_BUILTIN;
	code.binary = code.is_builtin ? lj->vm.module->header : frame->code;
	if (!code.is_builtin &&
	    (!lj_read_function(heap, frame->detail[LUA_DETAIL_CLOSURE], &function) ||
	     function.upvalue_count))
		code.closures = LUA_CLOSURES_MANY;
	return code;
}

static bool describe(struct vm *vm, struct memory *memory, const struct script_frame *frame,
		     struct lua_code *code, char chunk[LUA_CHUNK_MAX])
{
	struct lj_heap heap = lj_heap_in(luajit_of(vm), memory);
	struct lj_proto proto;

	if (frame->kind != LJ_FRAME_LUA) {
		*code = describe_native(luajit_of(vm), heap, frame);
		return true;
	}
	if (!lj_read_proto(heap, frame->code, &proto) || !lj_proto_key(heap, &proto, chunk))
		return false;

	if (proto.lines || proto.has_odd_debug_info)
		checks_note(vm, CHECK_LUAJIT_DEBUG_INFO, !proto.has_odd_debug_info);

	bool is_builtin = proto.first_line == LJ_LINE_BUILTIN;
	addr_t source = proto.chunk_name + lj_offset(heap, LJ_STRING_TEXT);
	*code = (struct lua_code){
		.chunk = is_builtin ? NULL : chunk,
		.first_line = proto.first_line,
		.stripped = !proto.lines,
		.is_builtin = is_builtin,
		.closures =
			proto.has_made_several_closures ? LUA_CLOSURES_MANY : LUA_CLOSURES_ALIKE,
		.digest = lj_proto_digest(heap, &proto),
		.binary = vm->module->header,
	};
	if (lua_chunk_is_source(chunk))
		code->digest = hash_word(code->digest, lua_source_digest(memory, source));
	return true;
}

static int32_t read_line(struct vm *vm, struct memory *memory, const struct script_frame *frame)
{
	struct lj_heap heap = lj_heap_in(luajit_of(vm), memory);
	struct lj_proto proto;

	if (frame->kind != LJ_FRAME_LUA || !lj_read_proto(heap, frame->code, &proto))
		return 0;
	return lj_proto_line(heap, &proto, frame->position);
}

const struct lua_code_reader lj_code_reader = { read_key, describe, read_line, lj_search };

enum naming luajit_name(struct vm *vm, struct memory *memory, const struct walk *walk,
			struct frame *named, struct labels *labels)
{
	(void)labels;
	return lua_codes_name(&luajit_of(vm)->codes, memory, walk, named);
}
