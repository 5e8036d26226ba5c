#include "formats/write/speedscope.h"

#include <inttypes.h>
#include <string.h>

#include "base/strpool.h"
#include "base/table.h"
#include "config.h"
#include "formats/write/json.h"

/* The identifier that speedscope recognises its files by. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct frame {
	const char *name, *file;
	int64_t first_line;
};

struct thread {
	const char *name;
	int64_t total;
	VEC(uint32_t) positions; /* of its samples */
};

static int write_bytes(const char *bytes, size_t size, void *out)
{
	fwrite(bytes, 1, size, out);
	return 0;
}

static void write_json(FILE *out, json_t *value)
{
	json_emit(value, write_bytes, out);
}

static void group_by_thread(const struct view *view, struct strpool *names, struct table *threads)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };

	while (profile_next(view->profile, &cursor)) {
		AUTO(free) char *name = view_thread_name(&cursor.sample);
		struct thread key = { .name = strpool_intern(names,
							     name ? name : view_program(view)) };
		struct thread *thread = table_at(threads, table_intern(threads, &key));

		thread->total += cursor.sample.amount;
		*VEC_PUSH(thread->positions) = cursor.position - 1;
	}
	/* speedscope refuses a file without a profile. */
	if (!threads->count)
		table_intern(threads, &(struct thread){ .name = view_program(view) });
}

static int busiest_first(const void *a, const void *b)
{
	const struct thread *left = a, *right = b;

	if (left->total != right->total)
		return left->total > right->total ? -1 : 1;
	return strcmp(left->name, right->name);
}

static void write_stack(FILE *out, const struct profile *profile,
			const struct profile_sample *sample, struct table *frames)
{
	putc('[', out);
	for (size_t i = sample->depth; i--;) {
		const struct profile_function *function = profile_function(
			profile, profile_location(profile, sample->locations[i])->function);
		struct frame frame = { function->name, function->file, function->first_line };

		fprintf(out, i ? "%u," : "%u", table_intern(frames, &frame) - 1);
	}
	putc(']', out);
}

static void write_thread(FILE *out, const struct profile *profile, const struct thread *thread,
			 struct table *frames)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	AUTO(free) int64_t *weights = xcalloc(thread->positions.count, sizeof *weights);
	const char *unit = profile_info(profile)->unit;
	bool known_unit = !strcmp(unit, "nanoseconds") || !strcmp(unit, "bytes");

	fputs("{\"type\":\"sampled\",\"name\":", out);
	write_json(out, json_string(thread->name));
	fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRId64 ",\n\"samples\":[",
		known_unit ? unit : "none", thread->total);
	for (size_t i = 0; i < thread->positions.count; i++) {
		cursor.position = thread->positions.items[i];
		profile_next(profile, &cursor);
		fputs(i ? ",\n" : "", out);
		write_stack(out, profile, &cursor.sample, frames);
		weights[i] = cursor.sample.amount;
	}
	fputs("],\n\"weights\":[", out);
	for (size_t i = 0; i < thread->positions.count; i++)
		fprintf(out, "%s%" PRId64, i ? "," : "", weights[i]);
	fputs("]}", out);
}

static void write_frames(FILE *out, const struct table *frames)
{
	for (uint32_t id = 1; id <= frames->count; id++) {
		const struct frame *frame = table_at(frames, id);

		fputs(id > 1 ? ",\n" : "", out);
		write_json(out,
			   json_pack("{ss ss* so*}", "name", frame->name, "file",
				     *frame->file ? frame->file : NULL, "line",
				     frame->first_line ? json_integer(frame->first_line) : NULL));
	}
}

void speedscope_write(FILE *out, const struct view *view)
{
	AUTO(table_deinit) struct table frames = TABLE_OF_KEYS(struct frame);
	AUTO(table_deinit) struct table threads = TABLE_OF(struct thread, total);
	struct strpool names = { 0 };

	group_by_thread(view, &names, &threads);
	qsort(threads.records, threads.count, threads.record_size, busiest_first);

	fputs("{\"$schema\":\"" SCHEMA "\",\"exporter\":\"" PACKAGE_STRING "\",\"name\":", out);
	write_json(out, json_string(view_program(view)));
	fputs(",\"activeProfileIndex\":0,\n\"profiles\":[", out);
	for (uint32_t id = 1; id <= threads.count; id++) {
		struct thread *thread = table_at(&threads, id);

		fputs(id > 1 ? ",\n" : "", out);
		write_thread(out, view->profile, thread, &frames);
		free(thread->positions.items);
	}
	fputs("],\n\"shared\":{\"frames\":[", out);
	write_frames(out, &frames);
	fputs("]}}\n", out);
	strpool_deinit(&names);
}
