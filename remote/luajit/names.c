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

static bool describe(struct vm *vm, struct memory *memory, const struct script_frame *frame,
		     struct lua_code *code, char chunk[LUA_CHUNK_MAX])
{
	struct lj_heap heap = lj_heap_in(luajit_of(vm), memory);
	struct lj_proto proto;

	if (frame->kind != LJ_FRAME_LUA) {
		*code = (struct lua_code){ .digest = native_digest(luajit_of(vm), frame) };
		return true;
	}
	if (!lj_read_proto(heap, frame->code, &proto) || !lj_proto_key(heap, &proto, chunk))
		return false;
	*code = (struct lua_code){
		.chunk = proto.first_line == LJ_LINE_BUILTIN ? NULL : chunk,
		.first_line = proto.first_line,
		.stripped = !proto.lines,
		.digest = lj_proto_digest(heap, &proto),
	};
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

const struct lua_code_reader lj_code_reader = { read_key, describe, read_line };

/* New functions are worth a search of the globals, but not every one of them. */
static void search_globals(struct luajit *lj, struct memory *memory)
{
	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_thread *thread = &lj->entries.items[i].thread;
		struct lj_universe *universe = lj_universe_of(lj, memory, thread->g);
		int64_t now = clock_now();

		if (!universe || !budget_allows(&lj->codes.names.searches, now) ||
		    !backoff_is_due(&universe->searches, now))
			continue;
		backoff_postpone(&universe->searches, LUA_SEARCH_BACKOFF, now);
		lj_search_globals(lj, thread);
	}
}

/* A function's name is with itself, its callers or what they can reach. */
static void search_from(struct luajit *lj, struct memory *memory, const struct walk *walk,
			const struct script_frame *nameless)
{
	AUTO(free) struct script_frame *roots = xcalloc(walk->script.count, sizeof *roots);
	bool is_reached = false;
	size_t count = 0;

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, &lj->vm, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		is_reached |= frame == nameless;
		if (is_reached && !frame->marker && frame->code && frame->kind == LJ_FRAME_LUA)
			roots[count++] = *frame;
	}
	search_globals(lj, memory);
	lj_search_frames(lj, memory, roots, count);
}

enum naming luajit_name(struct vm *vm, struct memory *memory, const struct walk *walk,
			struct frame *named, struct labels *labels)
{
	struct luajit *lj = luajit_of(vm);
	const struct script_frame *nameless;
	enum naming naming = lua_codes_name(&lj->codes, memory, walk, named, &nameless);

	(void)labels;
	if (nameless)
		search_from(lj, memory, walk, nameless);
	return naming;
}
