/* codes.h - from a Lua frame to its function and line, for LuaJIT and PUC Lua alike.
 *
 * Frames are named after the release, and by then a prototype may have been collected and its
 * address reused.  So code that is new is pinned: the walk itself reads all that naming will read.
 * Code that has lasted some samples is settled, and costs the pause nothing.  It was there before
 * the sample, so if it is still there afterwards, it was there meanwhile.  If not, the sample is
 * stale, and the code is new again. */
#pragma once

#include "remote/lua/names.h"
#include "remote/runtime.h"

/* In a script frame's `detail`.  An inlined frame has no base, and its closure is only a guess. */
enum {
	LUA_DETAIL_CLOSURE,
	LUA_DETAIL_BASE,
	LUA_DETAIL_CALL, /* PUC Lua's CallInfo */
};

/* How one runtime's code is read.  No frame that is passed in is a marker. */
struct lua_code_reader {
	/* Tells the frame's code from whatever else may come to its address.  0 if unreadable. */
	uint64_t (*key)(struct vm *vm, struct memory *memory, const struct script_frame *frame);

	/* `code->chunk` may point at `chunk`. */
	bool (*describe)(struct vm *vm, struct memory *memory, const struct script_frame *frame,
			 struct lua_code *code, char chunk[LUA_CHUNK_MAX]);

	/* 0 if unknown. */
	int32_t (*line)(struct vm *vm, struct memory *memory, const struct script_frame *frame);

	/* Searches for the names of a walk's functions. */
	void (*search)(struct vm *vm, struct memory *memory, const struct walk *walk);
};

struct lua_codes {
	struct vm *vm;
	const struct lua_code_reader *reader;
	struct lua_names names;
	struct cache by_address, lines;
	uint64_t stale_in; /* the last walk that met a stale frame */
};

void lua_codes_init(struct lua_codes *codes, struct vm *vm, const struct lua_code_reader *reader);

/* All zeroes may be passed too. */
void lua_codes_deinit(struct lua_codes *codes);

bool lua_codes_is_settled(const struct lua_codes *codes, addr_t code);

/* Call it last in runtime.walk. */
void lua_codes_pin(struct lua_codes *codes, const struct walk *walk);

/* Fixes now which function `frame` is in this walk.  Returns its key, or 0. */
uint64_t lua_codes_identify(struct lua_codes *codes, struct memory *memory, const struct walk *walk,
			    const struct script_frame *frame);

/* As runtime.name_frames. */
enum naming lua_codes_name(struct lua_codes *codes, struct memory *memory, const struct walk *walk,
			   struct frame *named);

/* A digest of the source text at `text`, for a chunk that is named by it. */
uint64_t lua_source_digest(struct memory *memory, addr_t text);
