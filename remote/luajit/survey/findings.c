#include "remote/luajit/survey/findings.h"

#include <string.h>
#include <sys/param.h>

enum {
	/* Half of LuaJIT's default limit.  Ordinary branches give a loop a handful. */
	STORM_SIDE_TRACES = 50,
};

void lj_findings_init(struct lj_findings *findings)
{
	*findings = (struct lj_findings){
		.sites = TABLE_OF(struct lj_site, aborts_in),
		.storms = TABLE_OF(struct lj_trace_source, traces),
		.files = TABLE_OF(struct lj_trace_source, traces),
	};
}

void lj_findings_deinit(struct lj_findings *findings)
{
	table_deinit(&findings->sites);
	table_deinit(&findings->storms);
	table_deinit(&findings->files);
	strpool_deinit(&findings->texts);
}

void lj_findings_add_site(struct lj_findings *findings, struct lj_site site)
{
	struct lj_site first = site;

	first.reason = strpool_intern(&findings->texts, site.reason);
	first.samples = first.interpreted = 0;

	struct lj_site *sum = table_get_or_add(&findings->sites, &first);
	sum->samples += site.samples;
	sum->interpreted += site.interpreted;
}

void lj_findings_add_tally(struct lj_findings *findings, const struct lj_trace_tally *tally,
			   uint32_t side_traces_max)
{
	findings->tallied_traces += tally->traces;
	for (uint32_t id = 1; id <= tally->sources.count; id++) {
		const struct lj_trace_source *source = table_at(&tally->sources, id);
		struct table *table = source->line ? &findings->storms : &findings->files;

		if (source->line &&
		    source->side_traces < MIN(MAX(side_traces_max, 1), (uint32_t)STORM_SIDE_TRACES))
			continue;

		struct lj_trace_source key = { strpool_intern(&findings->texts, source->file),
					       .line = source->line };
		struct lj_trace_source *sum = table_get_or_add(table, &key);
		sum->traces += source->traces;
		sum->code_bytes += source->code_bytes;
		sum->side_traces = MAX(sum->side_traces, source->side_traces);
	}
}

static int by_interpreted(const void *left, const void *right)
{
	const struct lj_site *a = left, *b = right;

	if (a->interpreted != b->interpreted)
		return a->interpreted < b->interpreted ? 1 : -1;
	return (a->samples < b->samples) - (a->samples > b->samples);
}

static int by_traces(const void *left, const void *right)
{
	const struct lj_trace_source *a = left, *b = right;

	if (a->traces != b->traces)
		return a->traces < b->traces ? 1 : -1;
	return strcmp(a->file, b->file);
}

void lj_findings_finish(struct lj_findings *findings, int64_t least)
{
	uint32_t kept = 0;

	for (uint32_t id = 1; id <= findings->sites.count; id++) {
		const struct lj_site *site = table_at(&findings->sites, id);

		if (site->samples >= least)
			*(struct lj_site *)table_at(&findings->sites, ++kept) = *site;
	}
	findings->sites.count = kept;
	table_sort(&findings->sites, by_interpreted);
	table_sort(&findings->storms, by_traces);
	table_sort(&findings->files, by_traces);
}
