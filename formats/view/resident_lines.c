#include "formats/view/resident_lines.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "formats/view/view.h"

enum {
	NOTABLE_BYTES = 1 << 20,
};

static const struct {
	const char *key, *name, *meaning;
} kinds[RESIDENT_KIND_COUNT] = {
	[RESIDENT_LIVE] = { "live", "live objects", "the first rows say who holds them" },
	[RESIDENT_GARBAGE] = { "garbage", "garbage", "the next collections will free it" },
	[RESIDENT_FREE_SLOTS] = { "free_slots", "free slots",
				  "Ruby keeps its pages for new objects" },
	[RESIDENT_MALLOC_USED] = { "malloc_used", "malloc in use",
				   "C code holds it, such as an extension, the FFI or the host" },
	[RESIDENT_MALLOC_FREE] = { "malloc_free", "malloc free",
				   "that is fragmentation, and no leak; try MALLOC_ARENA_MAX=2" },
	[RESIDENT_STACKS] = { "stacks", "stacks", "`lspy dump --tasks` lists threads and fibers" },
	[RESIDENT_JIT] = { "jit", "JIT code", "the compiler's options can limit it" },
	[RESIDENT_FILES] = { "files", "files", "programs, mapped data and shared memory" },
	[RESIDENT_OTHER] = { "other", "other",
			     "an allocator besides glibc's keeps it, or C code has mapped it" },
};

static void append(char **line, const char *separator, const char *name, const char *amount)
{
	AUTO(free) char *before = *line;

	*line = xasprintf("%s%s%s %s", before, separator, name, amount);
}

static void comment(struct profile *profile, char *text)
{
	profile_add_comment(profile, text);
	free(text);
}

void resident_lines_add_comments(struct profile *profile, const struct resident *resident)
{
	char *line = xasprintf("resident %s", view_bytes(resident->total).text);
	const char *separator = ": ";

	for (size_t kind = 0; kind < RESIDENT_KIND_COUNT; kind++) {
		if (!resident->kinds[kind])
			continue;
		append(&line, separator, kinds[kind].name, view_bytes(resident->kinds[kind]).text);
		separator = ", ";
	}
	comment(profile, line);
	if (resident->processes > 1)
		comment(profile,
			xasprintf("that is the sum of %d processes; with each shared page counted "
				  "once, it is %s",
				  resident->processes, view_bytes(resident->proportional).text));
	if (resident->shared >= NOTABLE_BYTES)
		comment(profile,
			xasprintf("%s is still shared since a fork; %s is private, or in files",
				  view_bytes(resident->shared).text,
				  view_bytes(resident->total - resident->shared).text));
	if (resident->returnable >= NOTABLE_BYTES)
		comment(profile, xasprintf("malloc_trim could give back %s of what malloc has free",
					   view_bytes(resident->returnable).text));
	if (resident->has_other_malloc)
		profile_add_comment(profile,
				    "malloc is not glibc's, so what it has in use and what "
				    "it has free are both in other");
}

static struct amount change_of(int64_t now, int64_t before)
{
	struct amount change = { { now < before ? '-' : '+' } };

	snprintf(change.text + 1, sizeof change.text - 1, "%.40s",
		 view_bytes(imaxabs(now - before)).text);
	return change;
}

void resident_lines_write_growth(FILE *out, const struct resident *now, const struct resident *base)
{
	const char *separator = ": ";

	fprintf(out, "  resident %s (%s)", view_bytes(now->total).text,
		change_of(now->total, base->total).text);
	for (size_t kind = 0; kind < RESIDENT_KIND_COUNT; kind++) {
		if (now->kinds[kind] == base->kinds[kind])
			continue;
		fprintf(out, "%s%s %s", separator, kinds[kind].name,
			change_of(now->kinds[kind], base->kinds[kind]).text);
		separator = ", ";
	}
	if (now->processes > 1 || base->processes > 1)
		fprintf(out, "; summed over %d processes, and %d before", now->processes,
			base->processes);
	putc('\n', out);
}

void resident_lines_write_verdict(FILE *out, const struct resident *now,
				  const struct resident *base)
{
	const int64_t *before = base ? base->kinds : (const int64_t[RESIDENT_KIND_COUNT]){ 0 };
	size_t top = 0;

	/* Garbage comes and goes with the collector, and must not hide a leak that is smaller. */
	for (size_t kind = 0; kind < RESIDENT_KIND_COUNT; kind++) {
		bool counts = !base || (kind != RESIDENT_GARBAGE && kind != RESIDENT_FREE_SLOTS);

		if (counts && now->kinds[kind] - before[kind] > now->kinds[top] - before[top])
			top = kind;
	}
	if (!base)
		fprintf(out, "\nThe largest part is %s, %s: %s.\n", kinds[top].name,
			view_bytes(now->kinds[top]).text, kinds[top].meaning);
	else if (now->kinds[top] - before[top] >= NOTABLE_BYTES)
		fprintf(out, "\nWhat grew most is %s, %s: %s.\n", kinds[top].name,
			change_of(now->kinds[top], before[top]).text, kinds[top].meaning);
	else
		fprintf(out, "\nNothing that lasts has grown by %s.\n",
			view_bytes(NOTABLE_BYTES).text);
}

void resident_lines_write_json(FILE *out, const char *prefix, const struct resident *resident)
{
	fprintf(out, ",\"%sresident\":", prefix);
	if (!resident->processes) {
		fputs("null", out);
		return;
	}
	for (size_t kind = 0; kind < RESIDENT_KIND_COUNT; kind++)
		fprintf(out, "%c\"%s\":%" PRId64, kind ? ',' : '{', kinds[kind].key,
			resident->kinds[kind]);
	fprintf(out, "},\"%sshared\":%" PRId64 ",\"%smalloc\":", prefix, resident->shared, prefix);
	if (resident->has_other_malloc)
		fputs("null", out);
	else
		fprintf(out, "{\"free\":%" PRId64 ",\"returnable\":%" PRId64 "}",
			resident->malloc_free, resident->returnable);
}
