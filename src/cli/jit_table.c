#include "src/cli/jit_table.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "formats/view/view.h"

/* LuaJIT drops all its code when it reaches a limit, so this much is worth a word. */
#define NEARLY_FULL 0.9

enum {
	SHARE_DIGITS = 4,
};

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
	if (findings->flushes ||
	    (double)findings->traces > NEARLY_FULL * (double)findings->traces_max ||
	    (double)findings->code_bytes > NEARLY_FULL * (double)findings->code_bytes_max)
		fputs("  At either limit LuaJIT drops all its code; jit.opt.start() raises "
		      "maxtrace and maxmcode.\n",
		      out);
}

/* A function's name ends in the place of its definition, which would only repeat the site's. */
static void write_site(FILE *out, const struct lj_site *site, int64_t samples)
{
	const struct function *function = site->function;
	const char *definition = strstr(function->name, " (");
	size_t length = definition ? (size_t)(definition - function->name) : strlen(function->name);

	fprintf(out, "%6.1f%%  %s:%" PRId32 " in %.*s\n", view_percent(site->samples, samples),
		function->file ? function->file : "?", site->line, (int)length, function->name);
	fprintf(out, "         %s\n", site->reason);
}

void jit_table_write(FILE *out, const char *program, const struct lj_survey *survey,
		     const struct lj_findings *findings)
{
	const char *separator = "  VM state: ";

	fprintf(out, "%s: %" PRId64 " samples\n", program, survey->samples);
	for (enum vm_state state = 0; state < VM_STATE_COUNT; state++) {
		if (!survey->in_state[state])
			continue;
		fprintf(out, "%s%s %.1f%%", separator, vm_state_text(state),
			view_percent(survey->in_state[state], survey->samples));
		separator = ", ";
	}
	if (*separator == ',')
		putc('\n', out);
	write_totals(out, findings);
	fputs(findings->sites.count ? "\n  SHARE  PLACE AND REASON\n"
				    : "\nNo hot code runs outside traces.\n",
	      out);
	for (size_t i = 0; i < findings->sites.count; i++)
		write_site(out, &findings->sites.items[i], survey->samples);
}

void jit_table_write_json(FILE *out, const struct lj_survey *survey,
			  const struct lj_findings *findings)
{
	json_t *sites = json_array();

	for (size_t i = 0; i < findings->sites.count; i++) {
		const struct lj_site *site = &findings->sites.items[i];

		json_array_append_new(
			sites, json_pack("{ss? ss? so? ss? sf}", "function", site->function->name,
					 "file", site->function->file, "line",
					 site->line ? json_integer(site->line) : NULL, "reason",
					 site->reason, "share",
					 (double)site->samples / (double)survey->samples));
	}

	json_t *all = json_pack("{so sI sI sI sI sI sI}", "sites", sites, "samples",
				(json_int_t)survey->samples, "traces", (json_int_t)findings->traces,
				"max_traces", (json_int_t)findings->traces_max,
				"machine_code_bytes", (json_int_t)findings->code_bytes,
				"max_machine_code_bytes", (json_int_t)findings->code_bytes_max,
				"flushes", (json_int_t)findings->flushes);
	json_dumpf(all, out, JSON_INDENT(2) | JSON_REAL_PRECISION(SHARE_DIGITS));
	putc('\n', out);
	json_decref(all);
}
