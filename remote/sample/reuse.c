#include "remote/sample/reuse.h"

#include <string.h>
#include <sys/param.h>

enum {
	PIECE = 512,
};

void reuse_deinit(struct reuse *reuse)
{
	free(reuse->bytes.items);
	free(reuse->frames.items);
}

/* Where the byte is kept that stands `depth` bytes below the stack's end. */
static uint8_t *kept_at(const struct reuse *reuse, size_t depth)
{
	return reuse->bytes.items + reuse->bytes.capacity - depth;
}

/* How many bytes at the stack's end are as they were. */
static size_t count_unchanged(const struct reuse *reuse, struct memory *memory, size_t size)
{
	size_t same = 0;
	uint8_t piece[PIECE];

	while (same + PIECE <= MIN(size, reuse->bytes.count)) {
		size_t depth = same + PIECE;

		if (!mem_read(memory, reuse->end - depth, piece, PIECE) ||
		    memcmp(piece, kept_at(reuse, depth), PIECE) != 0)
			break;
		same = depth;
	}
	return same;
}

struct known_root reuse_find_root(struct reuse *reuse, const struct walk_input *input,
				  struct addr_range stack)
{
	size_t size = stack.end - stack.start;

	if (reuse->space_version != input->space->version || reuse->end != stack.end ||
	    size > reuse->bytes.capacity) {
		reuse->space_version = input->space->version;
		reuse->end = stack.end;
		reuse->bytes.count = 0;
		VEC_RESERVE(reuse->bytes, size);
	}

	size_t same = count_unchanged(reuse, input->memory, size);
	bool is_kept = mem_read(input->memory, stack.start, kept_at(reuse, size), size - same);
	size_t count = 0;

	reuse->bytes.count = is_kept ? size : same;
	while (count < reuse->frames.count && reuse->frames.items[count].sp >= stack.end - same)
		count++;
	reuse->frames.count = count;
	return (struct known_root){ reuse->frames.items, count };
}

/* Starts the list with the outermost frame in the kept bytes.  Returns that frame's index. */
static size_t keep_outermost(struct reuse *reuse, const struct walk *walk, struct addr_range kept)
{
	reuse->frames.count = 0;
	for (size_t i = walk->native.count; i--;) {
		if (range_contains(kept, walk->native.items[i].sp)) {
			*VEC_PUSH(reuse->frames) = walk->native.items[i];
			return i;
		}
	}
	return 0;
}

void reuse_keep(struct reuse *reuse, const struct walk *walk, const struct unwinder *unwinder)
{
	struct addr_range kept = { reuse->end - reuse->bytes.count, reuse->end };
	size_t innermost = unwinder->first_reused;

	if (unwinder->reused)
		reuse->frames.count = unwinder->reused + 1;
	else
		innermost = keep_outermost(reuse, walk, kept);
	for (size_t i = innermost; i--;) {
		const struct native_frame *frame = &walk->native.items[i];

		/* Other steps also read the heap or code, and a VM must see the frames that it
		 * marks. */
		if (frame->method != STEPPED_BY_RULE || frame->plumbing || frame->interrupted ||
		    !range_contains(kept, frame->sp))
			return;
		*VEC_PUSH(reuse->frames) = *frame;
	}
}
