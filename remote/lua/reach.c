#include "remote/lua/reach.h"

#include <sys/param.h>

enum {
	OBJECTS_MAX = 3 << 20, /* as many as fit into 40 MB */
	VALUES_MAX = 64 << 20,
};

void lua_reach_init(struct lua_reach *reach,
		    void (*open)(struct lua_reach *reach, struct lua_object object))
{
	*reach = (struct lua_reach){ open, TABLE_OF_KEYS(addr_t), .values_left = VALUES_MAX };
}

void lua_reach_add(struct lua_reach *reach, struct lua_object object)
{
	if (!object.address || reach->seen.count == OBJECTS_MAX ||
	    table_find(&reach->seen, &object.address))
		return;
	table_add(&reach->seen, &object.address);
	*VEC_PUSH(reach->pending) = object;
}

size_t lua_reach_allow(struct lua_reach *reach, size_t count)
{
	size_t allowed = MIN(count, reach->values_left);

	reach->values_left -= allowed;
	return allowed;
}

bool lua_reach_finish(struct lua_reach *reach)
{
	while (reach->pending.count) {
		reach->pending.count--;
		reach->open(reach, reach->pending.items[reach->pending.count]);
	}

	bool is_whole = reach->values_left && reach->seen.count < OBJECTS_MAX;
	table_deinit(&reach->seen);
	free(reach->pending.items);
	return is_whole;
}
