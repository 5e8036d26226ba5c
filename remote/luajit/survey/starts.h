/* starts.h - the places in a function's bytecode at which a trace may start, and what defeats one.
 */
#pragma once

#include "base/alloc.h"
#include "remote/luajit/proto.h"

/* A loop, or the whole function.  Instructions go by their numbers. */
struct lj_start {
	uint32_t first, last; /* what it covers */
	uint32_t at;          /* the one that LuaJIT counts, and rewrites */
	enum {
		LJ_START_PLAIN,
		LJ_START_BLACKLISTED,
		LJ_START_COMPILED,
	} state;
};

struct lj_code {
	struct lj_proto proto;
	uint32_t *instructions;
	uint32_t count;
	bool is_read;
	VEC(struct lj_start) starts; /* the innermost first, so the function's own is last */
};

/* It sets `is_read` if it succeeds.  Call lj_code_deinit() either way. */
void lj_code_init(struct lj_code *code, struct lj_heap heap, addr_t proto);
void lj_code_deinit(struct lj_code *code);

/* Instructions that LuaJIT never compiles come first, and then those that some builds do not. */
enum lj_obstacle {
	LJ_OBSTACLE_CLOSURE,
	LJ_OBSTACLE_CLOSING,
	LJ_OBSTACLE_VARARGS,
	LJ_OBSTACLE_PAIRS,
	LJ_OBSTACLE_NONE
};

/* The surest among these instructions. */
enum lj_obstacle lj_find_obstacle(const struct lj_code *code, uint32_t first, uint32_t last);

/* The same from `first` up to the next branch. */
enum lj_obstacle lj_find_obstacle_ahead(const struct lj_code *code, uint32_t first);

/* The first instruction of the function that is such an obstacle. */
uint32_t lj_place_of_obstacle(const struct lj_code *code, enum lj_obstacle obstacle);
