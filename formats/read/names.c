#include "formats/read/names.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define RBSPY_SEPARATOR " - "
#define RBSPY_NO_FILE "(unknown)"
#define RBSPY_BUILTIN " [c function]"

enum {
	DECIMAL = 10,
	LINE_DIGITS_MAX = 9,
};

static const char *const ruby_suffixes[] = { ".rb",   ".erb",  ".rake",    ".ru",
					     ".haml", ".slim", ".jbuilder" };
static const char *const ruby_pseudo_files[] = { "<internal:", "(eval" };
static const char *const ruby_labels[] = { "block in ", "block (", "rescue in ", "ensure in ",
					   "<main>",    "<top (",  "<class:",    "<module:" };

/* Compilers add these to the name of a function's copy or part. */
static const char *const clone_suffixes[] = { "cold",       "constprop", "isra", "llvm",
					      "localalias", "lto_priv",  "part", "so" };

static bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

/* Whether `text` has a path with this suffix, at its end or before a line or a bracket. */
static bool names_file(const char *text, const char *suffix)
{
	for (const char *at = strstr(text, suffix); at; at = strstr(at + 1, suffix))
		if (strchr(":)", at[strlen(suffix)]))
			return true;
	return false;
}

/* Such as `Shop::Cart.find`, but not `Init_shop.cold` or `Shop.so+0x12`. */
static bool is_singleton_method(const char *name)
{
	const char *dot = strchr(name, '.');

	if (!isupper((unsigned char)*name) || !dot || strpbrk(name, "( ") ||
	    isdigit((unsigned char)dot[1]))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(clone_suffixes); i++)
		if (text_starts_with(dot + 1, clone_suffixes[i]) &&
		    strchr(".+", dot[1 + strlen(clone_suffixes[i])]))
			return false;
	return true;
}

static bool is_ruby(const char *name, const char *file)
{
	bool is_found = ends_with(name, RBSPY_BUILTIN) || is_singleton_method(name);

	for (size_t i = 0; i < ARRAY_SIZE(ruby_suffixes); i++)
		is_found |= ends_with(file, ruby_suffixes[i]) || names_file(name, ruby_suffixes[i]);
	for (size_t i = 0; i < ARRAY_SIZE(ruby_pseudo_files); i++)
		is_found |= text_starts_with(file, ruby_pseudo_files[i]);
	for (size_t i = 0; i < ARRAY_SIZE(ruby_labels); i++)
		is_found |= text_starts_with(name, ruby_labels[i]);

	/* C++ and Rust have a "#" only in names such as "{lambda()#1}". */
	return is_found || (strchr(name, '#') && !strchr(name, '{'));
}

enum profile_kind names_guess_kind(const char *name, const char *file)
{
	if (ends_with(file, ".lua") || strstr(name, ".lua:"))
		return PROFILE_LUA;
	if (*name == '[' && ends_with(name, "]") && !*file)
		return PROFILE_MARKER;
	return is_ruby(name, file) ? PROFILE_RUBY : PROFILE_NATIVE;
}

/* Where ":LINE" starts, if the text before `end` ends with it; otherwise `end`. */
static const char *split_line(const char *text, const char *end, int64_t *line)
{
	const char *digits = end;

	while (digits > text && isdigit((unsigned char)digits[-1]))
		digits--;
	if (digits == end || digits == text || digits[-1] != ':' || end - digits > LINE_DIGITS_MAX)
		return end;
	*line = strtol(digits, NULL, DECIMAL);
	return digits - 1;
}

static const char *text_between(struct import *import, const char *start, const char *end)
{
	return import_text(import, start, (size_t)(end - start));
}

/* rbspy writes "NAME - FILE:LINE".  Its names have no class, so the file stays in them. */
static bool parse_rbspy(struct import *import, struct profile_function *function, int64_t *line)
{
	const char *name = function->name, *separator = strstr(name, RBSPY_SEPARATOR);

	if (!separator)
		return false;

	const char *path = separator + strlen(RBSPY_SEPARATOR), *end = name + strlen(name);
	const char *path_end = split_line(path, end, line);
	bool has_file = !text_starts_with(path, RBSPY_NO_FILE);
	if (has_file && path_end == end)
		return false;

	function->kind = PROFILE_RUBY;
	function->name = text_between(import, name, separator);
	if (!has_file)
		return true;
	function->file = text_between(import, path, path_end);

	AUTO(free) char *with_file = xasprintf("%s (%s)", function->name, function->file);
	function->name = import_text(import, with_file, strlen(with_file));
	return true;
}

/* LuaJIT's jit.p writes "FILE:NAME", or "FILE:LINE" for a line or a function without a name. */
static bool parse_jit_p(struct import *import, struct profile_function *function, int64_t *line)
{
	const char *name = function->name, *suffix = strstr(name, ".lua:");

	if (!suffix || strchr(name, ' '))
		return false;
	function->file = text_between(import, name, suffix + strlen(".lua"));
	split_line(name, name + strlen(name), line);
	return true;
}

/* "NAME (FILE:LINE)".  In Lua that is the function's first line, and the views know the form. */
static void parse_bracket(struct import *import, struct profile_function *function, int64_t *line)
{
	const char *name = function->name, *bracket = strrchr(name, '(');

	if (function->kind != PROFILE_RUBY || !bracket || !ends_with(name, ")"))
		return;

	const char *end = name + strlen(name) - 1, *path_end = split_line(bracket, end, line);
	if (path_end != end)
		function->file = text_between(import, bracket + 1, path_end);
}

struct profile_function names_parse_folded(struct import *import, const char *name, int64_t *line)
{
	struct profile_function function = { .kind = names_guess_kind(name, ""), .name = name };

	*line = 0;
	if (!parse_rbspy(import, &function, line) && !parse_jit_p(import, &function, line))
		parse_bracket(import, &function, line);
	return function;
}
