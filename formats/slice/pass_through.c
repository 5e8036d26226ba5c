#include "formats/slice/pass_through.h"

#include <string.h>
#include <sys/param.h>

#include "base/label_rules.h"
#include "base/text.h"

/* Of a line's time: with this much back in the application, little else happens below it. */
#define NEARLY_ALL_COMES_BACK 0.75

/* Of a line's time: with this much in one endpoint, the line may be that endpoint's own work. */
#define ONE_ENDPOINT 0.9

struct line_key {
	int64_t function, line;
};

/* A line of the application.  Its times are doubles, since a file may hold any figures. */
struct line {
	struct line_key key;
	double total;
	double charged;      /* It is the innermost line of the application. */
	double came_back;    /* A library below it has called the application again. */
	double served;       /* by the whole application, for the endpoints that this line serves */
	double top_endpoint; /* the part of `total` of its costliest endpoint */
	size_t endpoints;    /* that it serves */
	size_t last_sample;  /* so that recursion counts once */
};

/* Equal texts of a profile have one address.  NULL stands for the samples without an endpoint. */
struct endpoint_time {
	const char *endpoint;
	double in_application;
};

struct line_in_endpoint {
	int64_t line;
	const char *endpoint;
	double total;
};

struct sums {
	struct table lines, endpoints, parts;
	size_t named_endpoints;
};

static struct line_key key_of(const struct slice_frame *frame)
{
	return (struct line_key){ frame->location.function, frame->location.line };
}

/* "Cart#total" for "block (2 levels) in Cart#total". */
static const char *enclosing_method(const char *name)
{
	const char *in = text_starts_with(name, "block ") ? strstr(name, " in ") : NULL;

	return in ? in + strlen(" in ") : name;
}

/* A block or a closure that the caller has handed to the library is still the caller's work. */
static bool is_part_of(const struct profile_function *callee, const struct profile_function *caller)
{
	return !strcmp(callee->file, caller->file) &&
	       (text_starts_with(callee->name, "<anonymous>") ||
		!strcmp(enclosing_method(callee->name), enclosing_method(caller->name)));
}

static void add_sample(struct sums *sums, const struct frame_facts *facts,
		       const struct profile_cursor *cursor)
{
	const struct profile_sample *sample = &cursor->sample;
	const char *endpoint = profile_sample_get(sample, LABEL_ENDPOINT);
	const struct profile_function *callee = NULL; /* the application's next function below */
	double amount = (double)sample->amount;
	bool has_library_between = false;

	for (size_t level = 0; level < sample->depth; level++) {
		const struct slice_frame *frame = &facts->frames[sample->locations[level]];
		const struct profile_function *function = &frame->facts->function;

		has_library_between |= frame->facts->origin == ORIGIN_LIBRARY;
		if (frame->facts->origin != ORIGIN_OWN)
			continue;

		uint32_t id = table_intern(&sums->lines, &(struct line){ .key = key_of(frame) });
		struct line *line = table_at(&sums->lines, id);
		if (line->last_sample != cursor->position) {
			struct line_in_endpoint *part = table_get_or_add(
				&sums->parts, &(struct line_in_endpoint){ id, endpoint, 0 });

			line->last_sample = cursor->position;
			line->total += amount;
			part->total += amount;
			if (!callee)
				line->charged += amount;
			else if (has_library_between && !is_part_of(callee, function))
				line->came_back += amount;
		}
		callee = function;
		has_library_between = false;
	}

	struct endpoint_time *time =
		table_get_or_add(&sums->endpoints, &(struct endpoint_time){ endpoint, 0 });
	time->in_application += callee ? amount : 0;
}

/* A line that serves requests is not compared with background threads, which have no endpoint and
 * in wall time can outweigh all requests. */
static void sum_endpoints(struct sums *sums)
{
	for (uint32_t id = 1; id <= sums->parts.count; id++) {
		const struct line_in_endpoint *part = table_at(&sums->parts, id);
		const struct endpoint_time *time =
			table_at(&sums->endpoints, table_find(&sums->endpoints, &part->endpoint));
		struct line *line = table_at(&sums->lines, (uint32_t)part->line);
		bool serves_requests = part->endpoint || part->total < line->total;

		line->served +=
			serves_requests && !part->endpoint ? part->total : time->in_application;
		line->top_endpoint = MAX(line->top_endpoint, part->total);
		line->endpoints += part->endpoint != NULL;
	}
	for (uint32_t id = 1; id <= sums->endpoints.count; id++) {
		const struct endpoint_time *time = table_at(&sums->endpoints, id);

		sums->named_endpoints += time->endpoint && time->in_application > 0;
	}
}

static bool passes_on(const struct line *line, const struct sums *sums)
{
	/* An action's `render` or `save` may well spend most of its time in templates or callbacks.
	 */
	if (line->endpoints == 1 && sums->named_endpoints > 1)
		return false;

	bool encloses_application = 2 * line->came_back > line->served - line->charged;
	bool does_little_else = line->came_back >= NEARLY_ALL_COMES_BACK * line->total;
	bool is_shared = line->top_endpoint < ONE_ENDPOINT * line->total;

	return line->came_back > 0 && encloses_application && (does_little_else || is_shared);
}

void pass_through_mark(struct frame_facts *facts, const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	struct sums sums = {
		.lines = TABLE_OF(struct line, total),
		.endpoints = TABLE_OF(struct endpoint_time, in_application),
		.parts = TABLE_OF(struct line_in_endpoint, total),
	};

	while (profile_next(profile, &cursor))
		add_sample(&sums, facts, &cursor);
	sum_endpoints(&sums);
	for (uint32_t location = 1; location <= profile_location_count(profile); location++) {
		struct slice_frame *frame = &facts->frames[location];

		if (!frame->facts)
			continue;

		struct line_key key = key_of(frame);
		uint32_t id = table_find(&sums.lines, &key);

		frame->passes_on = id && passes_on(table_at(&sums.lines, id), &sums);
	}
	table_deinit(&sums.lines);
	table_deinit(&sums.endpoints);
	table_deinit(&sums.parts);
}

bool pass_through_ends(const slice_stack *stack)
{
	bool has_library_below = false;

	for (size_t i = stack->count; i--;) {
		const struct slice_frame *frame = stack->items[i];

		if (frame->facts->origin == ORIGIN_OWN)
			return frame->passes_on && has_library_below;
		has_library_below |= frame->facts->origin == ORIGIN_LIBRARY;
	}
	return false;
}
