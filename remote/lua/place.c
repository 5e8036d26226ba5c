#include "remote/lua/place.h"

#include <ctype.h>
#include <string.h>

#include "base/guard.h"
#include "base/hash.h"
#include "base/table.h"
#include "remote/lua/words.h"

struct scanner {
	const char *at;
	int32_t line;
};

/* A word, or one sign.  A string or a comment is none. */
struct token {
	const char *text;
	size_t length;
};

/* How many functions of one name, or nameless ones of one parent, have come so far. */
struct tally {
	uint64_t key, count;
};

static void skip(struct scanner *scanner, size_t length)
{
	for (; length && *scanner->at; length--)
		scanner->line += *scanner->at++ == '\n';
}

/* The length of a text in long brackets, such as [==[text]==]; 0 if `text` starts with none. */
static size_t long_text_length(const char *text)
{
	size_t level = *text == '[' ? strspn(text + 1, "=") : 0;

	if (*text != '[' || text[level + 1] != '[')
		return 0;
	for (const char *end = strchr(text, ']'); end; end = strchr(end + 1, ']'))
		if (strspn(end + 1, "=") == level && end[level + 1] == ']')
			return (size_t)(end - text) + level + 2;
	return strlen(text);
}

static size_t quoted_length(const char *text)
{
	size_t length = 1;

	while (text[length] && text[length] != *text)
		length += text[length] == '\\' && text[length + 1] ? 2 : 1;
	return length + 1;
}

/* How much at the start of `text` is no token. */
static size_t gap_length(const char *text)
{
	if (text[0] == '-' && text[1] == '-') {
		size_t length = long_text_length(text + 2);

		return length ? length + 2 : strcspn(text, "\n");
	}
	if (*text == '"' || *text == '\'')
		return quoted_length(text);
	return isspace((unsigned char)*text) ? 1 : long_text_length(text);
}

/* Its length is 0 at the end. */
static struct token next_token(struct scanner *scanner)
{
	for (size_t gap; (gap = gap_length(scanner->at));)
		skip(scanner, gap);

	struct token token = { scanner->at, lua_word_length(scanner->at) };
	if (!token.length && *scanner->at)
		token.length = 1;
	skip(scanner, token.length);
	return token;
}

static bool is(struct token token, const char *text)
{
	return token.length == strlen(text) && !memcmp(token.text, text, token.length);
}

static bool is_separator(struct token token)
{
	return is(token, ".") || is(token, ":");
}

/* The hash of the dotted name, such as `cart.total`, that ends with `token`; 0 if it is a sign. */
static uint64_t extend_name(uint64_t name, struct token before, struct token token)
{
	if (is_separator(token) || is(token, "="))
		return name;
	if (!lua_word_length(token.text))
		return 0;
	return hash_bytes(is_separator(before) ? name : 0, token.text, token.length);
}

/* Of the name between `function` and its parameters; 0 if there is none. */
static uint64_t read_name(struct scanner *scanner)
{
	struct token before = { "", 0 };
	uint64_t name = 0;

	for (struct token token; (token = next_token(scanner)).length && !is(token, "(");
	     before = token)
		name = extend_name(name, before, token);
	return name;
}

static uint64_t take_place(struct table *tallies, uint64_t name, uint64_t parent)
{
	struct tally key = { .key = name ? name : ~parent };
	struct tally *tally = table_get_or_add(tallies, &key);

	return hash_word(hash_word(0, key.key), ++tally->count) | 1;
}

uint64_t lua_place_digest(const char *source, int32_t line)
{
	AUTO(table_deinit) struct table tallies = TABLE_OF(struct tally, count);
	VEC(uint64_t)
	blocks = { 0 }; /* for each that is open, the place of the function around it */
	struct scanner scanner = { source, 1 };
	struct token before = { "", 0 };
	uint64_t name = 0, current = 0, found = 0;
	size_t found_count = 0;

	for (struct token token; (token = next_token(&scanner)).length && scanner.line <= line;
	     before = token) {
		if (is(token, "function")) {
			bool is_on_line = scanner.line == line;
			uint64_t own_name = read_name(&scanner);

			*VEC_PUSH(blocks) = current;
			current = take_place(
				&tallies, own_name || !is(before, "=") ? own_name : name, current);
			found = is_on_line ? current : found;
			found_count += is_on_line;
		} else if (is(token, "do") || is(token, "if")) {
			*VEC_PUSH(blocks) = current;
		} else if (is(token, "end") && blocks.count) {
			current = blocks.items[--blocks.count];
		}
		name = extend_name(name, before, token);
	}
	free(blocks.items);
	return found_count == 1 ? found : 0;
}
