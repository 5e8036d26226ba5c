#include "remote/lua/chunk.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

enum {
	SOURCE_SHOWN = 40
};

static size_t length_shown(const char *source)
{
	return MIN(strcspn(source, "\r\n"), (size_t)SOURCE_SHOWN);
}

void lua_chunk_clean(const char *chunk, char cleaned[LUA_CHUNK_MAX])
{
	size_t length = length_shown(chunk);

	if (lua_chunk_is_source(chunk))
		snprintf(cleaned, LUA_CHUNK_MAX, "[string \"%.*s%s\"]", (int)length, chunk,
			 chunk[length] ? "..." : "");
	else
		snprintf(cleaned, LUA_CHUNK_MAX, "%s", chunk + 1);
}

bool lua_chunk_is_ambiguous(const char *chunk)
{
	/* Redis's scripts and functions, and what load() gets from a reader. */
	static const char *const common[] = { "@user_script", "@user_function", "=(load)" };

	if (lua_chunk_is_source(chunk))
		return chunk[length_shown(chunk)] != '\0';
	for (size_t i = 0; i < ARRAY_SIZE(common); i++)
		if (!strcmp(chunk, common[i]))
			return true;
	return false;
}
