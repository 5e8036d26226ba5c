/* replay.h - which function and line each machine instruction between two snapshots is from.
 *
 * Snapshots are taken at branches and side effects, so small functions leave none.  But the
 * compiler keeps the order of the bytecode in its IR, and of the IR in its machine code.
 * Both pairs are lined up by what their instructions do: add, compare, read the field `x`.
 * The result is an estimate, and holds only calls that the bytecode can make. */
#pragma once

#include "remote/luajit/inline/ir.h"

/* All zeroes is an empty one, which knows nothing. */
struct lj_replay {
	VEC(struct lj_replay_frame {
		struct lj_inlined_frame frame;
		int caller; /* -1 for the frame at jit_base */
	})
	frames;
	VEC(struct lj_replay_span {
		uint32_t end; /* an offset in the machine code */
		int leaf;
	})
	spans;
};

/* Replays from snapshot `number`, whose frames are `from`; `to` has the next's, or is NULL. */
void lj_replay_init(struct lj_replay *replay, struct luajit *lj, struct lj_heap heap,
		    const struct lj_trace *trace, size_t number, const struct lj_inlined *from,
		    const struct lj_inlined *to);
void lj_replay_deinit(struct lj_replay *replay);

/* Gives all the code to `inlined`, if the replay knows nothing. */
void lj_replay_default(struct lj_replay *replay, const struct lj_inlined *inlined);

/* After lj_replay_default. */
void lj_replay_frames(const struct lj_replay *replay, uint32_t offset, struct lj_inlined *inlined);
