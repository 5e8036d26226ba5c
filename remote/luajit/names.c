/* names.c - from prototypes, C functions and builtins to the profile's functions. */
#include <sys/param.h>

#include "base/hash.h"
#include "remote/luajit/vm.h"

enum {
	CODES_MAX = 8192,
	SETTLED_SAMPLES = 6,
	PINNED_MAX = 4096,
};

/* Addresses are reused, so `key` is checked once in each sample. */
struct code {
	uint64_t key, serial;
	unsigned samples; /* in which it has had this key */
	struct function *function;
	struct lj_proto proto;
	struct lua_schedule searches;
	addr_t position; /* the last that was asked for */
	int32_t line;
};

struct cache lj_code_cache(void)
{
	return CACHE_OF(struct code, CODES_MAX, NULL);
}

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
	return hash_bytes(lj_proto_fingerprint(proto), chunk, strlen(chunk)) | 1;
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

static bool is_current(const struct luajit *lj, const struct code *code, uint64_t key)
{
	return code && code->key == key && lua_names_has_function(&lj->names, key);
}

static struct code *native_code(struct luajit *lj, const struct script_frame *frame)
{
	struct code *code = cache_get(&lj->codes, frame->code);

	if (is_current(lj, code, lj_builtin_key(frame)))
		return code;
	code = cache_put(&lj->codes, frame->code);
	code->key = lj_builtin_key(frame);
	code->function = lua_names_function(
		&lj->names, code->key, &(struct lua_code){ .digest = native_digest(lj, frame) });
	return code;
}

static struct code *lua_code(struct luajit *lj, struct lj_heap heap, addr_t address)
{
	struct code *code = cache_get(&lj->codes, address);
	char chunk[LUA_CHUNK_MAX];
	struct lj_proto proto;

	if (code && code->serial == lj->serial)
		return code;

	/* If it is gone by now, as at the process's end, it was most likely the one we knew. */
	uint64_t key = lj_read_proto(heap, address, &proto) ? lj_proto_key(heap, &proto, chunk) : 0;
	if (key && !is_current(lj, code, key)) {
		struct lua_code identity = {
			.chunk = proto.first_line == LJ_LINE_BUILTIN ? NULL : chunk,
			.first_line = proto.first_line,
			.stripped = !proto.lines,
			.digest = lj_proto_digest(heap, &proto),
		};

		code = cache_put(&lj->codes, address);
		*code = (struct code){ .key = key, .proto = proto };
		code->function = lua_names_function(&lj->names, key, &identity);
	}
	if (code) {
		code->serial = lj->serial;
		code->samples += code->samples < SETTLED_SAMPLES;
	}
	return code;
}

bool lj_code_is_settled(const struct luajit *lj, addr_t proto)
{
	const struct code *code = cache_get(&lj->codes, proto);

	return code && code->samples >= SETTLED_SAMPLES;
}

void lj_pin_code(const struct luajit *lj, struct lj_heap heap, const struct lj_proto *proto)
{
	char chunk[LUA_CHUNK_MAX];

	if (lj_code_is_settled(lj, proto->address))
		return;

	const struct code *code = cache_get(&lj->codes, proto->address);
	uint64_t key = lj_proto_key(heap, proto, chunk);
	if (!code || code->key != key)
		mem_prefetch(heap.memory,
			     (struct addr_range){ proto->address,
						  proto->address + MIN(proto->size, PINNED_MAX) });
}

void lj_identify_code(struct luajit *lj, struct lj_heap heap, addr_t proto)
{
	lua_code(lj, heap, proto);
}

bool lj_code_is_alive(const struct luajit *lj, addr_t address)
{
	const struct code *code = cache_get(&lj->codes, address);
	struct lj_heap live = lj_heap_in(lj, lj->vm.space->memory);
	char chunk[LUA_CHUNK_MAX];
	struct lj_proto proto;

	return code && lj_read_proto(live, address, &proto) &&
	       lj_proto_key(live, &proto, chunk) == code->key;
}

/* Valid until the next call. */
static struct code *code_of(struct luajit *lj, struct lj_heap heap,
			    const struct script_frame *frame)
{
	if (frame->marker || !frame->code)
		return NULL;
	return frame->kind == LJ_FRAME_LUA ? lua_code(lj, heap, frame->code)
					   : native_code(lj, frame);
}

void luajit_name(struct vm *vm, struct memory *memory, const struct script_frame *frames,
		 size_t count, struct frame *named)
{
	struct luajit *lj = luajit_of(vm);
	struct lj_heap heap = lj_heap_in(lj, memory);

	for (size_t i = 0; i < count; i++) {
		struct code *code = code_of(lj, heap, &frames[i]);

		if (!code)
			continue;
		if (code->position != frames[i].position) {
			code->position = frames[i].position;
			code->line = lj_proto_line(heap, &code->proto, code->position);
		}
		named[i].function = code->function;
		named[i].line = code->line;
	}
}

static bool may_get_better_name(const struct code *code)
{
	bool is_main = code->proto.lines && !code->proto.first_line;

	return !is_main && code->function->name_rank < LUA_RANK_EXPORT;
}

/* New functions are worth a search of the globals, but not every one of them. */
static void search_globals(struct luajit *lj, struct memory *memory)
{
	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_thread *thread = &lj->entries.items[i].thread;
		struct lj_universe *universe = lj_universe_of(lj, memory, thread->g);

		if (universe && lua_allowance_left(&lj->names.allowance) &&
		    lua_schedule_is_due(&universe->searches))
			lj_search_globals(lj, thread);
	}
}

void lj_learn_names(struct luajit *lj, struct memory *memory, const struct walk *walk)
{
	struct lj_heap heap = lj_heap_in(lj, memory);
	AUTO(free) struct script_frame *roots = NULL;
	size_t count = 0;

	/* A function's name is with itself, its callers or what they can reach. */
	for (size_t r = 0; r < walk->runs.count; r++) {
		const struct script_run *run = &walk->runs.items[r];

		for (size_t i = 0; run->vm == &lj->vm && i < run->count; i++) {
			const struct script_frame *frame = &walk->script.items[run->first + i];
			struct code *code = code_of(lj, heap, frame);

			if (code && may_get_better_name(code) &&
			    (roots || lua_allowance_left(&lj->names.allowance)) &&
			    lua_schedule_is_due(&code->searches) && !roots)
				roots = xcalloc(walk->script.count, sizeof *roots);
			if (roots && code && frame->kind == LJ_FRAME_LUA)
				roots[count++] = *frame;
		}
	}
	if (!roots)
		return;
	search_globals(lj, memory);
	lj_search_frames(lj, memory, roots, count);
}
