/* speedscope.c - speedscope's JSON: one sampled profile for each thread, the busiest first.
 *
 * Samples are in the order of time if the whole profile is on its timeline. */
#include "formats/write/format.h"

#include <string.h>

#include "base/table.h"
#include "config.h"
#include "formats/timeline.h"
#include "formats/write/json.h"

/* The identifier that speedscope recognises its files by. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct frame {
	const char *name, *file;
	int64_t first_line;
};

static void write_stack(FILE *out, const struct profile *profile,
			const struct profile_sample *sample, struct table *frames)
{
	putc('[', out);
	for (size_t i = sample->depth; i--;) {
		const struct profile_function *function =
			profile_function_at(profile, sample->locations[i]);
		struct frame frame = { function->name, function->file, function->first_line };

		fprintf(out, i ? "%u," : "%u", table_intern(frames, &frame) - 1);
	}
	putc(']', out);
}

static void write_track(FILE *out, const struct view *view, const struct track *track,
			struct table *frames)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile *profile = view->profile;
	const char *unit = profile_info(profile)->unit;
	bool known_unit = !strcmp(unit, "nanoseconds") || !strcmp(unit, "bytes");

	json_write_after(out, "{\"type\":\"sampled\",\"name\":",
			 json_string(track->name ? track->name : view_program(view)));
	fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%s,\n\"samples\":[",
		known_unit ? unit : "none", view_number(profile, track->total).text);
	for (size_t i = 0; i < track->moments.count; i++) {
		cursor.position = track->moments.items[i].sample - 1;
		profile_next(profile, &cursor);
		fputs(i ? ",\n" : "", out);
		write_stack(out, profile, &cursor.sample, frames);
	}
	fputs("],\n\"weights\":[", out);
	for (size_t i = 0; i < track->moments.count; i++)
		fprintf(out, "%s%s", i ? "," : "",
			view_number(profile, track->moments.items[i].amount).text);
	fputs("]}", out);
}

static void write_frames(FILE *out, const struct table *frames)
{
	for (uint32_t id = 1; id <= frames->count; id++) {
		const struct frame *frame = table_at(frames, id);

		json_write_after(
			out, id > 1 ? ",\n" : "",
			json_pack("{ss ss* so*}", "name", frame->name, "file",
				  *frame->file ? frame->file : NULL, "line",
				  frame->first_line ? json_integer(frame->first_line) : NULL));
	}
}

void speedscope_write(FILE *out, const struct view *view)
{
	AUTO(table_deinit) struct table frames = TABLE_OF_KEYS(struct frame);
	AUTO(tracks) struct tracks tracks;

	tracks_init(&tracks, view->profile, timeline_coverage(view->profile) == TIMELINE_WHOLE);
	json_write_after(
		out, "{\"$schema\":\"" SCHEMA "\",\"exporter\":\"" PACKAGE_STRING "\",\"name\":",
		json_string(view_program(view)));
	fputs(",\"activeProfileIndex\":0,\n\"profiles\":[", out);
	for (uint32_t id = 1; id <= tracks.all.count; id++) {
		fputs(id > 1 ? ",\n" : "", out);
		write_track(out, view, table_at(&tracks.all, id), &frames);
	}
	fputs("],\n\"shared\":{\"frames\":[", out);
	write_frames(out, &frames);
	fputs("]}}\n", out);
}
