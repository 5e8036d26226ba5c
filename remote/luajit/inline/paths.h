/* paths.h - the ways that bytecode can run from one snapshot to the next, calls included. */
#pragma once

#include "remote/luajit/inline/align.h"
#include "remote/luajit/inline/ir.h"

/* One inlined call. */
struct lj_context {
	struct lj_inlined_frame frame; /* its position is not used */
	int caller;                    /* -1 for the frame at jit_base */
	addr_t call_position;          /* in the caller */
	struct lj_proto proto;
};

/* One instruction in one call. */
struct lj_place {
	int context;
	addr_t position;
	enum lj_work work;
	addr_t subject; /* as in struct lj_step */
	bool opaque;    /* it stands for any amount of any work */
	bool may_be_foreign;
};

/* `places` and `nodes` run in parallel, each before all that can follow it. */
struct lj_paths {
	VEC(struct lj_context) contexts;
	VEC(struct lj_place) places;
	VEC(struct align_node) nodes;
};

struct lj_stretch {
	const struct lj_program *program;
	uint32_t first_ref, end_ref;
	const struct lj_inlined *from, *to; /* `to` may be NULL */
	size_t places_max;
};

void lj_paths_init(struct lj_paths *paths, struct lj_heap heap, const struct lj_stretch *stretch);
void lj_paths_deinit(struct lj_paths *paths);
