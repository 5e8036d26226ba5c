#include "remote/lua/coroutines.h"

#include "remote/lua/reach.h"

/* These bound the time of a round of tasks. */
static const struct lua_reach_limits limits = {
	.objects = 3 << 20,
	.values = 64 << 20,
	.values_at_once = SIZE_MAX,
	.pending = SIZE_MAX,
	.batch = 256 << 10,
};

struct finder {
	struct lua_observer observer;
	void (*visit)(void *context, addr_t thread);
	void *context;
};

static bool may_hold_thread(struct lua_observer *observer, const struct lua_link *link,
			    enum lua_kind kind, lua_way *way)
{
	(void)observer, (void)link, (void)way;
	return kind != LUA_KIND_STRING && kind != LUA_KIND_CDATA && kind != LUA_KIND_CODE;
}

static void visit_object(struct lua_observer *observer, struct lua_object object,
			 const struct lua_opened *opened, lua_way way)
{
	struct finder *finder = CONTAINER_OF(observer, struct finder, observer);

	(void)way;
	if (opened->is_suspended)
		finder->visit(finder->context, object.address);
}

bool lua_visit_coroutines(struct lua_graph *graph, void (*visit)(void *context, addr_t thread),
			  void *context)
{
	struct finder finder = { { may_hold_thread, visit_object, .follows_weak_references = true },
				 visit,
				 context };
	struct lua_reach reach;

	lua_reach_init(&reach, graph, &finder.observer, limits);
	lua_reach_search(&reach);
	lua_reach_deinit(&reach);
	return !reach.is_cut;
}
