#include "formats/write/firefox_tables.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "formats/write/json.h"

/* A table is written as an array for each column. */
struct column {
	const char *name;
	enum {
		NUMBERS,
		COUNTS,
		MILLISECONDS,
		BOOLEANS,
		CONSTANT
	} type;
	size_t offset;
	const char *constant;
};

#define COLUMN(title, kind, row, field)                        \
	{                                                      \
		title, kind, offsetof(struct row, field), NULL \
	}
#define FILLED(title, text)              \
	{                                \
		title, CONSTANT, 0, text \
	}

static const struct column function_columns[] = {
	COLUMN("name", NUMBERS, function_row, name),
	COLUMN("fileName", NUMBERS, function_row, file),
	COLUMN("lineNumber", NUMBERS, function_row, line),
	COLUMN("isJS", BOOLEANS, function_row, is_script),
	FILLED("relevantForJS", "false"),
	FILLED("resource", "-1"),
	FILLED("columnNumber", "null"),
	{ 0 },
};

static const struct column frame_columns[] = {
	COLUMN("func", NUMBERS, frame_row, function),
	COLUMN("line", NUMBERS, frame_row, line),
	COLUMN("category", NUMBERS, frame_row, category),
	FILLED("subcategory", "0"),
	FILLED("address", "-1"),
	FILLED("inlineDepth", "0"),
	FILLED("nativeSymbol", "null"),
	FILLED("innerWindowID", "null"),
	FILLED("implementation", "null"),
	FILLED("column", "null"),
	{ 0 },
};

static const struct column stack_columns[] = {
	COLUMN("frame", NUMBERS, stack_row, frame),
	COLUMN("prefix", NUMBERS, stack_row, prefix),
	COLUMN("category", NUMBERS, stack_row, category),
	FILLED("subcategory", "0"),
	{ 0 },
};

static const struct column sample_columns[] = {
	COLUMN("stack", NUMBERS, sample_row, stack),
	COLUMN("time", MILLISECONDS, sample_row, time_ns),
	COLUMN("weight", COUNTS, sample_row, weight),
	{ 0 },
};

static const struct column marker_columns[] = {
	COLUMN("name", NUMBERS, marker_row, name),
	COLUMN("startTime", MILLISECONDS, marker_row, start_ns),
	COLUMN("endTime", MILLISECONDS, marker_row, end_ns),
	COLUMN("category", NUMBERS, marker_row, category),
	FILLED("phase", "1"), /* an interval */
	FILLED("data", "null"),
	{ 0 },
};

static void write_value(FILE *out, const struct profile *profile, const struct column *column,
			const char *row)
{
	int64_t value;

	memcpy(&value, row + column->offset, sizeof value);
	if (column->type == CONSTANT)
		fputs(column->constant, out);
	else if (column->type == BOOLEANS)
		fputs(value ? "true" : "false", out);
	else if (column->type == COUNTS)
		fputs(view_number(profile, value).text, out);
	else if (column->type == MILLISECONDS)
		fprintf(out, "%.3f", (double)value / NS_PER_MS);
	else if (value == NONE)
		fputs("null", out);
	else
		fprintf(out, "%" PRId64, value);
}

/* `opening` is the table's key, its brace, and any member that is no column. */
static void write_table(FILE *out, const struct profile *profile, const char *opening,
			const struct column *columns, const void *rows, size_t row_size,
			size_t count)
{
	fprintf(out, ",\n%s\"length\":%zu", opening, count);
	for (const struct column *column = columns; column->name; column++) {
		fprintf(out, ",\"%s\":[", column->name);
		for (size_t i = 0; i < count; i++) {
			fputs(i ? "," : "", out);
			write_value(out, profile, column, (const char *)rows + i * row_size);
		}
		putc(']', out);
	}
	putc('}', out);
}

void firefox_write_tables(FILE *out, const struct profile *profile,
			  const struct firefox_thread *thread)
{
	write_table(out, profile, "\"funcTable\":{", function_columns, thread->functions.records,
		    sizeof(struct function_row), thread->functions.count);
	write_table(out, profile, "\"frameTable\":{", frame_columns, thread->frames.records,
		    sizeof(struct frame_row), thread->frames.count);
	write_table(out, profile, "\"stackTable\":{", stack_columns, thread->stacks.records,
		    sizeof(struct stack_row), thread->stacks.count);
	write_table(out, profile, "\"samples\":{\"weightType\":\"samples\",", sample_columns,
		    thread->samples.items, sizeof(struct sample_row), thread->samples.count);
	write_table(out, profile, "\"markers\":{", marker_columns, thread->markers.items,
		    sizeof(struct marker_row), thread->markers.count);
	fputs(",\n\"resourceTable\":{\"length\":0,\"lib\":[],\"name\":[],\"host\":[],\"type\":[]},"
	      "\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],"
	      "\"functionSize\":[]},\n\"stringArray\":[",
	      out);
	for (size_t i = 0; i < strpool_count(&thread->strings); i++) {
		json_write_after(out, i ? "," : "", json_string(strpool_at(&thread->strings, i)));
	}
	putc(']', out);
}

void firefox_thread_guard(struct firefox_thread *thread)
{
	strpool_deinit(&thread->strings);
	table_deinit(&thread->functions);
	table_deinit(&thread->frames);
	table_deinit(&thread->stacks);
	free(thread->samples.items);
	free(thread->markers.items);
}
