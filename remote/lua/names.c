#include "remote/lua/names.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/guard.h"

enum {
	KEYS_MAX = 32768,
	SOURCE_SHOWN = 40,
	STRIPPED_DIGEST_MASK = 0xffffff,
};

struct known {
	struct function *function; /* NULL until it is sampled */
	char *name;
	enum lua_rank rank;
	bool stripped;
};

static void release_known(void *record)
{
	free(((struct known *)record)->name);
}

void lua_names_init(struct lua_names *names, struct functions *functions)
{
	*names = (struct lua_names){
		.functions = functions,
		.by_key = CACHE_OF(struct known, KEYS_MAX, release_known),
		.searches = LUA_SIDE_WORK,
	};
}

void lua_names_deinit(struct lua_names *names)
{
	cache_clear(&names->by_key);
}

void lua_chunk_clean(const char *chunk, char cleaned[LUA_CHUNK_MAX])
{
	size_t length = strcspn(chunk, "\r\n");

	if (length > SOURCE_SHOWN)
		length = SOURCE_SHOWN;
	if (chunk[0] == '@' || chunk[0] == '=')
		snprintf(cleaned, LUA_CHUNK_MAX, "%s", chunk + 1);
	else
		snprintf(cleaned, LUA_CHUNK_MAX, "[string \"%.*s%s\"]", (int)length, chunk,
			 chunk[length] ? "..." : "");
}

/* pprof merges functions by name alone, so the name says where the function is. */
static char *display_name(const char *name, const struct function *function, bool stripped)
{
	if (!function->file)
		return xstrdup(name);
	if (stripped)
		return xasprintf("%s (%s:#%06x)", name, function->file,
				 (unsigned)(function->variant & STRIPPED_DIGEST_MASK));
	return xasprintf("%s (%s:%d)", name, function->file, function->first_line);
}

static bool is_main(const struct function *function, bool stripped)
{
	return function->file && !stripped && !function->first_line;
}

static void show(struct lua_names *names, const struct known *known)
{
	if (!known->function || !known->name || is_main(known->function, known->stripped))
		return;

	AUTO(free) char *shown = display_name(known->name, known->function, known->stripped);
	functions_offer_name(names->functions, known->function, shown, (int)known->rank);
}

static struct known *known_for(struct lua_names *names, uint64_t key)
{
	struct known *known = cache_get(&names->by_key, key);

	return known ? known : cache_put(&names->by_key, key);
}

struct function *lua_names_function(struct lua_names *names, uint64_t key,
				    const struct lua_code *code)
{
	struct function wanted = { .kind = FUNCTION_LUA, .variant = code->digest };
	const char *name = "<C function>";
	char file[LUA_CHUNK_MAX];

	if (code->chunk) {
		lua_chunk_clean(code->chunk, file);
		wanted.file = file;
		wanted.first_line = code->first_line;
		name = is_main(&wanted, code->stripped) ? "<main>" : "<anonymous>";
	}

	AUTO(free) char *shown = display_name(name, &wanted, code->stripped);
	struct known *known = known_for(names, key);

	wanted.name = shown;
	known->function = functions_intern(names->functions, &wanted);
	known->stripped = code->stripped;
	show(names, known);
	return known->function;
}

bool lua_names_has_function(const struct lua_names *names, uint64_t key)
{
	const struct known *known = cache_get(&names->by_key, key);

	return known && known->function;
}

void lua_names_offer(struct lua_names *names, uint64_t key, const char *name, enum lua_rank rank)
{
	struct known *known = known_for(names, key);

	if (known->name && !function_name_beats(name, (int)rank, known->name, (int)known->rank))
		return;
	free(known->name);
	known->name = xstrdup(name);
	known->rank = rank;
	show(names, known);
}

const char *lua_names_get(const struct lua_names *names, uint64_t key)
{
	const struct known *known = cache_get(&names->by_key, key);

	return known ? known->name : NULL;
}
