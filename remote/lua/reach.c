#include "remote/lua/reach.h"

#include <string.h>
#include <sys/param.h>

enum {
	WAY_BITS = 16, /* of an entry's tag, below the kind */

	LARGE_COUNT = 256, /* of values */
	LARGE_SIZE = LARGE_COUNT * WORD,

	WEAK_ROUNDS_MAX = 16,
	METATABLES_REMEMBERED = 4096,
	MODE_SIZE = 8,
	STEPS_BETWEEN_PAUSES = 256,
};

static uint64_t make_entry(struct lua_object object, lua_way way)
{
	return heap_entry(object.address, (uint32_t)object.kind << WAY_BITS | way);
}

static struct lua_object object_of(uint64_t entry)
{
	return (struct lua_object){ heap_entry_address(entry), heap_entry_tag(entry) >> WAY_BITS };
}

void lua_reach_init(struct lua_reach *reach, struct lua_graph *graph, struct lua_observer *observer,
		    struct lua_reach_limits limits)
{
	*reach = (struct lua_reach){ graph, observer, .left = limits };
	reach->weaknesses = CACHE_OF(unsigned, METATABLES_REMEMBERED, NULL);
	heap_queue_init(&reach->queue, limits.waiting);
	lua_marks_init(&reach->marks, graph->memory);
}

void lua_reach_deinit(struct lua_reach *reach)
{
	lua_marks_deinit(&reach->marks);
	free(reach->weak_tables.items);
	cache_clear(&reach->weaknesses);
}

static bool is_new(struct lua_reach *reach, struct lua_object object)
{
	return object.address && object.kind != LUA_KIND_LIGHT_FUNCTION &&
	       !lua_marks_is_reached(&reach->marks, object.address);
}

static bool mark(struct lua_reach *reach, addr_t address)
{
	bool is_marked = !(address >> HEAP_ADDRESS_BITS) && lua_marks_reach(&reach->marks, address);

	reach->missed += !is_marked;
	return is_marked;
}

static void enqueue(struct lua_reach *reach, struct lua_object object, lua_way way)
{
	if (reach->left.objects && heap_queue_push(&reach->queue, make_entry(object, way)))
		reach->left.objects--;
	else
		reach->is_cut = true;
}

static void mark_and_enqueue(struct lua_reach *reach, struct lua_object object, lua_way way)
{
	bool is_marked = mark(reach, object.address);

	if (is_marked)
		enqueue(reach, object, way);
}

static void step(struct lua_reach *reach)
{
	reach->steps++;
	if (reach->observer->pause && reach->steps % STEPS_BETWEEN_PAUSES == 0)
		reach->observer->pause(reach->observer);
}

void lua_reach_add_link(struct lua_reach *reach, struct lua_object object,
			const struct lua_link *link)
{
	lua_way way = (lua_way)reach->holder;

	step(reach);
	if (reach->observer->meet) {
		if (object.address)
			reach->observer->meet(reach->observer, link, object);
		return;
	}
	/* What garbage holds may have been freed.  Only an upvalue may be on no list of its own. */
	if (reach->phase == LUA_REACH_GARBAGE) {
		if (object.kind == LUA_KIND_UPVALUE && reach->graph->has_unlisted_upvalues &&
		    is_new(reach, object))
			mark_and_enqueue(reach, object, way);
		return;
	}
	if (!is_new(reach, object))
		return;

	bool is_wanted = reach->observer->follow(reach->observer, link, object, &way);
	if (is_wanted)
		mark_and_enqueue(reach, object, way);
}

bool lua_reach_wants_names(const struct lua_reach *reach)
{
	return reach->observer->names_variables && reach->phase != LUA_REACH_GARBAGE;
}

/* A weak table waits for the end, so that it takes nothing from a true holder. */
bool lua_reach_enter_table(struct lua_reach *reach, unsigned weakness)
{
	if (reach->phase != LUA_REACH_STRONG)
		return reach->phase == LUA_REACH_WEAK;
	if (!weakness)
		return true;
	*VEC_PUSH(reach->weak_tables) = reach->holder;
	return false;
}

/* A string is a value, and so is never dropped from a weak table. */
static bool will_be_dropped(struct lua_reach *reach, struct lua_object object)
{
	return object.kind != LUA_KIND_STRING && is_new(reach, object);
}

static void follow_entry(struct lua_reach *reach, const struct lua_entry *entry)
{
	unsigned weakness = reach->phase == LUA_REACH_WEAK ? entry->weakness : 0;
	struct lua_link link = { entry->key_text ? LUA_HOLD_FIELD : LUA_HOLD_ITEM, entry->key_text,
				 .node_count = entry->node_count, .slot = entry->slot,
				 .slot_size = entry->slot_size };
	bool loses_key = weakness & LUA_WEAK_KEYS && will_be_dropped(reach, entry->key);

	if (weakness & LUA_WEAK_VALUES && will_be_dropped(reach, entry->value))
		return;
	/* Without ephemerons a value is held whatever becomes of its key, and may keep that alive.
	 */
	if (!loses_key || !reach->graph->has_ephemerons)
		lua_reach_add_link(reach, entry->value, &link);
	if (loses_key)
		return;
	link.hold = entry->key_text ? LUA_HOLD_KEY : LUA_HOLD_ITEM;
	link.slot = 0;
	lua_reach_add_link(reach, entry->key, &link);
}

/* The order of a large hash table has nothing to do with where its objects lie, so each entry would
 * wait for its marks to come from RAM. */
void lua_reach_add_entry(struct lua_reach *reach, const struct lua_entry *entry)
{
	struct lua_entry *oldest = &reach->delayed[reach->delayed_count % LUA_MARKS_DELAY];

	if (!reach->opened || entry->node_count <= LARGE_COUNT) {
		follow_entry(reach, entry);
		return;
	}
	lua_marks_prefetch(&reach->marks, entry->key.address);
	lua_marks_prefetch(&reach->marks, entry->value.address);
	if (reach->delayed_count++ >= LUA_MARKS_DELAY)
		follow_entry(reach, oldest);
	*oldest = *entry;
}

static void follow_delayed(struct lua_reach *reach)
{
	size_t end = reach->delayed_count;

	for (size_t i = end - MIN(end, (size_t)LUA_MARKS_DELAY); i < end; i++)
		follow_entry(reach, &reach->delayed[i % LUA_MARKS_DELAY]);
	reach->delayed_count = 0;
}

/* An object that was freed while it waited often keeps its tag, and has nonsense for its size.  But
 * the allocator has overwritten its link in the collector's list.  Following that takes a read
 * elsewhere, so only large objects are checked. */
static bool is_listed(struct lua_reach *reach, const struct lua_opened *opened)
{
	addr_t next = opened->next - opened->next % LUA_OBJECT_ALIGNMENT;

	return !next || reach->graph->kind_at(reach->graph, next) != LUA_KIND_COUNT;
}

size_t lua_reach_allow(struct lua_reach *reach, size_t count)
{
	if (count > LARGE_COUNT && reach->opened && !is_listed(reach, reach->opened))
		return 0;

	size_t wanted = MIN(count, reach->left.values_at_once);
	size_t allowed = MIN(wanted, reach->left.values);

	reach->left.values -= allowed;
	reach->is_cut |= allowed < wanted;
	return allowed;
}

void lua_reach_note_listed(struct lua_reach *reach, addr_t object)
{
	if (object)
		lua_marks_list(&reach->marks, object);
}

/* Its kind is read when it is opened. */
static void add_garbage(void *context, addr_t address)
{
	struct lua_reach *reach = context;
	struct lua_object object = { .address = address };

	if (is_new(reach, object))
		mark_and_enqueue(reach, object, (lua_way)reach->holder);
}

static bool open_checked(struct lua_reach *reach, struct lua_object object,
			 struct lua_opened *opened)
{
	*opened = (struct lua_opened){ 0 };
	reach->opened = opened;

	bool is_open = reach->graph->open(reach->graph, reach, object, opened);
	follow_delayed(reach);
	reach->opened = NULL;
	return is_open && (opened->size <= LARGE_SIZE || is_listed(reach, opened));
}

static bool open_object(struct lua_reach *reach, struct lua_object object,
			struct lua_opened *opened)
{
	if (open_checked(reach, object, opened))
		return true;
	if (opened->size <= LARGE_SIZE || !reach->graph->blocks)
		return false;

	/* It may be alive, and its neighbour in the list have died since its page was read. */
	block_cache_refresh(reach->graph->blocks);
	return open_checked(reach, object, opened);
}

static void open_entry(void *context, uint64_t entry)
{
	struct lua_reach *reach = context;
	struct lua_graph *graph = reach->graph;
	struct lua_object object = object_of(entry);
	struct lua_opened opened = { 0 };

	step(reach);
	reach->holder = entry;
	if (reach->phase == LUA_REACH_GARBAGE && object.kind != LUA_KIND_UPVALUE)
		object.kind = graph->kind_at(graph, object.address);

	bool is_open = object.kind != LUA_KIND_COUNT && open_object(reach, object, &opened);
	reach->missed += !is_open;
	if (!is_open || reach->phase == LUA_REACH_WEAK)
		return;
	if (reach->observer->visit)
		reach->observer->visit(reach->observer, object, &opened, (lua_way)entry);
	if (reach->phase == LUA_REACH_GARBAGE)
		add_garbage(reach, opened.next);
	else if (reach->observer->wants_garbage)
		lua_reach_note_listed(reach, opened.next);
}

static void drain(struct lua_reach *reach)
{
	heap_queue_drain(&reach->queue, open_entry, reach);
}

/* What one weak table keeps alive may be the key of another, so this goes on until it finds
 * nothing. */
static void search_weak_tables(struct lua_reach *reach)
{
	for (int round = 0; round < WEAK_ROUNDS_MAX; round++) {
		reach->phase = LUA_REACH_WEAK;
		for (size_t i = 0; i < reach->weak_tables.count; i++)
			open_entry(reach, reach->weak_tables.items[i]);
		reach->phase = LUA_REACH_STRONG;
		if (heap_queue_is_empty(&reach->queue))
			return;
		drain(reach);
	}
	reach->is_cut = true;
}

static void add_roots(struct lua_reach *reach, enum lua_root_kind kind, const bool *is_claimed)
{
	for (size_t i = 0; i < reach->graph->roots.count; i++) {
		const struct lua_root *root = &reach->graph->roots.items[i];

		if (root->kind == kind && is_claimed[i])
			enqueue(reach, root->object, reach->observer->root_ways[kind]);
	}
}

void lua_reach_search(struct lua_reach *reach)
{
	const struct lua_graph *graph = reach->graph;
	bool *is_claimed = xcalloc(graph->roots.count + 1, sizeof *is_claimed);

	/* A root keeps its own name, even if an earlier one leads to it. */
	for (size_t i = 0; i < graph->roots.count; i++) {
		struct lua_object root = graph->roots.items[i].object;

		if (is_new(reach, root))
			is_claimed[i] = mark(reach, root.address);
	}
	for (enum lua_root_kind kind = 0; kind < LUA_ROOT_COUNT; kind++) {
		add_roots(reach, kind, is_claimed);
		/* Modules and globals are searched together, so that the shorter path wins. */
		if (kind != LUA_ROOT_MODULES)
			drain(reach);
	}
	free(is_claimed);
	search_weak_tables(reach);
}

/* The lists are followed in pieces, each from an object that was reached, so that a break in one
 * loses little. */
void lua_reach_search_garbage(struct lua_reach *reach, lua_way way)
{
	reach->graph->note_lists(reach->graph, reach);
	reach->phase = LUA_REACH_GARBAGE;
	reach->holder = way;
	lua_marks_visit_unreached(&reach->marks, add_garbage, reach);
	drain(reach);
}

unsigned lua_reach_weakness(struct lua_reach *reach, addr_t metatable)
{
	char mode[MODE_SIZE];

	if (!metatable || reach->observer->follows_weak_references)
		return 0;

	unsigned *weakness = cache_get(&reach->weaknesses, metatable);
	if (weakness)
		return *weakness;
	weakness = cache_put(&reach->weaknesses, metatable);
	if (reach->graph->read_mode(reach->graph, metatable, mode, sizeof mode))
		*weakness = (strchr(mode, 'k') ? LUA_WEAK_KEYS : 0) |
			    (strchr(mode, 'v') ? LUA_WEAK_VALUES : 0);
	return *weakness;
}
