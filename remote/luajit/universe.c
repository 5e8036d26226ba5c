/* universe.c - recognising a global state, and keeping what is known of each. */
#include <string.h>

#include "remote/luajit/vm.h"

enum {
	DISPATCH_CHECKED = 64,
};

/* Its dispatch table leads into this module's interpreter. */
bool lj_is_global_state(const struct luajit *lj, struct memory *memory, addr_t g)
{
	addr_t table = g + lj_offset(lj_heap_in(lj, memory), LJ_G_DISPATCH);
	addr_t targets[DISPATCH_CHECKED + 1];

	/* The word before the table shows that it does not start earlier. */
	if (!mem_read(memory, table - sizeof *targets, targets, sizeof targets))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		if (lj_code_contains(lj, LJ_INTERPRETER_START, targets[i]) != (i > 0))
			return false;
	return true;
}

struct lj_universe *lj_universe_of(struct luajit *lj, struct memory *memory, addr_t g)
{
	struct lj_universe *universe = cache_get(&lj->universes, g);

	if (universe || !g || !lj_is_global_state(lj, memory, g))
		return universe;
	memmove(lj->recent + 1, lj->recent, sizeof lj->recent - sizeof *lj->recent);
	lj->recent[0] = g;
	return cache_put(&lj->universes, g);
}

addr_t lj_next_state(const struct luajit *lj, size_t *cursor)
{
	while (*cursor < lj->universes.entries.count) {
		addr_t g = cache_key_at(&lj->universes, (*cursor)++);

		if (lj_is_global_state(lj, lj->vm.space->memory, g))
			return g;
	}
	return 0;
}
