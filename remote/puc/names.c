/* names.c - from prototypes and C functions to the profile's functions. */
#include <sys/param.h>

#include "base/hash.h"
#include "remote/puc/vm.h"

enum {
	REGISTRIES_MAX = 256,
	DIGESTED_BYTES = 64,
};

static uint64_t read_key(struct vm *vm, struct memory *memory, const struct script_frame *frame)
{
	struct puc_heap heap = puc_heap_in(puc_of(vm), memory);
	char chunk[LUA_CHUNK_MAX];
	struct puc_proto proto;

	if (frame->kind == PUC_FRAME_C)
		return puc_c_key(frame->code);
	return puc_read_proto(heap, frame->code, &proto) ? puc_proto_key(heap, &proto, chunk) : 0;
}

/* Tells apart functions that begin on one line, alike in every process. */
static uint64_t digest_code(struct puc_heap heap, const struct puc_proto *proto)
{
	uint8_t start[DIGESTED_BYTES] = { 0 };
	uint64_t size = proto->code.end - proto->code.start;

	mem_read(heap.memory, proto->code.start, start, MIN(size, sizeof start));
	return hash_bytes(size, start, sizeof start);
}

static bool describe(struct vm *vm, struct memory *memory, const struct script_frame *frame,
		     struct lua_code *code, char chunk[LUA_CHUNK_MAX])
{
	struct puc_heap heap = puc_heap_in(puc_of(vm), memory);
	struct puc_proto proto;

	if (frame->kind == PUC_FRAME_C) {
		*code = (struct lua_code){ .digest = space_digest(vm->space, frame->code) };
		return true;
	}
	if (!puc_read_proto(heap, frame->code, &proto) || !puc_proto_key(heap, &proto, chunk))
		return false;
	*code = (struct lua_code){ chunk, proto.first_line, .digest = digest_code(heap, &proto) };
	return true;
}

static int32_t read_line(struct vm *vm, struct memory *memory, const struct script_frame *frame)
{
	struct puc_heap heap = puc_heap_in(puc_of(vm), memory);
	struct puc_proto proto;

	return puc_read_proto(heap, frame->code, &proto) ? puc_line(heap, &proto, frame->position)
							 : 0;
}

void puc_names_init(struct puc *puc)
{
	static const struct lua_code_reader reader = { read_key, describe, read_line };

	lua_codes_init(&puc->codes, &puc->vm, &reader);
	puc->registries = CACHE_OF(struct backoff, REGISTRIES_MAX, NULL);
}

void puc_names_deinit(struct puc *puc)
{
	lua_codes_deinit(&puc->codes);
	cache_clear(&puc->registries);
}

/* New functions are worth a search of the globals, but not every one of them. */
static void search_globals(struct puc *puc, addr_t registry)
{
	struct backoff *searches = cache_get(&puc->registries, registry);
	int64_t now = clock_now();

	if (!searches)
		searches = cache_put(&puc->registries, registry);
	if (!backoff_is_due(searches, now))
		return;
	backoff_postpone(searches, LUA_SEARCH_BACKOFF, now);
	puc_search_globals(puc, registry);
}

static void search_names(struct puc *puc, struct memory *memory, const struct walk *walk)
{
	for (size_t i = 0; i < puc->cursors.count; i++) {
		addr_t registry =
			puc_registry(puc_heap_in(puc, memory), puc->cursors.items[i].state);

		if (registry)
			search_globals(puc, registry);
	}
	puc_search_frames(puc, memory, walk);
}

enum naming puc_name(struct vm *vm, struct memory *memory, const struct walk *walk,
		     struct frame *named, struct labels *labels)
{
	struct puc *puc = puc_of(vm);
	const struct script_frame *nameless;

	(void)labels;
	if (!puc->validated)
		return NAMING_DONE;

	enum naming naming = lua_codes_name(&puc->codes, memory, walk, named, &nameless);
	if (nameless)
		search_names(puc, memory, walk);
	return naming;
}
