#include "formats/view/cause.h"

#include <string.h>

#include "base/label_rules.h"
#include "formats/slice/paths.h"
#include "formats/view/ranking.h"

#define RUN_QUEUE "[run queue]"

static size_t level_of_cause(const struct profile *profile, const struct profile_sample *sample)
{
	size_t innermost_script = SIZE_MAX;

	for (size_t level = 0; level < sample->depth; level++) {
		const struct profile_function *function =
			profile_function_at(profile, sample->locations[level]);

		if (!profile_is_script(function->kind) || !*function->file)
			continue;
		if (function->own) {
			bool passes_on =
				profile_location(profile, sample->locations[level])->passes_on;

			return passes_on && innermost_script != SIZE_MAX ? innermost_script : level;
		}
		if (innermost_script == SIZE_MAX)
			innermost_script = level;
	}
	return innermost_script == SIZE_MAX ? 0 : innermost_script;
}

/* "os.execute" says more than the "wait4" that it ends in. */
static const char *innermost_below(const struct profile *profile,
				   const struct profile_sample *sample, size_t cause)
{
	for (size_t level = 0; level < cause; level++)
		if (profile_function_at(profile, sample->locations[level])->kind != PROFILE_NATIVE)
			return profile_function_at(profile, sample->locations[level])->name;
	return cause ? profile_function_at(profile, sample->locations[0])->name : NULL;
}

struct cause cause_of(const struct profile *profile, const struct profile_sample *sample,
		      const char **within)
{
	*within = NULL;
	if (!sample->depth)
		return (struct cause){ "[unknown]", "", 0 };

	size_t level = level_of_cause(profile, sample);
	const struct profile_function *function =
		profile_function_at(profile, sample->locations[level]);
	*within = innermost_below(profile, sample, level);
	return (struct cause){ function->name, function->file,
			       profile_location(profile, sample->locations[level])->line };
}

struct cause cause_or_queue_of(const struct profile *profile, const struct profile_sample *sample,
			       const char **within)
{
	const char *wait = profile_sample_wait(profile, sample);
	struct cause cause = cause_of(profile, sample, within);

	if (wait && !strcmp(wait, WAIT_CPU))
		*within = RUN_QUEUE;
	return cause;
}

/* A Lua function's name ends in its file and first line, which would crowd out the line that
 * matters. */
static char *bare_name(const struct cause *cause)
{
	const char *place = cause->line ? path_within_name(cause->name, cause->file) : NULL;
	size_t length = place ? (size_t)(place - cause->name) - strlen(" (") : strlen(cause->name);

	return xasprintf("%.*s", (int)length, cause->name);
}

char *cause_text(const struct cause *cause, const char *within, int room)
{
	AUTO(free) char *name = bare_name(cause);
	const struct ranking_row row = { name, .file = cause->file, .line = cause->line };
	AUTO(free) char *place = ranking_label(&row);
	AUTO(free) char *ending = within ? xasprintf(", in %s", within) : xstrdup("");

	room -= (int)strlen(ending);

	AUTO(free) char *fitted = room >= VIEW_USEFUL_ROOM ? view_fit(place, (size_t)room) : NULL;
	return xasprintf("%s%s", fitted ? fitted : place, ending);
}
