#include "remote/label_paths.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS "0123456789"

enum {
	VALUE_LENGTH_MAX = 64,
	INDEX_DIGITS_MAX = 9,
	DECIMAL = 10,
};

/* `text` includes the first character of the first key. */
static const struct {
	const char *text;
	enum path_root root;
} roots[] = {
	{ "ngx.ctx.", PATH_NGINX_CONTEXT },
	{ "ngx.ctx[", PATH_NGINX_CONTEXT },
	{ "env[", PATH_RACK_ENV },
	{ "Thread.current[", PATH_FIBER_LOCALS },
};

static bool is_ruby(const struct label_path *path)
{
	return path->root == PATH_RACK_ENV || path->root == PATH_FIBER_LOCALS;
}

static size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return isdigit((unsigned char)*text) ? 0 : length;
}

/* These three return what follows the key, or NULL if there is no such key. */
static const char *take_text(struct path_key *key, const char *text, size_t length)
{
	if (!length || length >= sizeof key->text)
		return NULL;
	memcpy(key->text, text, length);
	return text + length;
}

static const char *take_subscript(struct path_key *key, const char *text, bool has_symbols)
{
	size_t digits = strspn(text, DIGITS);
	const char *end = NULL;

	if (digits && digits <= INDEX_DIGITS_MAX) {
		key->kind = PATH_KEY_INDEX;
		key->index = (uint32_t)strtoul(text, NULL, DECIMAL);
		end = text + digits;
	} else if (*text == ':' && has_symbols) {
		end = take_text(key, text + 1, name_length(text + 1));
	} else if ((*text == '"' || *text == '\'') && strchr(text + 1, *text)) {
		end = take_text(key, text + 1, (size_t)(strchr(text + 1, *text) - text - 1));
		end = end ? end + 1 : NULL;
	} else if (name_length(text)) {
		/* The shell has taken the quotes away. */
		end = take_text(key, text, strcspn(text, "]()["));
	}
	return end && *end == ']' ? end + 1 : NULL;
}

static const char *take_key(const struct label_path *path, struct path_key *key, const char *text)
{
	if (*text == '[')
		return take_subscript(key, text + 1, is_ruby(path));
	if (*text != '.')
		return NULL;
	if (!is_ruby(path))
		return take_text(key, text + 1, name_length(text + 1));
	if (text[1] != '@' || !name_length(text + 2))
		return NULL;
	key->kind = PATH_KEY_IVAR;
	return take_text(key, text + 1, 1 + name_length(text + 2));
}

static const char *take_root(struct label_path *path, const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		if (text_starts_with(text, roots[i].text)) {
			path->root = roots[i].root;
			return text + strlen(roots[i].text) - 1;
		}
	}
	path->root = PATH_LUA_GLOBALS;
	path->key_count = 1;
	return take_text(&path->keys[0], text, name_length(text));
}

static bool parse_path(struct label_path *path, const char *text, struct err *err)
{
	const char *rest = take_root(path, text);

	if (!rest)
		return err_set(err, "a path must begin with a name");
	if (path->root == PATH_LUA_GLOBALS && text_starts_with(text, "ngx."))
		return err_set(err, "of ngx, only what is in ngx.ctx can be read without a call");
	if (path->root == PATH_LUA_GLOBALS && text_starts_with(text, "Thread.current"))
		return err_set(err, "Thread.current must be followed by a key in brackets");
	while (*rest) {
		if (path->key_count == PATH_KEYS_MAX)
			return err_set(err, "a path can have %d keys", PATH_KEYS_MAX);

		const char *next = take_key(path, &path->keys[path->key_count], rest);
		if (!next)
			return err_set(err, "'%s' is no key, and lspy calls nothing", rest);
		path->key_count++;
		rest = next;
	}
	return true;
}

static bool check_name(const struct label_paths *paths, const char *name, struct err *err)
{
	bool is_taken = label_rule_named(name);

	for (size_t i = 0; i < paths->count; i++)
		is_taken |= !strcmp(paths->items[i].name, name);
	return !is_taken || err_set(err, "the label %s is already in use", name);
}

static bool parse(struct label_paths *paths, const char *text, struct err *err)
{
	struct label_path path = { .label = LABEL_FIRST_CHOSEN + paths->count };
	size_t length = name_length(text);

	if (paths->count == CHOSEN_LABELS_MAX)
		return err_set(err, "at most %d can be given", CHOSEN_LABELS_MAX);
	if (!length || length >= sizeof path.name || text[length] != '=')
		return err_set(err, "it needs NAME=PATH, with a name of letters, digits and _");
	memcpy(path.name, text, length);
	if (!check_name(paths, path.name, err) || !parse_path(&path, text + length + 1, err))
		return false;
	paths->items[paths->count++] = path;
	return true;
}

bool label_paths_add(struct label_paths *paths, const char *text, struct err *err)
{
	if (parse(paths, text, err))
		return true;
	err->kind = ERR_USAGE;
	err_prefix(err, "--label-from '%s'", text);
	err_hint(err, "for Lua: route=ngx.ctx.route.id, or from a global, stage=app.state.stage");
	return err_hint(err, "for Ruby: 'tenant=Thread.current[:tenant].@name', or "
			     "'host=env[\"HTTP_HOST\"]'");
}

const struct label_path *label_paths_next(const struct label_paths *paths, enum path_root root,
					  const struct label_path *after)
{
	for (size_t i = after ? (size_t)(after - paths->items) + 1 : 0; paths && i < paths->count;
	     i++)
		if (paths->items[i].root == root)
			return &paths->items[i];
	return NULL;
}

void label_path_set(const struct label_path *path, struct labels *labels, const char *value,
		    size_t size)
{
	char text[VALUE_LENGTH_MAX + sizeof TEXT_CUT];

	snprintf(text, sizeof text, "%.*s%s", (int)MIN(size, VALUE_LENGTH_MAX), value,
		 size > VALUE_LENGTH_MAX ? TEXT_CUT : "");
	labels_set(labels, path->label, text);
}
