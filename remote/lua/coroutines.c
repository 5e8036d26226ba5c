#include "remote/lua/coroutines.h"

#include "remote/lua/reach.h"

enum {
	LARGE = 64, /* objects, counting those that it leads to */
	LARGE_REMEMBERED = 1 << 17,
	CHILDREN_MAX = 4096, /* so that the rows of one cache do not take all the nodes */
};

/* These bound the time of a round of tasks. */
static const struct lua_reach_limits limits = {
	.objects = 3 << 20,
	.values = 64 << 20,
	.values_at_once = SIZE_MAX,
	.waiting = SIZE_MAX,
};

/* An object near the roots, in the tree of shortest paths.  Its number is its way.  An object that
 * gets no node counts for that of its holder. */
struct node {
	addr_t address;
	uint32_t objects;
	lua_way parent;
	uint16_t children;
	bool leads_to_coroutine;
};

struct large_object {
	uint32_t search; /* the last that has met it */
	bool has_led_to_coroutine;
};

struct finder {
	struct lua_observer observer;
	struct lua_coroutines *known;
	struct task_listing *listing;
	VEC(struct node) nodes;

	/* For a listing. */
	lua_coroutine_visitor *visit;
	struct vm *vm;
	struct block_cache *blocks; /* A pointer that is old leads to a coroutine that has ended. */
};

static struct finder *finder_of(struct lua_observer *observer)
{
	return CONTAINER_OF(observer, struct finder, observer);
}

static bool may_hold_thread(struct lua_object object)
{
	return object.kind != LUA_KIND_STRING && object.kind != LUA_KIND_CDATA &&
	       object.kind != LUA_KIND_CODE;
}

static void pause_search(struct lua_observer *observer)
{
	struct finder *finder = finder_of(observer);

	task_listing_pause(finder->listing);
	if (finder->blocks)
		block_cache_refresh(finder->blocks);
}

static void run(struct finder *finder, struct lua_graph *graph)
{
	struct lua_reach reach;

	finder->observer.follows_weak_references = true;
	finder->observer.pause = pause_search;
	lua_reach_init(&reach, graph, &finder->observer, limits);
	lua_reach_search(&reach);
	lua_reach_deinit(&reach);
	finder->listing->is_cut |= reach.is_cut;
}

void lua_coroutines_deinit(struct lua_coroutines *known)
{
	cache_clear(&known->large);
}

bool lua_coroutines_begin(struct lua_coroutines *known, struct task_listing *listing)
{
	if (!known->large.limit)
		known->large = CACHE_OF(struct large_object, LARGE_REMEMBERED, NULL);
	if (listing->may_be_partial && known->has_found_any) {
		listing->is_partial = true;
		return false;
	}
	known->searches++;
	return true;
}

static bool add_node(struct lua_observer *observer, const struct lua_link *link,
		     struct lua_object object, lua_way *way)
{
	struct finder *finder = finder_of(observer);
	struct node *holder = &finder->nodes.items[*way];

	(void)link;
	if (!may_hold_thread(object))
		return false;
	if (holder->children < CHILDREN_MAX && finder->nodes.count <= UINT16_MAX) {
		holder->children++;
		*VEC_PUSH(finder->nodes) = (struct node){ object.address, .parent = *way };
		*way = (lua_way)(finder->nodes.count - 1);
	}
	finder->nodes.items[*way].objects++;
	finder->nodes.items[*way].leads_to_coroutine |= object.kind == LUA_KIND_THREAD;
	return true;
}

/* A queue that has once held a coroutine is never left out, since it may be empty only just now. */
static void remember(struct lua_coroutines *known, const struct node *node)
{
	struct large_object *large = cache_get(&known->large, node->address);

	if (!large && node->objects >= LARGE)
		large = cache_put(&known->large, node->address);
	if (!large)
		return;
	large->search = known->searches;
	large->has_led_to_coroutine |= node->leads_to_coroutine;
}

void lua_coroutines_search(struct lua_coroutines *known, struct lua_graph *graph,
			   struct task_listing *listing)
{
	struct finder finder = { { .follow = add_node }, known, .listing = listing };

	*VEC_PUSH(finder.nodes) = (struct node){ 0 }; /* for the roots */
	run(&finder, graph);

	/* A child comes after its parent. */
	for (size_t i = finder.nodes.count - 1; i; i--) {
		const struct node *node = &finder.nodes.items[i];
		struct node *parent = &finder.nodes.items[node->parent];

		parent->objects += node->objects;
		parent->leads_to_coroutine |= node->leads_to_coroutine;
		remember(known, node);
	}
	known->has_found_any |= finder.nodes.items[0].leads_to_coroutine;
	free(finder.nodes.items);
}

static bool is_left_out(const struct lua_coroutines *known, addr_t address)
{
	const struct large_object *large = cache_get(&known->large, address);

	return large && large->search == known->searches && !large->has_led_to_coroutine;
}

static bool visit_link(struct lua_observer *observer, const struct lua_link *link,
		       struct lua_object object, lua_way *way)
{
	struct finder *finder = finder_of(observer);

	(void)link;
	*way = 0;
	if (object.kind == LUA_KIND_THREAD) {
		finder->visit(finder->vm, finder->listing, object.address);
		block_cache_refresh(finder->blocks);
		return true;
	}
	return may_hold_thread(object) && !is_left_out(finder->known, object.address);
}

void lua_coroutines_list(struct lua_coroutines *known, struct lua_graph *graph,
			 struct task_listing *listing, lua_coroutine_visitor *visit, struct vm *vm)
{
	struct finder finder = { { .follow = visit_link }, known, listing,
				 .visit = visit,           vm,    graph->blocks };

	if (known->has_found_any)
		run(&finder, graph);
}
