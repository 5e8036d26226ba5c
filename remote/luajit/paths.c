#include "remote/luajit/paths.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"

#define NIL UINT64_MAX

enum {
	NODES_MAX = 8192,
};

static bool is_spelled(struct lj_heap heap, addr_t string, const char *key)
{
	char text[PATH_KEY_SIZE + 1];

	return lj_read_string(heap, string, text, sizeof text) && !strcmp(text, key);
}

/* With `*string` 0 it looks at every key, and sets that to the one that it finds. */
static uint64_t find_node(struct lj_heap heap, const struct lj_table *table, const char *key,
			  addr_t *string)
{
	struct lj_node node;

	for (size_t i = 0;
	     i < MIN(table->node_count, NODES_MAX) &&
	     mem_read(heap.memory, table->nodes + i * sizeof node, &node, sizeof node);
	     i++) {
		addr_t address = lj_value_pointer(heap, node.key);

		if (lj_value_type(heap, node.key) == LJ_STRING &&
		    lj_value_type(heap, node.value) != LJ_NIL && (!*string || address == *string) &&
		    is_spelled(heap, address, key)) {
			*string = address;
			return node.value;
		}
	}
	return NIL;
}

uint64_t lj_path_field(struct luajit *lj, struct memory *memory, addr_t table, const char *key)
{
	struct lj_heap heap = lj_heap_in(lj, memory);
	addr_t *known = cache_get_or_put(&lj->path_keys, hash_bytes(0, key, strlen(key)));
	struct lj_table fields;
	addr_t string = 0;

	if (!lj_read_table(heap, table, &fields))
		return NIL;

	uint64_t value = *known ? find_node(heap, &fields, key, known) : NIL;
	if (value == NIL)
		value = find_node(heap, &fields, key, &string);
	if (string)
		*known = string;
	return value;
}

static bool is_index(struct lua_value key, uint32_t index)
{
	return (key.kind == LUA_VALUE_FLOAT && key.number == index) ||
	       (key.kind == LUA_VALUE_INTEGER && key.integer == index);
}

uint64_t lj_path_item(struct lj_heap heap, addr_t table, uint32_t index)
{
	struct lj_table items;
	struct lj_node node;

	if (!lj_read_table(heap, table, &items))
		return NIL;
	if (index < items.array_size)
		return mem_u64(heap.memory, items.array + (addr_t)index * LJ_SLOT, &node.value)
			       ? node.value
			       : NIL;
	for (size_t i = 0; i < MIN(items.node_count, NODES_MAX) &&
			   mem_read(heap.memory, items.nodes + i * sizeof node, &node, sizeof node);
	     i++)
		if (lj_value_type(heap, node.key) > LJ_USERDATA &&
		    is_index(lj_value_decode(heap, node.key), index))
			return node.value;
	return NIL;
}

void lj_path_follow(struct luajit *lj, struct walk *walk, addr_t table,
		    const struct label_path *path)
{
	struct lj_heap heap = lj_heap_in(lj, walk->in.memory);
	uint64_t value = NIL;

	for (size_t i = 0; i < path->key_count; i++) {
		const struct path_key *key = &path->keys[i];

		value = key->kind == PATH_KEY_INDEX
				? lj_path_item(heap, table, key->index)
				: lj_path_field(lj, heap.memory, table, key->text);
		table = lj_value_type(heap, value) == LJ_TABLE ? lj_value_pointer(heap, value) : 0;
	}
	lua_value_label(heap.memory, lj_value_decode(heap, value), path, &walk->labels);
}
