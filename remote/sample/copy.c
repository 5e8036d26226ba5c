#include "remote/sample/copy.h"

#include <sys/param.h>

enum {
	/* So many misses may come close together, as they do while a thread is new to us. */
	MISSES_AT_ONCE = 3,
	DOUBT_TOLERATED = MISSES_AT_ONCE * COPY_SAMPLES_PER_MISS,
	DOUBT_MAX = DOUBT_TOLERATED + COPY_SAMPLES_PER_MISS,

	RED_ZONE = 128,        /* a leaf function may keep things this far below sp */
	LAST_FRAME_SIZE = 256, /* enough of a thread's first frame to see that it is that */
	NATIVE_STACK_MAX = 1 << 20,

	/* A part of a stack that is larger than this is mostly buffers. */
	DENSE_BYTES = 32 << 10,
	DENSE_BYTES_PER_FRAME = 1024,
};

void copy_plan_deinit(struct copy_plan *plan)
{
	free(plan->pages.pages.items);
}

struct addr_range copy_native_stack(const struct copy_plan *plan, const struct space *space,
				    addr_t sp)
{
	const struct addr_range none = { 0 };
	addr_t end = plan->stack.end;

	if (sp >= end || end - sp > NATIVE_STACK_MAX)
		return none;
	if (sp >= plan->stack.start)
		return (struct addr_range){ sp - RED_ZONE, end };

	/* Is it deeper in the same stack, or in a coroutine's, below a guard page?  The main stack
	 * grows by itself, so an address that no mapping has may be part of it. */
	const struct mapping *leaf = space_mapping_at(space, sp);
	if (leaf && leaf != space_mapping_at(space, plan->stack.start))
		return none;
	return (struct addr_range){ sp - RED_ZONE, end };
}

bool copy_is_trusted(const struct copy_plan *plan)
{
	return plan->doubt < DOUBT_TOLERATED;
}

/* From the leaf to the outermost frame that has no large buffer below it.  Ruby, for one, keeps a
 * thread's VM stack in one of its first frames.  The few frames above that are learnt as pages. */
static struct addr_range stack_worth_copying(const struct walk *walk)
{
	const struct native_frame *frames = walk->native.items;
	size_t last = walk->native.count - 1;
	addr_t leaf = frames[0].sp;

	while (last && (frames[last].sp < leaf ||
			frames[last].sp - leaf > DENSE_BYTES + last * DENSE_BYTES_PER_FRAME))
		last--;

	const struct mapping *mapping = space_mapping_at(walk->in.space, frames[last].sp);
	if (!mapping)
		return (struct addr_range){ 0 };
	return (struct addr_range){ MAX(leaf, mapping->range.start),
				    MIN(frames[last].sp + LAST_FRAME_SIZE, mapping->range.end) };
}

bool copy_learn(struct copy_plan *plan, struct page_cache *cache, const struct walk *walk)
{
	bool has_missed = page_cache_has_missed(cache);
	bool could_foresee = walk->in.view == VIEW_HELD && plan->pages.pages.count;
	bool was_foreseen = page_cache_end(cache, &plan->pages);
	bool is_miss = has_missed || (could_foresee && !was_foreseen);

	/* A held walk shows what a copy would have done, so being held earns no trust. */
	if (is_miss)
		plan->doubt = MIN(plan->doubt + COPY_SAMPLES_PER_MISS, DOUBT_MAX);
	else if (plan->doubt)
		plan->doubt--;

	if (!has_missed && walk->native_status == WALK_OK && walk->native.count)
		plan->stack = stack_worth_copying(walk);
	return is_miss;
}
