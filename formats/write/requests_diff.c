/* requests_diff.c - which endpoint's requests have become slower or faster, and where.
 *
 * Shares cannot say that: under a closed load, an action that gets slower is simply called less. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/strpool.h"
#include "base/text.h"
#include "formats/write/json.h"
#include "formats/write/requests.h"

/* A change must exceed so many standard errors, and this part of the larger mean. */
#define STANDARD_ERRORS 3
#define LEAST_OF_MEAN 0.1

/* A function is shown if it has this part of its endpoint's change. */
#define LEAST_OF_CHANGE 0.1

/* An edit moves lines, so times are compared by function.  One of its lines is named only if that
 * line's own change differs from the function's by less than this part. */
#define LINE_TOLERANCE 0.5

enum {
	BASE,
	MAIN,
	SIDES,
	PLACES_SHOWN = 5,
};

/* A line, or with a `line` of -1 a whole function.  The texts are the comparison's own. */
struct place {
	const char *name, *file_name;
	int64_t line;

	struct cause shown;
	double ns[SIDES];  /* per request */
	double line_error; /* of a function: by how much the shown line's change differs */
};

struct change {
	const char *name;

	const struct endpoint *sides[SIDES]; /* NULL where it had no request */
	bool is_known, is_significant;
	double ns; /* of the mean; 0 unless it is known */
};

struct comparison {
	FILE *out;
	const struct view *view;
	struct endpoints sides[SIDES];
	struct strpool texts;
	struct table changes;
};

typedef VEC(struct place) place_list;

/* A count that is an estimate has an error of its own, which the mean inherits. */
static double error_of_mean(const struct latency *latency)
{
	double unseen = fabs(1 - latency->seen / latency->count);

	return hypot(latency->mean_error_ns, unseen * latency->mean_ns / sqrt(latency->seen));
}

static void judge(struct change *change)
{
	if (!change->sides[BASE] || !change->sides[MAIN])
		return;

	const struct latency *base = &change->sides[BASE]->latency;
	const struct latency *main = &change->sides[MAIN]->latency;
	change->is_known = base->has_mean && main->has_mean;
	if (!change->is_known)
		return;

	double noise_ns = STANDARD_ERRORS * hypot(error_of_mean(base), error_of_mean(main));
	change->ns = main->mean_ns - base->mean_ns;
	change->is_significant = fabs(change->ns) >
				 fmax(noise_ns, LEAST_OF_MEAN * fmax(base->mean_ns, main->mean_ns));
}

static int slowed_first(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->is_significant != b->is_significant)
		return a->is_significant ? -1 : 1;
	if (a->is_known != b->is_known)
		return a->is_known ? -1 : 1;
	if (a->ns != b->ns)
		return a->ns < b->ns ? 1 : -1;
	return strcmp(a->name, b->name);
}

static void pair_endpoints(struct comparison *comparison)
{
	struct table *changes = &comparison->changes;

	for (size_t side = 0; side < SIDES; side++) {
		for (size_t i = 0; i < comparison->sides[side].all.count; i++) {
			const struct endpoint *endpoint = &comparison->sides[side].all.items[i];
			struct change key = { .name = strpool_intern(&comparison->texts,
								     endpoint->name) };
			struct change *change = table_get_or_add(changes, &key);

			change->sides[side] = endpoint;
			judge(change);
		}
	}
	table_sort(changes, slowed_first);
}

static double change_at(const struct place *place)
{
	return place->ns[MAIN] - place->ns[BASE];
}

static void add_to_places(struct comparison *comparison, struct table *places,
			  const struct endpoint *endpoint, size_t side)
{
	for (size_t i = 0; i < endpoint->lines.count; i++) {
		const struct endpoint_line *line = &endpoint->lines.items[i];
		const int64_t numbers[] = { -1, MAX(line->cause.line, 0) };

		for (size_t k = 0; k < ARRAY_SIZE(numbers); k++) {
			struct place key = {
				strpool_intern(&comparison->texts, line->cause.name),
				strpool_intern(&comparison->texts, path_base(line->cause.file)),
				numbers[k],
				.line_error = INFINITY,
			};
			struct place *place = table_get_or_add(places, &key);

			place->shown = (struct cause){ line->cause.name, line->cause.file, 0 };
			place->ns[side] += line->all_ns / endpoint->latency.count;
		}
	}
}

static void choose_lines(struct table *places)
{
	for (uint32_t id = 1; id <= places->count; id++) {
		const struct place *line = table_at(places, id);
		struct place key = { line->name, line->file_name, .line = -1 };
		struct place *function = table_get_or_add(places, &key);
		double error = fabs(change_at(line) - change_at(function));

		if (line == function || error >= function->line_error ||
		    error > LINE_TOLERANCE * fabs(change_at(function)))
			continue;
		function->line_error = error;
		function->shown.line = line->line;
	}
}

static int largest_change_first(const void *left, const void *right)
{
	double a = fabs(change_at(left)), b = fabs(change_at(right));

	return (a < b) - (a > b);
}

/* Those that explain a significant change. */
static place_list find_places(struct comparison *comparison, const struct change *change)
{
	AUTO(table_deinit) struct table places = TABLE_OF(struct place, shown);
	place_list found = { 0 };

	for (size_t side = 0; change->is_significant && side < SIDES; side++)
		add_to_places(comparison, &places, change->sides[side], side);
	choose_lines(&places);
	for (uint32_t id = 1; id <= places.count; id++) {
		const struct place *place = table_at(&places, id);

		if (place->line < 0 && fabs(change_at(place)) >= LEAST_OF_CHANGE * fabs(change->ns))
			*VEC_PUSH(found) = *place;
	}
	VEC_SORT(found, largest_change_first);
	found.count = MIN(found.count, PLACES_SHOWN);
	return found;
}

static struct amount time_text(const struct comparison *comparison, double ns)
{
	return view_amount(comparison->view->profile, requests_round(ns));
}

static struct amount change_text(const struct comparison *comparison, double ns)
{
	struct amount text;

	snprintf(text.text, sizeof text.text, "%c%.32s", ns < 0 ? '-' : '+',
		 time_text(comparison, fabs(ns)).text);
	return text;
}

static void write_row(const struct comparison *comparison, const struct change *change)
{
	const struct amount none = { "-" };
	struct amount means[SIDES] = { none, none }, tails[SIDES] = { none, none };
	struct amount counts[SIDES] = { { "0" }, { "0" } };

	for (size_t side = 0; side < SIDES; side++) {
		if (!change->sides[side])
			continue;

		const struct latency *latency = &change->sides[side]->latency;
		counts[side] = requests_count(latency);
		tails[side] =
			requests_percentile(comparison->view, &latency->percentiles[LATENCY_P99]);
		if (latency->has_mean)
			means[side] = time_text(comparison, latency->mean_ns);
	}

	struct amount difference = change->is_known ? change_text(comparison, change->ns) : none;
	char mark = change->is_known && !change->is_significant ? '~' : ' ';
	int used = fprintf(comparison->out, "%8s %8s %9s %c %11s %11s %7s %8s  ", means[BASE].text,
			   means[MAIN].text, difference.text, mark, tails[BASE].text,
			   tails[MAIN].text, counts[BASE].text, counts[MAIN].text);
	requests_write_name(comparison->out, comparison->view, used, change->name);
}

static void explain_change(struct comparison *comparison, const struct change *change)
{
	place_list places = find_places(comparison, change);
	FILE *out = comparison->out;

	if (places.count)
		fprintf(out, "\n%s: %s %s per request\n    BASE     TIME    CHANGE  WHERE\n",
			change->name, time_text(comparison, fabs(change->ns)).text,
			change->ns > 0 ? "slower" : "faster");
	for (size_t i = 0; i < places.count; i++) {
		const struct place *place = &places.items[i];
		int used =
			fprintf(out, "%8s %8s %9s  ", time_text(comparison, place->ns[BASE]).text,
				time_text(comparison, place->ns[MAIN]).text,
				change_text(comparison, change_at(place)).text);
		AUTO(free)
		char *text = cause_text(&place->shown, NULL, comparison->view->columns - used);

		fprintf(out, "%s\n", text);
	}
	free(places.items);
}

static void write_table(struct comparison *comparison, size_t shown)
{
	fprintf(comparison->out,
		"\n%8s %8s %9s   %11s %11s %7s %8s  ENDPOINT  (~ is within sampling noise)\n",
		"BASE", "MEAN", "CHANGE", "BASE", "P99", "BASE", "REQUESTS");
	for (uint32_t id = 1; id <= shown; id++)
		write_row(comparison, table_at(&comparison->changes, id));
	requests_write_omission(comparison->out, comparison->changes.count - shown);
	for (uint32_t id = 1; id <= shown; id++)
		explain_change(comparison, table_at(&comparison->changes, id));
}

static void write_json_change(struct comparison *comparison, const struct change *change)
{
	static const char *const prefixes[SIDES] = { [BASE] = "base_", [MAIN] = "" };
	static const struct endpoint absent = { .latency.percentiles = {
							{ 0, true }, { 0, true }, { 0, true } } };
	place_list places = find_places(comparison, change);
	FILE *out = comparison->out;

	json_write_after(out, "{\"name\":", json_string(change->name));
	for (size_t side = SIDES; side--;)
		requests_write_json_figures(out, prefixes[side],
					    change->sides[side] ? change->sides[side] : &absent);
	json_write_after(out, ",\"change\":",
			 change->is_known ? json_integer(requests_round(change->ns)) : json_null());
	fprintf(out, ",\"significant\":%s,\"where\":[", change->is_significant ? "true" : "false");
	for (size_t i = 0; i < places.count; i++) {
		const struct place *place = &places.items[i];

		fputs(i ? ",{" : "{", out);
		requests_write_json_cause(out, &place->shown);
		fprintf(out,
			",\"time\":%" PRId64 ",\"base_time\":%" PRId64 ",\"change\":%" PRId64 "}",
			requests_round(place->ns[MAIN]), requests_round(place->ns[BASE]),
			requests_round(change_at(place)));
	}
	fputs("]}", out);
	free(places.items);
}

static void write_json(struct comparison *comparison, size_t shown)
{
	fputs("{\"endpoints\":[", comparison->out);
	for (uint32_t id = 1; id <= shown; id++) {
		fputs(id > 1 ? "," : "", comparison->out);
		write_json_change(comparison, table_at(&comparison->changes, id));
	}
	fputs("]}\n", comparison->out);
}

void requests_write_changes(FILE *out, const struct view *view)
{
	struct comparison comparison = { out, view, .changes = TABLE_OF(struct change, sides) };

	endpoints_init(&comparison.sides[BASE], view->base);
	endpoints_init(&comparison.sides[MAIN], view->profile);
	pair_endpoints(&comparison);

	size_t shown = requests_rows_shown(view, comparison.changes.count);
	if (view->json)
		write_json(&comparison, shown);
	else
		write_table(&comparison, shown);
	for (size_t side = 0; side < SIDES; side++)
		endpoints_guard(&comparison.sides[side]);
	strpool_deinit(&comparison.texts);
	table_deinit(&comparison.changes);
}
