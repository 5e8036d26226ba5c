#include "formats/view/memory_lines.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/view/view.h"

#define REPEATED ", summed: "

/* Bounds each figure that is read, so that no sum of them overflows. */
#define FIGURE_MAX 0x1p50
#define SUM_MAX 0x1p62

static void write_size(const char *name, int64_t size, int64_t growth, FILE *out)
{
	fprintf(out, "%s %s (%c%s)", name, view_bytes(size).text, growth < 0 ? '-' : '+',
		view_bytes(imaxabs(growth)).text);
}

void memory_lines_write(const struct memory_sums *sums, FILE *out)
{
	bool has_several = sums->processes > 1;

	if (!sums->processes)
		return;
	if (has_several)
		fprintf(out, "memory of %zu processes%s", sums->processes,
			sums->repeats_shared_pages ? REPEATED : ": ");
	else
		fputs("memory: ", out);
	write_size("resident", sums->resident, sums->resident_growth, out);
	if (sums->has_heap)
		write_size(", VM heap", sums->heap, sums->heap_growth, out);
	fputs(sums->has_heap && has_several && !sums->repeats_shared_pages ? " summed\n" : "\n",
	      out);
	if (!sums->counts_collections)
		return;
	fprintf(out, "GC: %" PRIu64 " collection%s", sums->collections,
		sums->collections == 1 ? "" : "s");
	if (sums->times_collections)
		fprintf(out, " in %.0f ms", (double)sums->collection_ns / NS_PER_MS);
	fprintf(out, ", %.0f objects made a second\n", sums->objects_per_second);
}

/* The number that follows `before` in `text`, in bytes if it has such a unit; 0 if there is none.
 */
static double figure_after(const char *text, const char *before)
{
	static const char *const units[] = { " KiB", " MiB", " GiB" };
	const char *start = text ? strstr(text, before) : NULL;
	char *end = NULL;
	double figure = start ? strtod(start + strlen(before), &end) : 0, scale = 1;

	for (size_t i = 0; end && i < ARRAY_SIZE(units); i++) {
		scale *= 1024;
		if (text_starts_with(end, units[i]))
			figure *= scale;
	}
	return figure > -FIGURE_MAX && figure < FIGURE_MAX ? figure : 0;
}

static int64_t plus(int64_t sum, double figure)
{
	return (int64_t)MAX(MIN((double)sum + figure, SUM_MAX), -SUM_MAX);
}

static bool tells_of_memory(const struct dated_comment *comment)
{
	return text_starts_with(comment->text, "memory") && strstr(comment->text, ": resident ");
}

static void add_memory(struct memory_sums *sums, const char *text, bool is_at_end)
{
	const char *heap = strstr(text, "VM heap ");

	sums->resident_growth = plus(sums->resident_growth, figure_after(text, "("));
	sums->heap_growth = plus(sums->heap_growth, figure_after(heap, "("));
	if (!is_at_end)
		return;
	sums->processes += (size_t)MAX(figure_after(text, "memory of "), 1);
	sums->resident = plus(sums->resident, MAX(figure_after(text, "resident "), 0));
	sums->heap = plus(sums->heap, MAX(figure_after(heap, "VM heap "), 0));
	sums->has_heap |= heap != NULL;

	/* Two recordings may have pages in common, and nothing tells how many. */
	sums->repeats_shared_pages |=
		strstr(text, REPEATED) ||
		sums->processes > (size_t)MAX(figure_after(text, "memory of "), 1);
}

static int by_start(const void *left, const void *right)
{
	const struct dated_comment *a = left, *b = right;

	return (a->start_unix_ns > b->start_unix_ns) - (a->start_unix_ns < b->start_unix_ns);
}

/* The rate of objects is over the time in which any part was recorded. */
static void add_collections(struct memory_sums *sums, const dated_comments *comments)
{
	int64_t covered_ns = 0, covered_until = 0;
	double objects = 0;

	for (const struct dated_comment *part = comments->items;
	     part < comments->items + comments->count; part++) {
		if (!text_starts_with(part->text, "GC: "))
			continue;
		sums->counts_collections = true;
		sums->times_collections |= strstr(part->text, " in ") != NULL;
		sums->collections += (uint64_t)MAX(figure_after(part->text, "GC: "), 0);
		sums->collection_ns +=
			(uint64_t)MAX(figure_after(part->text, " in "), 0) * NS_PER_MS;
		objects += figure_after(part->text, ", ") *
			   (double)(part->end_unix_ns - part->start_unix_ns);
		covered_ns += MAX(part->end_unix_ns - MAX(part->start_unix_ns, covered_until), 0);
		covered_until = MAX(covered_until, part->end_unix_ns);
	}
	sums->objects_per_second = objects / (double)MAX(covered_ns, 1);
}

static void add_as_comments(struct profile *profile, const struct memory_sums *sums)
{
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	memory_lines_write(sums, out);
	fclose(out);
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
		profile_add_comment(profile, line);
}

void memory_lines_merge(struct profile *merged, const dated_comments *comments)
{
	struct memory_sums sums = { 0 };
	const struct dated_comment *last = NULL;

	VEC_SORT(*comments, by_start);
	for (size_t i = 0; i < comments->count; i++) {
		const struct dated_comment *part = &comments->items[i];

		if (tells_of_memory(part) && (!last || part->end_unix_ns >= last->end_unix_ns))
			last = part;
	}
	if (!last)
		return;

	/* Of the successive periods of one recording, only one has this moment. */
	int64_t moment = last->start_unix_ns + (last->end_unix_ns - last->start_unix_ns) / 2;
	for (size_t i = 0; i < comments->count; i++) {
		const struct dated_comment *part = &comments->items[i];

		if (tells_of_memory(part))
			add_memory(&sums, part->text,
				   part == last || (part->start_unix_ns <= moment &&
						    moment < part->end_unix_ns));
	}
	add_collections(&sums, comments);
	add_as_comments(merged, &sums);
}
