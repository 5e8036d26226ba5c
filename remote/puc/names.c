/* names.c - from prototypes and C functions to the profile's functions. */
#include <sys/param.h>

#include "base/hash.h"
#include "remote/puc/vm.h"

enum {
	CODES_MAX = 8192,
	LINES_MAX = 16384,
	REGISTRIES_MAX = 256,
};

/* Addresses are reused, so `key` is checked once in each sample. */
struct code {
	uint64_t key, serial;
	struct function *function;
	struct puc_proto proto;
	struct lua_schedule searches;
};

void puc_names_init(struct puc *puc)
{
	lua_names_init(&puc->names, puc->vm.functions);
	puc->codes = CACHE_OF(struct code, CODES_MAX, NULL);
	puc->lines = CACHE_OF(int32_t, LINES_MAX, NULL);
	puc->registries = CACHE_OF(struct lua_schedule, REGISTRIES_MAX, NULL);
}

void puc_names_deinit(struct puc *puc)
{
	lua_names_deinit(&puc->names);
	cache_clear(&puc->codes);
	cache_clear(&puc->lines);
	cache_clear(&puc->registries);
}

uint64_t puc_c_key(addr_t function)
{
	return hash_word(0, function << 1) | 1;
}

/* Tells apart functions that begin on one line, alike in every process. */
static uint64_t digest_code(struct puc_heap heap, const struct puc_proto *proto)
{
	uint8_t start[64] = { 0 };
	uint64_t size = proto->code.end - proto->code.start;

	mem_read(heap.memory, proto->code.start, start, MIN(size, sizeof start));
	return hash_bytes(size, start, sizeof start);
}

uint64_t puc_proto_key(struct puc_heap heap, const struct puc_proto *proto,
		       char chunk[LUA_CHUNK_MAX])
{
	const uint64_t identity[] = { proto->address, proto->code.start, proto->code.end,
				      (uint64_t)proto->first_line };

	if (!proto->source)
		snprintf(chunk, LUA_CHUNK_MAX, "=?");
	else if (!puc_read_string(heap, proto->source, chunk, LUA_CHUNK_MAX))
		return 0;
	return hash_bytes(hash_bytes(0, identity, sizeof identity), chunk, strlen(chunk)) | 1;
}

static struct code *remember(struct puc *puc, addr_t address, uint64_t key,
			     const struct lua_code *identity)
{
	struct code *code = cache_put(&puc->codes, address);

	code->key = key;
	code->function = lua_names_function(&puc->names, key, identity);
	return code;
}

/* Valid until the next call. */
static struct code *code_of(struct puc *puc, struct puc_heap heap, const struct script_frame *frame)
{
	struct code *code = frame->marker ? NULL : cache_get(&puc->codes, frame->code);
	struct puc_proto proto = { 0 };
	char chunk[LUA_CHUNK_MAX];
	uint64_t key = puc_c_key(frame->code);

	if (frame->marker || (code && code->serial == puc->serial))
		return code;
	if (frame->kind == PUC_FRAME_LUA && !(puc_read_proto(heap, frame->code, &proto) &&
					      (key = puc_proto_key(heap, &proto, chunk))))
		return NULL;

	if (!code || code->key != key || !lua_names_has_function(&puc->names, key))
		code = remember(
			puc, frame->code, key,
			frame->kind == PUC_FRAME_LUA
				? &(struct lua_code){ chunk, proto.first_line,
						      .digest = digest_code(heap, &proto) }
				: &(struct lua_code){
					  .digest = space_digest(puc->vm.space, frame->code) });
	code->proto = proto;
	code->serial = puc->serial;
	return code;
}

static int32_t line_of(struct puc *puc, struct puc_heap heap, const struct code *code,
		       addr_t position)
{
	uint64_t key = hash_word(code->key, position) | 1;
	int32_t *line = cache_get(&puc->lines, key);

	if (!line) {
		line = cache_put(&puc->lines, key);
		*line = puc_line(heap, &code->proto, position);
	}
	return *line;
}

void puc_name(struct vm *vm, struct memory *memory, const struct script_frame *frames, size_t count,
	      struct frame *named)
{
	struct puc *puc = puc_of(vm);
	struct puc_heap heap = puc_heap_in(puc, memory);

	for (size_t i = 0; i < count; i++) {
		const struct code *code = code_of(puc, heap, &frames[i]);

		if (code)
			named[i].function = code->function;
		if (code && frames[i].position)
			named[i].line = line_of(puc, heap, code, frames[i].position);
	}
}

static bool wants_search(struct puc *puc, struct puc_heap heap, const struct script_frame *frame)
{
	struct code *code = code_of(puc, heap, frame);
	bool is_main = code && frame->kind == PUC_FRAME_LUA && !code->proto.first_line;

	return code && !is_main && code->function->name_rank < LUA_RANK_EXPORT &&
	       lua_allowance_left(&puc->names.allowance) && lua_schedule_is_due(&code->searches);
}

void puc_learn_names(struct vm *vm, struct memory *memory, struct walk *walk)
{
	struct puc *puc = puc_of(vm);
	struct puc_heap heap = puc_heap_in(puc, memory);
	bool wanted = false;

	for (const struct script_run *run = walk->runs.items;
	     run && run < walk->runs.items + walk->runs.count; run++)
		for (size_t i = 0; run->vm == vm && i < run->count; i++)
			wanted |= wants_search(puc, heap, &walk->script.items[run->first + i]);
	if (!wanted)
		return;

	for (size_t i = 0; i < puc->cursors.count; i++) {
		addr_t registry = puc_registry(heap, puc->cursors.items[i].state);
		struct lua_schedule *searches = cache_get(&puc->registries, registry);

		if (registry &&
		    lua_schedule_is_due(searches ? searches
						 : cache_put(&puc->registries, registry)))
			puc_search_globals(puc, registry);
	}
	puc_search_frames(puc, memory, walk);
}
