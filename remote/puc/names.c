/* names.c - from prototypes and C functions to the profile's functions. */
#include <sys/param.h>

#include "base/hash.h"
#include "remote/puc/vm.h"

enum {
	REGISTRIES_MAX = 256,
	DIGESTED_BYTES = 4096,
	DIGESTED_CONSTANTS = 32,
	DIGESTED_TEXT = 64,
	DIGESTED_CHILDREN = 16,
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

static uint64_t digest_constant(struct puc_heap heap, uint64_t digest, struct puc_value constant)
{
	char text[DIGESTED_TEXT];

	if (puc_value_is(constant, PUC_NUMBER))
		return hash_word(digest, constant.payload);
	if (puc_value_is(constant, PUC_STRING) &&
	    puc_read_string(heap, constant.payload, text, sizeof text))
		return hash_bytes(digest, text, strlen(text));
	return digest;
}

/* A hash of what the function does, alike in every process. */
static uint64_t digest_code(struct puc_heap heap, const struct puc_proto *proto)
{
	uint8_t code[DIGESTED_BYTES];
	uint64_t digest = proto->code.end - proto->code.start;
	size_t size = MIN(digest, sizeof code);
	addr_t first = puc_pointer(heap, proto->address, LUA_PROTO_CONSTANTS);
	size_t constants = puc_count(heap, proto->address, LUA_PROTO_CONSTANTS_SIZE);

	if (mem_read(heap.memory, proto->code.start, code, size))
		digest = hash_bytes(digest, code, size);
	for (size_t i = 0; i < MIN(constants, DIGESTED_CONSTANTS); i++)
		digest = digest_constant(heap, digest, puc_read_value(heap, first + i * PUC_SLOT));
	return digest;
}

/* Two of Redis's scripts may differ only in the functions that they define. */
static uint64_t digest_children(struct puc_heap heap, addr_t proto)
{
	addr_t children = puc_pointer(heap, proto, LUA_PROTO_CHILDREN), address;
	size_t count = puc_count(heap, proto, LUA_PROTO_CHILDREN_SIZE);
	struct puc_proto child;
	uint64_t digest = 0;

	for (size_t i = 0; i < MIN(count, DIGESTED_CHILDREN); i++)
		if (mem_u64(heap.memory, children + i * sizeof address, &address) &&
		    puc_read_proto(heap, address, &child))
			digest = hash_word(digest, digest_code(heap, &child));
	return digest;
}

static uint64_t digest_chunk(struct puc_heap heap, const struct puc_proto *proto, const char *chunk)
{
	if (lua_chunk_is_source(chunk))
		return lua_source_digest(heap.memory, puc_string_text(heap, proto->source));
	return lua_chunk_is_ambiguous(chunk) ? digest_children(heap, proto->address) : 0;
}

static bool describe(struct vm *vm, struct memory *memory, const struct script_frame *frame,
		     struct lua_code *code, char chunk[LUA_CHUNK_MAX])
{
	struct puc_heap heap = puc_heap_in(puc_of(vm), memory);
	struct puc_proto proto;

	if (frame->kind == PUC_FRAME_C) {
		*code = (struct lua_code){ .digest = space_digest(vm->space, frame->code),
					   .binary = frame->code };
		if (puc_c_has_upvalues(heap, frame->detail[LUA_DETAIL_CLOSURE], frame->code))
			code->closures = LUA_CLOSURES_MANY;
		return true;
	}
	if (!puc_read_proto(heap, frame->code, &proto) || !puc_proto_key(heap, &proto, chunk))
		return false;
	*code = (struct lua_code){
		.chunk = chunk,
		.first_line = proto.first_line,
		.closures = LUA_CLOSURES_UNCOUNTED,
		.digest = hash_word(digest_code(heap, &proto), digest_chunk(heap, &proto, chunk)),
		.binary = vm->module->header,
	};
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
	static const struct lua_code_reader reader = { read_key, describe, read_line, puc_search };

	lua_codes_init(&puc->codes, &puc->vm, &reader);
	puc->registries = CACHE_OF(struct backoff, REGISTRIES_MAX, NULL);
}

void puc_names_deinit(struct puc *puc)
{
	lua_codes_deinit(&puc->codes);
	cache_clear(&puc->registries);
}

static void note_globals(struct puc *puc, struct memory *memory)
{
	for (size_t i = 0; i < puc->cursors.count; i++) {
		addr_t global =
			puc_pointer(puc_heap_in(puc, memory), puc->cursors.items[i].state, LUA_L_G);

		cache_get_or_put(&puc->globals, global);
	}
}

enum naming puc_name(struct vm *vm, struct memory *memory, const struct walk *walk,
		     struct frame *named, struct labels *labels)
{
	struct puc *puc = puc_of(vm);

	(void)labels;
	note_globals(puc, memory);
	return puc->validated ? lua_codes_name(&puc->codes, memory, walk, named) : NAMING_DONE;
}
