/* page.c - one HTML file that needs nothing else.  web/page.js builds all that it shows.
 *
 * Besides the flame graph's data it has the members that web/page_data.js describes. */
#include "formats/write/format.h"

#include <string.h>

#include "formats/timeline.h"
#include "formats/view/resident_lines.h"
#include "formats/write/json.h"
#include "formats/write/requests.h"
#include "formats/write/web_assets.h"
#include "formats/write/web_data.h"

enum {
	SLOW_LINES_MAX = 5,
};

/* Whatever a name might hold, the browser then makes no request. */
#define POLICY \
	"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"

static json_t *describe_slow_lines(const struct endpoint *endpoint)
{
	json_t *lines = json_array();

	for (size_t i = 0; i < endpoint->slow_lines && i < SLOW_LINES_MAX; i++) {
		const struct endpoint_line *line = &endpoint->lines.items[i];
		AUTO(free) char *text = cause_text(&line->cause, line->within, 0);

		json_array_append_new(lines,
				      json_pack("{ss sI sI}", "text", text, "extra",
						(json_int_t)requests_round(line->extra_ns),
						"requests", (json_int_t)line->slow_requests));
	}
	return lines;
}

/* The bars that hold a visible part of the requests, each as its two ends and its number. */
static json_t *describe_bars(const struct latency *latency)
{
	const double least_share = 1e-4;
	json_t *bars = json_array();

	for (int32_t bar = 0; bar + 1 < LATENCY_BARS; bar++) {
		json_int_t from = duration_of_step(bar * LATENCY_BAR_STEPS);
		json_int_t to = duration_of_step((bar + 1) * LATENCY_BAR_STEPS);
		double count = latency->bars[bar];

		if (count >= least_share * latency->count && count < 2 * latency->count)
			json_array_append_new(bars, json_pack("[IIf]", from, to, count));
	}
	return bars;
}

static json_t *describe_endpoint(const struct view *view, const struct endpoint *endpoint)
{
	const struct latency *latency = &endpoint->latency;
	json_t *percentiles = json_array();

	for (size_t i = 0; i < LATENCY_PERCENTILES; i++) {
		const struct percentile *percentile = &latency->percentiles[i];

		json_array_append_new(percentiles,
				      json_pack("{ss sI sb}", "text",
						requests_percentile(view, percentile).text, "ns",
						(json_int_t)percentile->ns, "isBound",
						percentile->is_bound));
	}
	return json_pack("{ss ss so so sI sI sI sI so}", "name", endpoint->name, "count",
			 requests_count(latency).text, "percentiles", percentiles, "bars",
			 describe_bars(latency), "floor", (json_int_t)latency->floor_ns, "slow",
			 (json_int_t)requests_round(endpoint->slow), "slowFrom",
			 (json_int_t)duration_of_step(endpoint->slow_from), "examined",
			 (json_int_t)endpoint->examined, "slowLines",
			 describe_slow_lines(endpoint));
}

/* `profile` may be NULL. */
static json_t *describe_endpoints(const struct view *view, const struct profile *profile)
{
	AUTO(endpoints) struct endpoints endpoints = { 0 };
	json_t *all = json_array();

	if (profile)
		endpoints_init(&endpoints, profile);
	for (size_t i = 0; i < endpoints.all.count; i++)
		json_array_append_new(all, describe_endpoint(view, &endpoints.all.items[i]));
	return all;
}

/* What `report --per-request -j` prints, or null. */
static json_t *describe_changes(const struct view *view)
{
	struct view as_json = *view;
	AUTO(free) char *text = NULL;
	size_t size;

	if (!view->base || !profile_info(view->base)->has_requests ||
	    !profile_info(view->profile)->has_requests)
		return json_null();

	FILE *out = xopen_memstream(&text, &size);
	as_json.json = true;
	as_json.row_limit = 0;
	requests_write_changes(out, &as_json);
	fclose(out);
	return json_loadb(text, size, 0, NULL);
}

/* The lines that the summary has about the run, and about a heap's resident memory. */
static json_t *describe_run(const struct view *view)
{
	bool has_resident = view->resident && view->resident->processes;
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	if (has_resident)
		resident_lines_write_verdict(out, view->resident, view->base_resident);
	if (has_resident && view->base)
		resident_lines_write_growth(out, view->resident, view->base_resident);
	for (size_t i = 0; !view->base && profile_comment(view->profile, i); i++)
		fprintf(out, "%s\n", profile_comment(view->profile, i));
	fclose(out);
	return json_string(text);
}

static void write_moments(FILE *out, const struct web_model *model, const moment_list *moments)
{
	const struct profile *profile = model->view->unsliced;
	AUTO(free) uint32_t *places = xcalloc(profile_sample_count(profile) + 1, sizeof *places);
	int64_t previous_ns = profile_info(profile)->start_unix_ns;
	bool is_first = true;

	for (uint32_t i = 0; i < model->main_samples; i++)
		places[model->samples.items[i].number] = i + 1;
	for (size_t i = 0; i < moments->count; i++) {
		const struct profile_moment *moment = &moments->items[i];

		if (!places[moment->sample])
			continue;
		web_data_write_number(out, places[moment->sample] - 1, is_first);
		web_data_write_number(out, moment->unix_ns - previous_ns, false);
		web_data_write_number(out, moment->count, false);
		web_data_write_number(out, moment->amount, false);
		previous_ns = moment->unix_ns;
		is_first = false;
	}
}

/* A comparison has none, since its two runs have no time in common. */
static void write_timeline(FILE *out, const struct web_model *model)
{
	const struct view *view = model->view;
	enum timeline_coverage coverage = timeline_coverage(view->unsliced);
	AUTO(stretch) struct stretch stretch;

	stretch_init(&stretch, view->unsliced, view->slice.from_ns, view->slice.to_ns);
	if (view->base || coverage == TIMELINE_NONE) {
		web_data_add(out, "timeline", json_null());
		return;
	}
	web_data_add(out, "timeline",
		     json_pack("{sI sI sb sb}", "start", (json_int_t)view->slice.from_ns, "length",
			       (json_int_t)stretch.duration_ns, "lasts",
			       profile_is_wall_time(view->unsliced), "isWhole",
			       coverage == TIMELINE_WHOLE));
	fputs(",\n\"moments\":[", out);
	write_moments(out, model, &stretch.moments);
	putc(']', out);
}

static void write_page_data(FILE *out, const struct web_model *model)
{
	const struct view *view = model->view;
	bool is_by_label = view->slice.by == SLICE_BY_LABEL;

	web_data_add(out, "run", describe_run(view));
	web_data_add(out, "label", json_string(is_by_label ? view->slice.label : ""));
	web_data_add(out, "sortByTotal", json_boolean(view->slice.sort_by_total));
	web_data_add(out, "skipsIdle", json_boolean(summary_skips_idle(view)));
	web_data_add(out, "endpoints", describe_endpoints(view, view->profile));
	web_data_add(out, "baseEndpoints", describe_endpoints(view, view->base));
	web_data_add(out, "changes", describe_changes(view));
	write_timeline(out, model);
}

void page_write(FILE *out, const struct view *view)
{
	AUTO(web_model) struct web_model model;

	web_model_init(&model, view, true);
	fputs("<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
	      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
	      "<meta http-equiv='Content-Security-Policy' content=\"" POLICY "\">\n"
	      "<link rel='icon' href='data:,'>\n<title>",
	      out);
	web_write_text(out, view_program(view));
	fprintf(out, " - lspy</title>\n<style>\n%s%s</style>\n<body class='lspy'>\n",
		web_graph_style, web_page_style);
	fputs("<noscript>This page needs JavaScript. <code>lspy report</code> prints the same "
	      "figures as text.</noscript>\n<script id='data' type='application/json'>{",
	      out);
	web_data_write(out, &model);
	write_page_data(out, &model);
	fprintf(out, "}</script>\n<script>'use strict';{\n%s%s}</script>\n</body>\n</html>\n",
		web_graph_script, web_page_script);
}
