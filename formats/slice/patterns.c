#include "formats/slice/patterns.h"

#include <string.h>

#include "base/guard.h"

void patterns_add(struct patterns *patterns, const char *text)
{
	*VEC_PUSH(patterns->all) = (struct pattern_text){ .text = text };
}

/* As a regular expression, "[gc]" would match every name that has a g or a c. */
static bool is_marker_name(const char *text)
{
	if (*text != '[')
		return false;

	size_t letters = strspn(text + 1, "abcdefghijklmnopqrstuvwxyz :");
	return letters > 1 && !strcmp(text + 1 + letters, "]");
}

bool patterns_compile(struct patterns *patterns, const char *option, struct err *err)
{
	for (size_t i = 0; i < patterns->all.count; i++) {
		struct pattern_text *pattern = &patterns->all.items[i];
		AUTO(free) regex_t *compiled = xmalloc(sizeof *compiled);
		char reason[128];

		if (is_marker_name(pattern->text))
			continue;

		int failure = regcomp(compiled, pattern->text, REG_EXTENDED | REG_NOSUB);
		if (failure) {
			regerror(failure, compiled, reason, sizeof reason);
			err_set_kind(err, ERR_USAGE, "%s '%s' is no regular expression: %s", option,
				     pattern->text, reason);
			return err_hint(err, "to match one of ( [ { * + ? put \\ before it");
		}
		pattern->compiled = TAKE(compiled);
	}
	return true;
}

bool patterns_match(const struct patterns *patterns, const char *text)
{
	for (size_t i = 0; *text && i < patterns->all.count; i++) {
		const struct pattern_text *pattern = &patterns->all.items[i];

		if (!strcmp(pattern->text, text))
			return true;
		if (pattern->compiled && !regexec(pattern->compiled, text, 0, NULL, 0))
			return true;
	}
	return false;
}

void patterns_deinit(struct patterns *patterns)
{
	for (size_t i = 0; i < patterns->all.count; i++) {
		if (patterns->all.items[i].compiled)
			regfree(patterns->all.items[i].compiled);
		free(patterns->all.items[i].compiled);
	}
	free(patterns->all.items);
}
