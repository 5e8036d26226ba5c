#include "remote/hosts/loop.h"

#include <sys/param.h>

struct loop_waits loop_find_waits(const struct host *host)
{
	return (struct loop_waits){ {
		host_find_function(host, "epoll_wait"),
		host_find_function(host, "epoll_pwait"),
		host_find_function(host, "poll"),
		host_find_function(host, "select"),
	} };
}

bool loop_is_wait(const struct loop_waits *waits, const struct native_frame *frame)
{
	for (size_t i = 0; i < ARRAY_SIZE(waits->calls); i++)
		if (range_contains(waits->calls[i], native_frame_address(frame)))
			return true;
	return false;
}

size_t loop_find_frame(const struct walk *walk, struct addr_range code)
{
	for (size_t i = walk->native.count; i--;)
		if (range_contains(code, native_frame_address(&walk->native.items[i])))
			return i;
	return NO_FRAME;
}

bool loop_begin_turn(struct walk *walk)
{
	if (!walk->in.requests.turns || !walk->in.main_thread || walk->in.task ||
	    !walk->native.count || walk->native_status != WALK_OK)
		return false;
	walk->turn = (struct turn){ .state = TURN_IDLE };
	return true;
}

void loop_set_busy(struct walk *walk, size_t dispatcher)
{
	walk->turn.state = TURN_BUSY;
	if (dispatcher == NO_FRAME)
		return;
	walk->turn.dispatcher = walk->native.items[dispatcher].regs;
	walk->turn.dispatcher.known &= walk->in.space->cpu->callee_saved;
}

uint64_t loop_digest(struct memory *memory, addr_t start, size_t size)
{
	char bytes[LOOP_DIGEST_MAX];

	size = MIN(size, sizeof bytes);
	return start && mem_read(memory, start, bytes, size) ? hash_bytes(start, bytes, size) : 0;
}
