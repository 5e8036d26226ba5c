#include "src/export/table_output.h"

#include <string.h>
#include <unistd.h>

#include "src/cli/terminal.h"

#define ROWS_ON_A_TERMINAL 30

static bool parse_limit(const char *text, size_t *limit, struct err *err)
{
	char *end;
	long long number = strtoll(text, &end, 10);

	*limit = (size_t)number;
	return (*text && !*end && number >= 0) ||
	       err_set_kind(err, ERR_USAGE, "--limit needs a number of rows, not '%s'", text);
}

bool table_output_has(int key)
{
	return key == 'o' || key == 'f' || key == 'j' || key == OPTION_LIMIT;
}

bool table_output_take(struct table_output *output, int key, struct err *err)
{
	struct outputs *outputs = &output->outputs;

	if (key == OPTION_LIMIT) {
		output->is_limit_given = true;
		return parse_limit(optarg, &outputs->row_limit, err);
	}
	if (key == 'o')
		*VEC_PUSH(outputs->paths) = optarg;
	else if (key == 'f')
		outputs->format = optarg;
	else
		outputs->json = true;
	return true;
}

/* Tables go to standard output.  So do the other formats, unless that is a terminal. */
void table_output_choose_default(struct table_output *output)
{
	struct outputs *outputs = &output->outputs;
	bool terminal = isatty(STDOUT_FILENO);

	if (outputs->json && !outputs->format && outputs->paths.count == 1)
		outputs->format = "summary";
	if (!outputs->format && (!outputs->paths.count || (outputs->paths.count == 1 &&
							   !strcmp(outputs->paths.items[0], "-"))))
		outputs->format = "summary";
	if (outputs->paths.count)
		return;

	const struct format *format = outputs_format(outputs, NULL);
	if (!terminal || format == format_named("summary") || format == format_named("folded"))
		*VEC_PUSH(outputs->paths) = "-";
	if (terminal)
		outputs->columns = terminal_size().columns;
	if (terminal && !output->is_limit_given && !outputs->json)
		outputs->row_limit = ROWS_ON_A_TERMINAL;
}

bool table_output_is_summary(const struct table_output *output)
{
	const struct outputs *outputs = &output->outputs;
	const char *path = outputs->paths.count ? outputs->paths.items[0] : NULL;

	return !outputs->json && outputs_format(outputs, path) == format_named("summary");
}
