#include "formats/write/requests.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "formats/write/json.h"

#define LARGEST_FIGURE 1e18

enum {
	ENDPOINTS_IN_SUMMARY = 10,
	EXPLAINED_ENDPOINTS = 5, /* of a table that has a limit */
	LINES_SHOWN = 5,         /* likewise */
};

/* How much of the endpoints' tails a table explains. */
struct detail {
	size_t endpoints, lines;
	double least_requests; /* in a tail */
};

/* One slow request may be an accident. */
static const struct detail brief_detail = { .endpoints = 2, .lines = 2, .least_requests = 2 };

int64_t requests_round(double value)
{
	return llround(fmax(fmin(value, LARGEST_FIGURE), -LARGEST_FIGURE));
}

struct amount requests_count(const struct latency *latency)
{
	static const char *const signs[] = {
		[COUNT_EXACT] = "", [COUNT_ESTIMATED] = "~", [COUNT_AT_LEAST] = ">="
	};
	struct amount count;

	snprintf(count.text, sizeof count.text, "%s%" PRId64, signs[latency->kind],
		 requests_round(latency->count));
	return count;
}

struct amount requests_percentile(const struct view *view, const struct percentile *percentile)
{
	struct amount time = view_amount(view->profile, percentile->ns), bound;
	char *unit;

	if (!percentile->is_bound)
		return time;

	double number = strtod(time.text, &unit);
	snprintf(bound.text, sizeof bound.text, "under %g%.8s", number, unit);
	return bound;
}

void requests_write_name(FILE *out, const struct view *view, int used, const char *name)
{
	int room = view->columns - used;
	AUTO(free) char *fitted = room >= VIEW_USEFUL_ROOM ? view_fit(name, (size_t)room) : NULL;

	fprintf(out, "%s\n", fitted ? fitted : name);
}

size_t requests_rows_shown(const struct view *view, size_t count)
{
	bool is_alone = view->slice.requests || view->slice.per_request;

	if (!view->row_limit)
		return count;
	return MIN(count, is_alone ? view->row_limit : ENDPOINTS_IN_SUMMARY);
}

void requests_write_omission(FILE *out, size_t left_out)
{
	if (left_out)
		fprintf(out, "... and %zu more; --limit 0 shows all\n", left_out);
}

static double cpu_per_request(const struct endpoint *endpoint)
{
	return endpoint->cpu_ns / endpoint->latency.count;
}

static struct amount per_request(const struct view *view, const struct latency *latency, double ns)
{
	return latency->has_mean ? view_amount(view->profile, requests_round(ns))
				 : (struct amount){ "-" };
}

static void write_row(FILE *out, const struct view *view, const struct endpoint *endpoint)
{
	const struct latency *latency = &endpoint->latency;
	int used = fprintf(out, "%8s", requests_count(latency).text);

	for (size_t i = 0; i < LATENCY_PERCENTILES; i++)
		used += fprintf(out, " %11s",
				requests_percentile(view, &latency->percentiles[i]).text);
	used += fprintf(out, " %8s %8s  ", per_request(view, latency, latency->mean_ns).text,
			per_request(view, latency, cpu_per_request(endpoint)).text);
	requests_write_name(out, view, used, endpoint->name);
}

static void explain_signs(FILE *out, const struct endpoint *endpoints, size_t count)
{
	bool has_kind[COUNT_AT_LEAST + 1] = { false };

	for (size_t i = 0; i < count; i++)
		has_kind[endpoints[i].latency.kind] = true;
	if (has_kind[COUNT_ESTIMATED])
		fputs("  ~ is an estimate, since short requests fall between samples; a higher -r "
		      "sees more\n",
		      out);
	if (has_kind[COUNT_AT_LEAST])
		fputs("  >= leaves out requests that fell between samples, since their starts are "
		      "unknown\n",
		      out);
}

static void explain_slow(FILE *out, const struct view *view, const struct endpoint *endpoint,
			 size_t most)
{
	size_t shown = MIN(endpoint->slow_lines, most);

	fprintf(out, "\n%s: the slowest %" PRId64 " took %s or more\n", endpoint->name,
		requests_round(endpoint->slow),
		view_amount(view->profile, duration_of_step(endpoint->slow_from)).text);
	fputs("     EXTRA    REQUESTS  WHERE THEY SPEND MORE THAN TYPICAL ONES\n", out);
	for (size_t i = 0; i < shown; i++) {
		const struct endpoint_line *line = &endpoint->lines.items[i];
		AUTO(free)
		char *requests = xasprintf("%" PRId64 " of %" PRId64, line->slow_requests,
					   endpoint->examined);
		int used = fprintf(out, "%10s %11s  ",
				   view_amount(view->profile, requests_round(line->extra_ns)).text,
				   endpoint->examined ? requests : "-");
		AUTO(free)
		char *text = cause_text(&line->cause, line->within, view->columns - used);

		fprintf(out, "%s\n", text);
	}
}

/* Of all its slow requests, at the line that explains most. */
static double time_lost(const struct endpoint *endpoint)
{
	return endpoint->slow * endpoint->lines.items[0].extra_ns;
}

static int most_time_lost_first(const void *left, const void *right)
{
	const struct endpoint *a = *(const struct endpoint *const *)left;
	const struct endpoint *b = *(const struct endpoint *const *)right;

	if (time_lost(a) != time_lost(b))
		return time_lost(a) < time_lost(b) ? 1 : -1;
	return (a > b) - (a < b);
}

static void explain_tails(FILE *out, const struct view *view, const struct endpoints *endpoints,
			  struct detail detail)
{
	VEC(const struct endpoint *) tails = { 0 };

	for (size_t i = 0; i < endpoints->all.count; i++) {
		const struct endpoint *endpoint = &endpoints->all.items[i];

		if (endpoint->slow_lines && endpoint->slow >= detail.least_requests)
			*VEC_PUSH(tails) = endpoint;
	}
	VEC_SORT(tails, most_time_lost_first);
	for (size_t i = 0; i < MIN(tails.count, detail.endpoints); i++)
		explain_slow(out, view, tails.items[i], detail.lines);
	free(tails.items);
}

static struct detail usual_detail(const struct view *view)
{
	if (!view->row_limit)
		return (struct detail){ .endpoints = SIZE_MAX, .lines = SIZE_MAX };
	return (struct detail){ .endpoints = view->slice.requests ? view->row_limit
								  : EXPLAINED_ENDPOINTS,
				.lines = LINES_SHOWN };
}

static void write_table(FILE *out, const struct view *view, const struct endpoints *endpoints,
			struct detail detail)
{
	size_t shown = requests_rows_shown(view, endpoints->all.count);

	if (!endpoints->all.count)
		return;
	fprintf(out, "\n%8s %11s %11s %11s %8s %8s  ENDPOINT\n", "REQUESTS", "P50", "P90", "P99",
		"MEAN", "CPU");
	for (size_t i = 0; i < shown; i++)
		write_row(out, view, &endpoints->all.items[i]);
	requests_write_omission(out, endpoints->all.count - shown);
	explain_signs(out, endpoints->all.items, shown);
	explain_tails(out, view, endpoints, detail);
}

static void write_json_time(FILE *out, const char *prefix, const char *name, bool is_known,
			    double ns)
{
	fprintf(out, ",\"%s%s\":", prefix, name);
	json_write(out, is_known ? json_integer(requests_round(ns)) : json_null());
}

void requests_write_json_figures(FILE *out, const char *prefix, const struct endpoint *endpoint)
{
	static const char *const percentiles[LATENCY_PERCENTILES] = { "p50", "p90", "p99" };
	static const char *const kinds[] = { [COUNT_EXACT] = "exact",
					     [COUNT_ESTIMATED] = "estimated",
					     [COUNT_AT_LEAST] = "minimum" };
	const struct latency *latency = &endpoint->latency;

	fprintf(out, ",\"%scount\":%" PRId64 ",\"%scount_is\":\"%s\"", prefix,
		requests_round(latency->count), prefix, kinds[latency->kind]);
	for (size_t i = 0; i < LATENCY_PERCENTILES; i++)
		write_json_time(out, prefix, percentiles[i], !latency->percentiles[i].is_bound,
				(double)latency->percentiles[i].ns);
	write_json_time(out, prefix, "mean", latency->has_mean, latency->mean_ns);
	write_json_time(out, prefix, "cpu", latency->has_mean, cpu_per_request(endpoint));
}

void requests_write_json_cause(FILE *out, const struct cause *cause)
{
	json_write_after(out, "\"name\":", json_string(cause->name));
	json_write_after(out, ",\"file\":", *cause->file ? json_string(cause->file) : json_null());
	json_write_after(out, ",\"line\":", cause->line ? json_integer(cause->line) : json_null());
}

static void write_json_endpoint(FILE *out, const struct endpoint *endpoint)
{
	json_write_after(out, "{\"name\":", json_string(endpoint->name));
	requests_write_json_figures(out, "", endpoint);
	fprintf(out, ",\"slow_requests\":%" PRId64 ",\"slow\":[", endpoint->examined);
	for (size_t i = 0; i < endpoint->slow_lines; i++) {
		const struct endpoint_line *line = &endpoint->lines.items[i];

		fputs(i ? ",{" : "{", out);
		requests_write_json_cause(out, &line->cause);
		json_write_after(
			out, ",\"in\":", line->within ? json_string(line->within) : json_null());
		fprintf(out, ",\"extra\":%" PRId64 ",\"requests\":%" PRId64 "}",
			requests_round(line->extra_ns), line->slow_requests);
	}
	fputs("]}", out);
}

void requests_write(FILE *out, const struct view *view)
{
	AUTO(endpoints) struct endpoints endpoints;

	endpoints_init(&endpoints, view->profile);
	if (!view->json) {
		write_table(out, view, &endpoints, usual_detail(view));
		return;
	}
	fputs("{\"endpoints\":[", out);
	for (size_t i = 0; i < requests_rows_shown(view, endpoints.all.count); i++) {
		fputs(i ? "," : "", out);
		write_json_endpoint(out, &endpoints.all.items[i]);
	}
	fputs("]}\n", out);
}

void requests_write_brief(FILE *out, const struct view *view)
{
	AUTO(endpoints) struct endpoints endpoints;

	endpoints_init(&endpoints, view->profile);
	write_table(out, view, &endpoints, brief_detail);
}
