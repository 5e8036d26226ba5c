#include "src/export/table_output.h"

#include <string.h>
#include <unistd.h>

#include "src/cli/terminal.h"

#define ROWS_ON_A_TERMINAL 30

static bool take_limit(void *context, const char *text, struct err *err)
{
	struct outputs *outputs = context;
	char *end;
	long long number = strtoll(text, &end, 10);

	outputs->is_limit_given = true;
	outputs->row_limit = (size_t)number;
	return (*text && !*end && number >= 0) ||
	       option_reject("--limit", text, "a number of rows", err);
}

void table_output_add_rows(option_table *table, struct outputs *outputs)
{
	const struct option_row rows[] = {
		{ "-o, --output FILE", "repeatable; default: standard output",
		  .texts = &outputs->paths },
		{ "-f, --format F",
		  "summary, html, flamegraph, folded, speedscope, firefox or pprof;\n"
		  "default: from the suffix of the output",
		  OUTPUT_FORMAT_CHOICES, .text = &outputs->format },
		{ "-j, --json", "the summary as JSON", .flag = &outputs->json },
		{ "--limit N", "rows of a summary; default: 30 on a terminal, else all (0)",
		  .take = take_limit, outputs },
	};

	OPTION_TABLE_ADD(table, rows);
}

/* Tables go to standard output.  So do the other formats, unless that is a terminal. */
void table_output_choose_default(struct outputs *outputs)
{
	bool terminal = isatty(STDOUT_FILENO);
	bool has_one_for_summary = outputs->paths.count == 1 &&
				   (outputs->json || !strcmp(outputs->paths.items[0], "-"));

	if (!outputs->format && (!outputs->paths.count || has_one_for_summary))
		outputs->format = "summary";
	if (outputs->paths.count)
		return;

	const struct format *format = outputs_format(outputs, NULL);
	if (!terminal || format == format_named("summary") || format == format_named("folded"))
		*VEC_PUSH(outputs->paths) = "-";
	if (terminal)
		outputs->columns = terminal_size().columns;
	if (terminal && !outputs->is_limit_given && !outputs->json)
		outputs->row_limit = ROWS_ON_A_TERMINAL;
}

bool table_output_is_summary(const struct outputs *outputs)
{
	const char *path = outputs->paths.count ? outputs->paths.items[0] : NULL;

	return !outputs->json && outputs_format(outputs, path) == format_named("summary");
}
