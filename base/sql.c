#include "base/sql.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "base/hash.h"
#include "base/table.h"
#include "base/text.h"

#define OPERATORS "()*,.=<>!+-/%|&^~"

enum token_kind {
	TOKEN_END,
	TOKEN_UNSAFE, /* Nothing from here on can be told from a literal. */
	TOKEN_SPACE,  /* or a comment */
	TOKEN_WORD,
	TOKEN_QUOTED, /* one word in double quotes: a name, or else a string */
	TOKEN_LITERAL,
	TOKEN_OPERATOR,
};

struct token {
	enum token_kind kind;
	const char *text;
	size_t length;
};

typedef VEC(struct token) tokens;

struct output {
	char *text;
	size_t length;
};

static bool is_in_word(char character)
{
	return isascii(character) && (isalnum(character) || character == '_');
}

static size_t word_length(const char *text, size_t left)
{
	size_t length = 0;

	while (length < left && is_in_word(text[length]))
		length++;
	return length;
}

static size_t number_length(const char *text, size_t left)
{
	size_t length = 1;

	while (length < left && (is_in_word(text[length]) || text[length] == '.'))
		length++;
	return length;
}

static bool begins_with(const char *text, size_t left, const char *prefix)
{
	return left >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

/* 0 if it is not closed, or if only some dialects take a quote behind a backslash for its end. */
static size_t quoted_length(const char *text, size_t left)
{
	for (size_t i = 1; i < left; i++) {
		if (text[i] != text[0])
			continue;
		if (text[i - 1] == '\\')
			return 0;
		if (i + 1 == left || text[i + 1] != text[0])
			return i + 1;
		i++;
	}
	return 0;
}

/* 0 if it is not closed, if it nests as only PostgreSQL's do, or if MySQL would execute it. */
static size_t comment_length(const char *text, size_t left)
{
	size_t start = strlen("/*");

	if (left > start && strchr("!M+", text[start]))
		return 0;
	for (size_t i = start; i < left && !begins_with(text + i, left - i, "/*"); i++)
		if (begins_with(text + i, left - i, "*/"))
			return i + strlen("*/");
	return 0;
}

static struct token read_quoted(const char *text, size_t left)
{
	size_t length = quoted_length(text, left);
	bool is_word = length && word_length(text + 1, left - 1) + 2 == length;

	if (text[0] == '`')
		return (struct token){ is_word ? TOKEN_WORD : TOKEN_UNSAFE, text, length };
	return (struct token){ text[0] == '"' && is_word ? TOKEN_QUOTED : TOKEN_LITERAL, text,
			       length };
}

/* A token of length 0 is unsafe. */
static struct token read_token(const char *text, size_t left)
{
	char first = text[0];

	if (!first || !isascii(first) || begins_with(text, left, "--"))
		return (struct token){ TOKEN_UNSAFE, text, 0 };
	if (isspace(first))
		return (struct token){ TOKEN_SPACE, text, 1 };
	if (begins_with(text, left, "/*"))
		return (struct token){ TOKEN_SPACE, text, comment_length(text, left) };
	if (strchr("'\"`", first))
		return read_quoted(text, left);
	if (isdigit(first) || (first == '$' && left > 1 && isdigit((unsigned char)text[1])))
		return (struct token){ TOKEN_LITERAL, text, number_length(text, left) };
	if (first == '?')
		return (struct token){ TOKEN_LITERAL, text, 1 };
	if (begins_with(text, left, "::") || begins_with(text, left, "@>") ||
	    begins_with(text, left, "<@"))
		return (struct token){ TOKEN_OPERATOR, text, 2 };
	if (strchr(OPERATORS, first))
		return (struct token){ TOKEN_OPERATOR, text, 1 };
	return (struct token){ TOKEN_WORD, text, word_length(text, left) };
}

/* The last token, and no other, is the end or is unsafe. */
static void read_tokens(const struct sql_source *source, tokens *all)
{
	struct token last = { source->is_cut ? TOKEN_UNSAFE : TOKEN_END, "", 0 };

	for (size_t at = 0; at < source->length;) {
		struct token token = read_token(source->text + at, source->length - at);

		at += token.length;
		/* A word that the cut has met may be a part of TRUE or FALSE. */
		if (!token.length || token.kind == TOKEN_UNSAFE ||
		    (source->is_cut && at == source->length)) {
			last.kind = TOKEN_UNSAFE;
			break;
		}
		*VEC_PUSH(*all) = token;
	}
	*VEC_PUSH(*all) = last;
}

static bool is(const struct token *token, const char *text)
{
	return token->length == strlen(text) && !strncasecmp(token->text, text, token->length);
}

static bool may_be_name(const struct token *token)
{
	return token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED;
}

static uint64_t digest_of(const struct token *token)
{
	return hash_bytes(0, token->text, token->length);
}

/* No dialect lets a string stand on either side of the dot in "users"."id". */
static void collect_names(const tokens *all, struct table *names)
{
	for (size_t i = 1; i + 1 < all->count; i++) {
		const struct token *before = &all->items[i - 1], *after = &all->items[i + 1];

		if (!is(&all->items[i], ".") || !may_be_name(before) ||
		    !(may_be_name(after) || is(after, "*")))
			continue;
		table_intern(names, &(uint64_t){ digest_of(before) });
		table_intern(names, &(uint64_t){ digest_of(after) });
	}
}

static bool ends_with(const struct output *output, const char *suffix)
{
	size_t length = strlen(suffix);

	return output->length >= length &&
	       !strncasecmp(output->text + output->length - length, suffix, length);
}

static bool equals(const struct output *output, const char *text)
{
	return output->length == strlen(text) && ends_with(output, text);
}

static void append(struct output *output, const char *text, size_t length)
{
	memcpy(output->text + output->length, text, length);
	output->length += length;
}

static void replace_end(struct output *output, const char *end, const char *shorter)
{
	if (!ends_with(output, end))
		return;
	output->length -= strlen(end);
	append(output, shorter, strlen(shorter));
}

static bool is_literal(const struct output *output, const struct token *token,
		       const struct sql_source *source, const struct table *names)
{
	bool is_table = equals(output, "INSERT INTO ") || equals(output, "UPDATE ") ||
			equals(output, "DELETE FROM ");

	if (token->kind == TOKEN_QUOTED)
		return !source->quotes_are_names && !is_table &&
		       !table_find(names, &(uint64_t){ digest_of(token) });
	if (is(token, "NULL"))
		return !ends_with(output, " IS ") && !ends_with(output, " NOT ");
	return token->kind == TOKEN_LITERAL || is(token, "TRUE") || is(token, "FALSE");
}

static void add_space(struct output *output)
{
	if (output->length && !ends_with(output, " ") && !ends_with(output, "("))
		append(output, " ", 1);
}

/* Statements that differ only in their literals, or in how many a list has, come out the same. */
static void add_literal(struct output *output)
{
	replace_end(output, "(-", "(");
	replace_end(output, " -", " ");
	if (ends_with(output, "?, "))
		output->length -= strlen(", ");
	else
		append(output, "?", 1);
}

static void add_token(struct output *output, const struct token *token)
{
	if (is(token, ",") || is(token, ")"))
		replace_end(output, " ", "");
	append(output, token->text, token->length);
	replace_end(output, "(?), (?)", "(?)");
	if (is(token, ","))
		add_space(output);
}

static void add_cut(struct output *output)
{
	while (output->length && strchr("?,( )-", output->text[output->length - 1]))
		output->length--;
	add_space(output);
	append(output, TEXT_CUT, strlen(TEXT_CUT));
}

/* In other statements a bare word can be a value, as in SET ROLE alice. */
static bool deals_in_rows(const struct token *verb)
{
	return is(verb, "SELECT") || is(verb, "INSERT") || is(verb, "UPDATE") ||
	       is(verb, "DELETE") || is(verb, "WITH");
}

static void add_statement(struct output *output, const tokens *all, const struct sql_source *source)
{
	AUTO(table_deinit) struct table names = TABLE_OF_KEYS(uint64_t);
	const struct token *verb = all->items, *last = &all->items[all->count - 1];

	while (verb->kind == TOKEN_SPACE || is(verb, "("))
		verb++;
	if (!deals_in_rows(verb)) {
		if (verb->kind == TOKEN_WORD)
			append(output, verb->text, verb->length);
		if (verb->kind != TOKEN_WORD || verb + 1 != last || last->kind == TOKEN_UNSAFE)
			add_cut(output);
		return;
	}
	collect_names(all, &names);
	for (const struct token *token = all->items; token < last; token++) {
		if (token->kind == TOKEN_SPACE)
			add_space(output);
		else if (is_literal(output, token, source, &names))
			add_literal(output);
		else
			add_token(output, token);
	}
	if (last->kind == TOKEN_UNSAFE)
		add_cut(output);
	replace_end(output, " ", "");
}

/* The tables and the conditions say more than a long list of columns. */
static const char *find_from(const char *text)
{
	int depth = 0;

	if (strncasecmp(text, "SELECT ", strlen("SELECT ")) != 0)
		return NULL;
	for (; *text; text++) {
		depth += (*text == '(') - (*text == ')');
		if (!depth && !strncasecmp(text, " FROM ", strlen(" FROM ")))
			return text;
	}
	return NULL;
}

void sql_mask(char *masked, size_t size, const struct sql_source *source)
{
	/* Only a comma grows, by a space. */
	AUTO(free) char *text = xcalloc(2 * source->length + sizeof " " TEXT_CUT, 1);
	struct output output = { text, 0 };
	tokens all = { 0 };

	read_tokens(source, &all);
	add_statement(&output, &all, source);
	free(all.items);
	text[output.length] = '\0';

	const char *from = output.length < size ? NULL : find_from(text);
	int length =
		snprintf(masked, size, "%s%s", from ? "SELECT " TEXT_CUT : "", from ? from : text);
	if ((size_t)length >= size)
		memcpy(masked + size - sizeof TEXT_CUT, TEXT_CUT, sizeof TEXT_CUT);
}
