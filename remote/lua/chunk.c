#include "remote/lua/chunk.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/label_rules.h"
#include "base/mask.h"
#include "base/text.h"

/* load() takes the source for the name unless it is given one.  No code that runs is one word. */
static bool is_text(const char *chunk)
{
	char masked[LUA_CHUNK_MAX];

	if (!lua_chunk_is_source(chunk))
		return false;
	for (const char *at = chunk; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("_-./", *at))
			return true;
	mask_file(masked, sizeof masked, chunk);
	return !*chunk || strstr(chunk, "--") || strcmp(masked, chunk) != 0;
}

void lua_chunk_clean(const char *chunk, char cleaned[LUA_CHUNK_MAX])
{
	if (is_text(chunk))
		snprintf(cleaned, LUA_CHUNK_MAX, FILE_OF_STRING_CHUNK);
	else if (lua_chunk_is_source(chunk))
		snprintf(cleaned, LUA_CHUNK_MAX, "[string \"%s\"]", chunk);
	else
		mask_file(cleaned, LUA_CHUNK_MAX, chunk + 1);

	/* No more of it than that was read. */
	if (!is_text(chunk) && strlen(chunk) == LUA_CHUNK_MAX - 1)
		strcpy(cleaned + MIN(strlen(cleaned), LUA_CHUNK_MAX - sizeof TEXT_CUT), TEXT_CUT);
}

enum lua_source lua_chunk_source(const char *chunk)
{
	if (is_text(chunk))
		return LUA_SOURCE_TEXT;
	return chunk[0] == '@' && mask_names_a_file(chunk + 1) ? LUA_SOURCE_FILE : LUA_SOURCE_NAMED;
}

bool lua_constant_is_word(enum lua_source source, const char *constant)
{
	return source == LUA_SOURCE_FILE ||
	       (source == LUA_SOURCE_NAMED && mask_keeps_name(constant));
}

bool lua_chunk_is_ambiguous(const char *chunk)
{
	/* Redis's scripts and functions, and what load() gets from a reader. */
	static const char *const common[] = { "@user_script", "@user_function", "=(load)" };

	if (lua_chunk_is_source(chunk))
		return is_text(chunk);
	for (size_t i = 0; i < ARRAY_SIZE(common); i++)
		if (!strcmp(chunk, common[i]))
			return true;
	return false;
}
