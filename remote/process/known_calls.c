#include "remote/process/known_calls.h"

#include <string.h>

#include "base/guard.h"

enum {
	REACH_MAX = 256 << 10
};

static bool is_in_reach(const struct known_call *known)
{
	addr_t below = known->call.sp;

	for (size_t i = 0; i < known->returns.count; i++) {
		addr_t sp = known->returns.items[i].sp;

		if (sp <= below || sp - below < sizeof(addr_t))
			return false;
		below = sp;
	}
	return known->returns.count && below - known->call.sp <= REACH_MAX;
}

bool known_calls_add(struct known_calls *calls, struct known_call known)
{
	struct known_call *oldest = calls->calls.items;

	if (!KNOWN_CALLS_WORK || !is_in_reach(&known)) {
		free(known.returns.items);
		return false;
	}
	if (calls->calls.count == KNOWN_CALLS_MAX) {
		free(oldest->returns.items);
		calls->calls.count--;
		memmove(oldest, oldest + 1, calls->calls.count * sizeof *oldest);
	}
	*VEC_PUSH(calls->calls) = known;
	return true;
}

static bool is_in_place(const struct known_call *known, struct memory *memory)
{
	const struct return_address *returns = known->returns.items;
	addr_t start = returns[0].sp - sizeof(addr_t);
	size_t size = returns[known->returns.count - 1].sp - start;
	AUTO(free) char *stack = xmalloc(size);

	if (!mem_read(memory, start, stack, size))
		return false;
	for (size_t i = 0; i < known->returns.count; i++) {
		const char *slot = stack + (returns[i].sp - sizeof(addr_t) - start);

		if (memcmp(slot, &returns[i].pc, sizeof(addr_t)) != 0)
			return false;
	}
	return true;
}

const struct proc_syscall *known_calls_find(const struct known_calls *calls, struct memory *memory)
{
	for (size_t i = calls->calls.count; i--;)
		if (is_in_place(&calls->calls.items[i], memory))
			return &calls->calls.items[i].call;
	return NULL;
}

void known_calls_clear(struct known_calls *calls)
{
	for (size_t i = 0; i < calls->calls.count; i++)
		free(calls->calls.items[i].returns.items);
	free(calls->calls.items);
	*calls = (struct known_calls){ 0 };
}
