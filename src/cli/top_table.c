#include "src/cli/top_table.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/err.h"
#include "base/text.h"

#define PLAIN ""
#define BOLD "1"
#define DIM "2"
#define REVERSE "7"

#define ALL_TIME RANKING_MAIN
#define LATEST RANKING_OTHER

static const struct {
	const char *title;
	enum ranking_order order;
} columns[] = {
	{ "%SELF", RANKING_BY_OTHER_SELF },
	{ "%TOTAL", RANKING_BY_OTHER_TOTAL },
	{ "SELF", RANKING_BY_SELF },
	{ "TOTAL", RANKING_BY_TOTAL },
};

/* As in the flame graph. */
static const char *const kind_colours[] = {
	[PROFILE_NATIVE] = "33",
	[PROFILE_LUA] = "94",
	[PROFILE_RUBY] = "91",
	[PROFILE_MARKER] = "95",
};

static const char *const help_lines[] = {
	"  1   sort by %SELF: the share of the latest period spent in the function itself",
	"  2   sort by %TOTAL: the same, with all that it calls",
	"  3   sort by SELF: the time spent in the function itself, since the start",
	"  4   sort by TOTAL: the same, with all that it calls",
	"  l   a row for each line, or for each function",
	"  n   hide native frames, so that their time goes to the script that called them",
	"  r   reset the figures",
	"  ?   this help; x leaves it",
	"  q   quit",
};

/* Text that is cut to fit. */
struct page {
	FILE *out;
	bool screen, colour;
	struct terminal_size size;
	int row, column;
};

void top_table_init(struct top_table *table, char *title)
{
	*table = (struct top_table){ .title = title, .order = RANKING_BY_SELF };
	for (size_t i = 0; i < TOP_MODES; i++)
		ranking_init(&table->rankings[i], i & TOP_BY_LINE);
}

void top_table_deinit(struct top_table *table)
{
	for (size_t i = 0; i < TOP_MODES; i++)
		ranking_guard(&table->rankings[i]);
	profile_destroy(table->latest);
	free(table->title);
	free(table->status);
}

void top_table_add(struct top_table *table, struct profile *profile)
{
	for (size_t i = 0; i < TOP_MODES; i++) {
		profile_hide_native(profile, i & TOP_NO_NATIVE);
		ranking_add(&table->rankings[i], profile, ALL_TIME);
		ranking_clear_side(&table->rankings[i], LATEST);
		ranking_add(&table->rankings[i], profile, LATEST);
	}
	table->samples += profile_info(profile)->count;
	table->elapsed_ns += profile_info(profile)->duration_ns;
	profile_destroy(table->latest);
	table->latest = profile;
}

static void reset(struct top_table *table)
{
	for (size_t i = 0; i < TOP_MODES; i++) {
		ranking_guard(&table->rankings[i]);
		ranking_init(&table->rankings[i], i & TOP_BY_LINE);
	}
	table->samples = table->elapsed_ns = 0;
}

bool top_table_press(struct top_table *table, int key)
{
	table->help_shown = (key == '?' || key == 'h') && !table->help_shown;
	if (key >= '1' && key < '1' + (int)ARRAY_SIZE(columns))
		table->order = columns[key - '1'].order;
	if (key == 'l' || key == 'L')
		table->mode ^= TOP_BY_LINE;
	if (key == 'n' || key == 'N')
		table->mode ^= TOP_NO_NATIVE;
	if (key == 'r' || key == 'R')
		reset(table);
	return key != 'q' && key != 'Q';
}

static PRINTF_LIKE(3) void put(struct page *page, const char *style, const char *format, ...)
{
	char raw[1024];
	size_t length = 0;
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof raw, format, args);
	va_end(args);
	if (page->row >= page->size.rows)
		return;

	AUTO(free) char *text = text_escape(raw, strlen(raw));
	for (; text[length] && page->column < page->size.columns; page->column++)
		while ((text[++length] & 0xc0) == 0x80)
			;
	if (page->screen && *style)
		fprintf(page->out, "\033[%sm%.*s\033[m", style, (int)length, text);
	else
		fwrite(text, 1, length, page->out);
}

static void end_line(struct page *page)
{
	/* With the cursor on the last column, erasing would take the last character too. */
	if (page->screen && page->row < page->size.rows && page->column < page->size.columns)
		fputs("\033[K", page->out);
	if (++page->row < page->size.rows)
		putc('\n', page->out);
	page->column = 0;
}

static void put_header(struct page *page, const struct top_table *table)
{
	const struct profile_info *info = table->latest ? profile_info(table->latest) : NULL;
	AUTO(free) char *states = ranking_states(&table->rankings[0], LATEST);

	put(page, BOLD, "%s", table->title);
	end_line(page);
	put(page, PLAIN, "%" PRId64 " samples in %.0f s", table->samples,
	    (double)table->elapsed_ns / NS_PER_SECOND);
	if (info && !strcmp(info->type, "cpu"))
		put(page, PLAIN, "   CPU: %.0f%%", view_percent(info->total, info->duration_ns));
	else if (info)
		put(page, PLAIN, "   wall time of all threads");
	end_line(page);
	if (states)
		put(page, PLAIN, "VM state: %s", states);
	else if (info && !info->count)
		put(page, PLAIN, "No thread is running; --idle shows where they wait.");
	end_line(page);
	if (page->screen) {
		put(page, DIM, "%s", table->status ? table->status : "");
		end_line(page);
	}
}

static void put_titles(struct page *page, const struct top_table *table)
{
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		put(page, columns[i].order == table->order ? BOLD ";4" : REVERSE, "%8s ",
		    columns[i].title);
	put(page, REVERSE, " KIND    %s",
	    table->mode & TOP_BY_LINE ? "FUNCTION AND LINE" : "FUNCTION");
	if (page->screen)
		put(page, REVERSE, "%*s", page->size.columns, "");
	end_line(page);
}

static void put_rows(struct page *page, const struct top_table *table, int last_row)
{
	const struct ranking *ranking = &table->rankings[table->mode];
	AUTO(free) const struct ranking_row **rows = ranking_sort(ranking, table->order);

	for (size_t i = 0; i < ranking->rows.count && page->row < last_row; i++) {
		const struct ranking_row *row = rows[i];
		AUTO(free) char *label = ranking_label(row);
		const char *colour = page->colour ? kind_colours[row->kind] : PLAIN;

		put(page, PLAIN, "%7.1f%% %7.1f%% %8s %8s  ",
		    view_percent(row->self[LATEST], ranking->total[LATEST]),
		    view_percent(row->total[LATEST], ranking->total[LATEST]),
		    view_amount(table->latest, row->self[ALL_TIME]).text,
		    view_amount(table->latest, row->total[ALL_TIME]).text);
		put(page, colour, "%-6s  ", view_kind_name(row->kind));
		put(page, PLAIN, "%s", row->name);
		put(page, DIM, "%s", label + strlen(row->name));
		end_line(page);
	}
}

void top_table_draw(const struct top_table *table, FILE *out, struct terminal_size size,
		    bool colour)
{
	struct page page = { .out = out, .screen = true, .colour = colour, .size = size };

	fputs("\033[H", out);
	put_header(&page, table);
	if (table->help_shown) {
		for (size_t i = 0; i < ARRAY_SIZE(help_lines); i++) {
			put(&page, PLAIN, "%s", help_lines[i]);
			end_line(&page);
		}
	} else {
		put_titles(&page, table);
		put_rows(&page, table, size.rows - 1);
	}
	while (page.row < size.rows - 1)
		end_line(&page);
	put(&page, DIM, "1-4 sort   l by %s   n %s native   r reset   ? help   q quit",
	    table->mode & TOP_BY_LINE ? "function" : "line",
	    table->mode & TOP_NO_NATIVE ? "show" : "hide");
	end_line(&page);
}

void top_table_print(const struct top_table *table, FILE *out, int rows)
{
	struct page page = { .out = out, .size = { INT_MAX, INT_MAX } };

	put_header(&page, table);
	put_titles(&page, table);
	put_rows(&page, table, page.row + rows);
	end_line(&page);
}
