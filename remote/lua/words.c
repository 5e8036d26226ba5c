#include "remote/lua/words.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/hash.h"
#include "base/text.h"

enum {
	CONSTANTS_MAX = 16384,
	CODES_MAX = 8192,
	LINE_LENGTH_MAX = 4096,
};

static const char keyword[] = "function";
static const char blanks[] = " \t";

void lua_words_init(struct lua_words *words, const struct space *space)
{
	*words = (struct lua_words){
		.space = space,
		.constants = CACHE_OF(bool, CONSTANTS_MAX, NULL),
		.codes = CACHE_OF(bool, CODES_MAX, NULL),
	};
}

void lua_words_deinit(struct lua_words *words)
{
	cache_clear(&words->constants);
	cache_clear(&words->codes);
}

bool lua_words_note_code(struct lua_words *words, uint64_t key)
{
	if (cache_get(&words->codes, key))
		return false;
	cache_put(&words->codes, key);
	return true;
}

void lua_words_add_constant(struct lua_words *words, const char *text)
{
	/* What a full cache forgets must be learnt again. */
	if (cache_is_full(&words->constants))
		lua_words_deinit(words);
	cache_put(&words->constants, hash_text(text));
}

bool lua_words_has_constant(const struct lua_words *words, const char *key)
{
	return cache_get(&words->constants, hash_text(key));
}

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_';
}

size_t lua_word_length(const char *text)
{
	size_t length = 0;

	while (is_word_character(text[length]))
		length++;
	return length;
}

bool lua_is_identifier(const char *text)
{
	size_t length = lua_word_length(text);

	return length && !text[length] && !isdigit((unsigned char)text[0]);
}

/* It takes `--` in a string for a comment too, which can only lose a word. */
static void blank_comments(char *source)
{
	for (char *at = strstr(source, "--"); at; at = strstr(at, "--")) {
		size_t length = strcspn(at, "\n");

		memset(at, ' ', length);
		at += length;
	}
}

char *lua_read_source(const struct space *space, const char *path)
{
	char *source = space_read_text(space, path, LUA_SOURCE_SIZE_MAX);

	if (source)
		blank_comments(source);
	return source;
}

static const char *source_of(const struct lua_words *words, struct lua_origin *origin)
{
	if (origin->path && !origin->has_opened) {
		origin->has_opened = true;
		origin->source = lua_read_source(words->space, origin->path);
	}
	return origin->source ? origin->source : "";
}

void lua_origin_close(struct lua_origin *origin)
{
	free(TAKE(origin->source));
	origin->has_opened = false;
}

/* The first place from `from` on where `word` is not part of a longer one. */
static const char *find_word(const char *text, const char *from, const char *word)
{
	for (const char *at = strstr(from, word); at && *at; at = strstr(at + 1, word))
		if ((at == text || !is_word_character(at[-1])) &&
		    !is_word_character(at[strlen(word)]))
			return at;
	return NULL;
}

static bool source_has(const char *source, const char *key)
{
	if (lua_is_identifier(key))
		return find_word(source, source, key);

	AUTO(free) char *double_quoted = xasprintf("\"%s\"", key);
	AUTO(free) char *single_quoted = xasprintf("'%s'", key);
	return strstr(source, double_quoted) || strstr(source, single_quoted);
}

bool lua_words_origin_has(const struct lua_words *words, struct lua_origin *origin, const char *key)
{
	bool may_be_metamethod = text_starts_with(key, "__");
	/* LuaJIT packs the names of its builtins and metamethods with no NUL between them. */
	size_t terminator = origin->is_builtin || may_be_metamethod ? 0 : 1;

	if (source_has(source_of(words, origin), key))
		return true;
	return (origin->is_c || may_be_metamethod) && lua_is_identifier(key) &&
	       space_has_constant(words->space, origin->binary, key, strlen(key) + terminator);
}

/* Empty if there is no such line. */
static void copy_line(const char *source, int32_t number, char line[LINE_LENGTH_MAX])
{
	for (int32_t skipped = 1; source && skipped < number; skipped++) {
		source = strchr(source, '\n');
		source = source ? source + 1 : NULL;
	}

	size_t length = source ? MIN(strcspn(source, "\n"), (size_t)LINE_LENGTH_MAX - 1) : 0;
	if (length)
		memcpy(line, source, length);
	line[length] = '\0';
}

static void colons_to_dots(char *text)
{
	for (char *colon = strchr(text, ':'); colon; colon = strchr(colon, ':'))
		*colon = '.';
}

static bool follows_keyword(const char *line, const char *name)
{
	while (name > line && (is_word_character(name[-1]) || name[-1] == '.'))
		name--;
	while (name > line && isblank((unsigned char)name[-1]))
		name--;
	return (size_t)(name - line) >= strlen(keyword) &&
	       text_starts_with(name - strlen(keyword), keyword);
}

/* `rest` is what follows a name, which may stand in `["` and `"]`. */
static bool is_assigned_function(const char *rest)
{
	if (*rest == '"' || *rest == '\'')
		rest += strspn(rest, "\"']");
	rest += strspn(rest, blanks);
	if (*rest != '=')
		return false;
	rest += 1 + strspn(rest + 1, blanks);
	return text_starts_with(rest, keyword);
}

bool lua_words_defines(const struct lua_words *words, struct lua_origin *origin, const char *name)
{
	AUTO(free) char *dotted = xstrdup(name);
	char line[LINE_LENGTH_MAX];

	copy_line(source_of(words, origin), origin->first_line, line);
	colons_to_dots(line);
	colons_to_dots(dotted);
	for (const char *at = find_word(line, line, dotted); at;
	     at = find_word(line, at + 1, dotted)) {
		const char *rest = at + strlen(dotted);
		bool has_parameters = rest[strspn(rest, blanks)] == '(';

		if (has_parameters ? follows_keyword(line, at) : is_assigned_function(rest))
			return true;
	}
	return false;
}
