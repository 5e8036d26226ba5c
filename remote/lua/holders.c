#include "remote/lua/holders.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/hash.h"
#include "remote/target/function.h"

enum {
	HOLDERS_MAX = 12,
	SLOT_SIZE_MAX = 64,
};

/* The list is in order, the best first. */
struct lua_holder {
	struct lua_holder *next;
	struct lua_slot slot;
	uint8_t rank;
	bool has_seen_origin, is_definition, is_member;
	uint8_t count, starts[LUA_PARTS_MAX], keys; /* as in a path */
	char text[];
};

void lua_path_append(struct lua_path *path, const char *part, bool is_key)
{
	size_t start = strlen(path->text) + 1;

	if (!path->count || path->count == LUA_PARTS_MAX || start + strlen(part) >= LUA_PATH_MAX) {
		*path = (struct lua_path){ 0 };
		start = 0;
	} else {
		path->text[start - 1] = '.';
	}
	snprintf(path->text + start, LUA_PATH_MAX - start, "%s", part);
	if (is_key)
		path->keys |= 1U << path->count;
	path->starts[path->count++] = (uint8_t)start;
}

struct lua_slot lua_slot_read(struct memory *memory, addr_t address, size_t size)
{
	uint8_t bytes[SLOT_SIZE_MAX];

	if (!size || size > sizeof bytes || !mem_read(memory, address, bytes, size))
		return (struct lua_slot){ 0 };
	return (struct lua_slot){ address, (uint32_t)size, (uint32_t)hash_bytes(0, bytes, size) };
}

static void unlink_holder(struct lua_holder **link)
{
	struct lua_holder *holder = *link;

	*link = holder->next;
	free(holder);
}

/* Data can hold one closure under any number of keys, so the worst of those go first. */
static void trim(struct lua_holders *holders)
{
	struct lua_holder **last = NULL, **last_with_keys = NULL;
	size_t count = 0;

	for (struct lua_holder **link = &holders->first; *link; link = &(*link)->next) {
		count++;
		last = link;
		if ((*link)->keys)
			last_with_keys = link;
	}
	if (count > HOLDERS_MAX)
		unlink_holder(last_with_keys ? last_with_keys : last);
}

bool lua_holders_add(struct lua_holders *holders, const struct lua_path *path, enum lua_rank rank,
		     struct lua_slot slot)
{
	struct lua_holder **link = &holders->first;

	while (*link && function_name_beats((*link)->text, (*link)->rank, path->text, (int)rank))
		link = &(*link)->next;
	if (*link && (*link)->rank == rank && !strcmp((*link)->text, path->text)) {
		(*link)->slot = slot;
		return false;
	}

	size_t size = strlen(path->text) + 1;
	struct lua_holder *holder = xcalloc(1, sizeof *holder + size);

	holder->next = *link;
	holder->slot = slot;
	holder->rank = (uint8_t)rank;
	holder->count = path->count;
	holder->keys = path->keys;
	memcpy(holder->starts, path->starts, sizeof holder->starts);
	memcpy(holder->text, path->text, size);
	*link = holder;
	trim(holders);
	return true;
}

static const char *last_part(const struct lua_holder *holder)
{
	return holder->text + holder->starts[holder->count - 1];
}

/* Clears the bits of keys that turn out to be words.  An origin never changes its answer. */
static void check_keys(struct lua_holder *holder, const struct lua_words *words,
		       struct lua_origin *origin)
{
	for (size_t i = holder->count; i--;) {
		const char *start = holder->text + holder->starts[i];
		size_t length = i + 1 < holder->count
					? (size_t)(holder->starts[i + 1] - holder->starts[i] - 1)
					: strlen(start);
		AUTO(free) char *key = xasprintf("%.*s", (int)length, start);

		if (holder->keys & 1U << i &&
		    (lua_words_has_constant(words, key) ||
		     (!holder->has_seen_origin && lua_words_origin_has(words, origin, key))))
			holder->keys &= ~(1U << i);
	}
}

static void check(struct lua_holder *holder, const struct lua_words *words,
		  struct lua_origin *origin)
{
	if (holder->keys)
		check_keys(holder, words, origin);
	if (holder->has_seen_origin)
		return;
	holder->has_seen_origin = true;
	holder->is_definition = holder->rank == LUA_RANK_DEFINITION ||
				lua_words_defines(words, origin, last_part(holder));
	holder->is_member = holder->count > 1 && lua_words_defines(words, origin, holder->text);
}

/* All that follows the last part that may be data. */
static struct lua_name clean_name(const struct lua_holder *holder)
{
	struct lua_name name = { .rank = holder->rank, .slot = holder->slot };
	size_t first = holder->count;

	while (first && !(holder->keys & 1U << (first - 1)))
		first--;
	if (first == holder->count)
		return (struct lua_name){ 0 };
	name.text = holder->text + holder->starts[first];
	if (first)
		name.rank = first + 1 < holder->count ? LUA_RANK_FIELD : LUA_RANK_KEY;
	else if (holder->is_member)
		name.rank = MAX(name.rank, LUA_RANK_MEMBER);
	return name;
}

struct lua_name lua_holders_name(struct lua_holders *holders, const struct lua_words *words,
				 struct lua_origin *origin)
{
	struct lua_name best = { 0 };
	const char *defined_as = NULL;

	for (struct lua_holder *holder = holders->first; holder; holder = holder->next) {
		check(holder, words, origin);

		struct lua_name name = clean_name(holder);
		if (!name.text)
			continue;
		if (holder->is_definition && !defined_as)
			defined_as = last_part(holder);
		if (!best.text ||
		    function_name_beats(name.text, (int)name.rank, best.text, (int)best.rank))
			best = name;
	}
	best.defined_as = defined_as;
	best.may_improve = holders->first && holders->first->keys;
	return best;
}

bool lua_holders_has(const struct lua_holders *holders, const char *text)
{
	for (const struct lua_holder *holder = holders->first; holder; holder = holder->next)
		if (!strcmp(holder->text, text))
			return true;
	return false;
}

void lua_holders_pin(const struct lua_holders *holders, struct memory *memory)
{
	for (const struct lua_holder *holder = holders->first; holder; holder = holder->next)
		lua_slot_read(memory, holder->slot.address, holder->slot.size);
}

void lua_holders_remove(struct lua_holders *holders, addr_t slot)
{
	for (struct lua_holder **link = &holders->first; *link;) {
		if ((*link)->slot.address == slot)
			unlink_holder(link);
		else
			link = &(*link)->next;
	}
}

void lua_holders_deinit(struct lua_holders *holders)
{
	while (holders->first)
		unlink_holder(&holders->first);
}
