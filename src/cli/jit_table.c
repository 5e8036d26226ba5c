#include "src/cli/jit_table.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "formats/view/view.h"

/* LuaJIT drops all its code when it reaches a limit, so this much is worth a word. */
#define NEARLY_FULL 0.9

enum {
	SHARE_DIGITS = 4,
	SOURCES_SHOWN = 3,
};

static bool is_at_limit(const struct lj_findings *findings)
{
	return findings->flushes ||
	       (double)findings->traces > NEARLY_FULL * (double)findings->traces_max ||
	       (double)findings->code_bytes > NEARLY_FULL * (double)findings->code_bytes_max;
}

static void write_sources(FILE *out, const struct table *sources)
{
	for (uint32_t id = 1; id <= sources->count && id <= SOURCES_SHOWN; id++) {
		const struct lj_trace_source *source = table_at(sources, id);
		AUTO(free) char *file = text_escape(source->file, strlen(source->file));

		if (source->line)
			fprintf(out,
				"  Storm of side traces: %" PRIu64 " from the trace at %s:%" PRId64
				"\n",
				source->side_traces, file, source->line);
		else
			fprintf(out, "    %" PRIu64 " from %s, with %s of machine code\n",
				source->traces, file, view_bytes((int64_t)source->code_bytes).text);
	}
}

static void write_totals(FILE *out, const struct lj_findings *findings)
{
	if (!findings->has_compiler) {
		fputs("  This LuaJIT has no compiler that lspy can read.\n", out);
		return;
	}
	fprintf(out,
		"  Traces: %" PRIu64 " of %" PRIu64
		"; machine code: %s of %s; flushes seen: %" PRId64 "\n",
		findings->traces, findings->traces_max,
		view_bytes((int64_t)findings->code_bytes).text,
		view_bytes((int64_t)findings->code_bytes_max).text, findings->flushes);
	write_sources(out, &findings->storms);
	if (!is_at_limit(findings))
		return;
	fputs("  At either limit LuaJIT drops all its code; jit.opt.start() raises maxtrace and "
	      "maxmcode.\n",
	      out);
	if (findings->tallied_traces)
		fprintf(out, "  The fullest cache seen had %" PRIu64 " traces:\n",
			findings->tallied_traces);
	write_sources(out, &findings->files);
}

/* A function's name ends in the place of its definition, which would only repeat this one. */
static void write_place(FILE *out, const struct function *function, int64_t line)
{
	const char *definition = strstr(function->name, " (");
	size_t length = definition ? (size_t)(definition - function->name) : strlen(function->name);

	fprintf(out, "%s:%" PRId64 " in %.*s\n", function->file ? function->file : "?", line,
		(int)length, function->name);
}

static void write_site(FILE *out, const struct lj_site *site, int64_t samples)
{
	int indent = fprintf(out, "%6.1f%% %6.1f%%  ", view_percent(site->samples, samples),
			     view_percent(site->interpreted, samples));

	write_place(out, site->function, site->line);
	fprintf(out, "%*s%s\n", indent, "", site->reason);
	if (site->aborts_in) {
		fprintf(out, "%*sat ", indent, "");
		write_place(out, site->aborts_in, site->abort_line);
	}
}

void jit_table_write(FILE *out, const char *program, const struct lj_findings *findings)
{
	const char *separator = "  VM state: ";

	fprintf(out, "%s: %" PRId64 " samples\n", program, findings->samples);
	for (enum vm_state state = 0; state < VM_STATE_COUNT; state++) {
		if (!findings->in_state[state])
			continue;
		fprintf(out, "%s%s %.1f%%", separator, vm_state_text(state),
			view_percent(findings->in_state[state], findings->samples));
		separator = ", ";
	}
	if (*separator == ',')
		putc('\n', out);
	write_totals(out, findings);
	fputs(findings->sites.count ? "\n  SHARE  INTERP  PLACE AND REASON\n"
				    : "\nNo hot code runs outside traces.\n",
	      out);
	for (uint32_t id = 1; id <= findings->sites.count; id++)
		write_site(out, table_at(&findings->sites, id), findings->samples);
}

static json_t *make_place(const struct function *function, int64_t line)
{
	return json_pack("{ss? ss? so?}", "function", function->name, "file", function->file,
			 "line", line ? json_integer(line) : NULL);
}

static json_t *make_sources(const struct table *sources)
{
	json_t *list = json_array();

	for (uint32_t id = 1; id <= sources->count; id++) {
		const struct lj_trace_source *source = table_at(sources, id);
		AUTO(free) char *file = text_escape(source->file, strlen(source->file));

		json_array_append_new(
			list, source->line
				      ? json_pack("{ss sI sI}", "file", file, "line",
						  (json_int_t)source->line, "side_traces",
						  (json_int_t)source->side_traces)
				      : json_pack("{ss sI sI}", "file", file, "traces",
						  (json_int_t)source->traces, "machine_code_bytes",
						  (json_int_t)source->code_bytes));
	}
	return list;
}

void jit_table_write_json(FILE *out, const struct lj_findings *findings)
{
	json_t *sites = json_array();

	for (uint32_t id = 1; id <= findings->sites.count; id++) {
		const struct lj_site *site = table_at(&findings->sites, id);
		json_t *object = make_place(site->function, site->line);
		double samples = (double)findings->samples;

		json_object_update_new(
			object,
			json_pack("{ss sf sf so?}", "reason", site->reason, "share",
				  (double)site->samples / samples, "interpreted_share",
				  (double)site->interpreted / samples, "aborts_at",
				  site->aborts_in ? make_place(site->aborts_in, site->abort_line)
						  : NULL));
		json_array_append_new(sites, object);
	}

	json_t *all = json_pack(
		"{so sI sI sI sI sI sI}", "sites", sites, "samples", (json_int_t)findings->samples,
		"traces", (json_int_t)findings->traces, "max_traces",
		(json_int_t)findings->traces_max, "machine_code_bytes",
		(json_int_t)findings->code_bytes, "max_machine_code_bytes",
		(json_int_t)findings->code_bytes_max, "flushes", (json_int_t)findings->flushes);
	json_object_set_new(all, "side_trace_storms", make_sources(&findings->storms));
	json_object_set_new(all, "traces_by_file", make_sources(&findings->files));
	json_dumpf(all, out, JSON_INDENT(2) | JSON_REAL_PRECISION(SHARE_DIGITS));
	putc('\n', out);
	json_decref(all);
}
