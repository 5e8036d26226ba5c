#include "src/cli/top_table.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/err.h"
#include "base/text.h"
#include "formats/slice/explain.h"
#include "formats/write/format.h"

#define PLAIN ""
#define BOLD "1"
#define DIM "2"
#define REVERSE "7"

#define ALL_TIME RANKING_MAIN
#define LATEST RANKING_OTHER

enum {
	COLUMN_SELF = 2,
	COLUMN_TOTAL = 3,
	HEADINGS_SCREEN_ROWS_MIN = 12,
};

static const struct {
	const char *title;
	struct ranking_order order;
} columns[] = {
	{ "%SELF", { .side = LATEST } },
	{ "%TOTAL", { .side = LATEST, .by_total = true } },
	[COLUMN_SELF] = { "SELF", { .side = ALL_TIME } },
	[COLUMN_TOTAL] = { "TOTAL", { .side = ALL_TIME, .by_total = true } },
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

void top_table_init(struct top_table *table, char *title, const struct slice *slice)
{
	*table = (struct top_table){ .title = title };
	table->column = slice->sort_by_total ? COLUMN_TOTAL : COLUMN_SELF;
	for (size_t mode = 0; mode < TOP_MODES; mode++) {
		struct slice *own = &table->slices[mode];

		*own = *slice;
		if (mode & TOP_OTHER_ROWS)
			own->by = slice->by == SLICE_BY_LINE ? SLICE_BY_FUNCTION : SLICE_BY_LINE;
		if (mode & TOP_NO_NATIVE)
			own->no_native = true;
		ranking_init(&table->rankings[mode], own, false);
	}
}

void top_table_deinit(struct top_table *table)
{
	for (size_t i = 0; i < TOP_MODES; i++)
		ranking_guard(&table->rankings[i]);
	profile_destroy(table->latest);
	free(table->title);
	free(table->status);
	free(table->counters);
}

void top_table_add(struct top_table *table, struct profile *profile)
{
	AUTO(profile_destroy) struct profile *sliced = NULL;

	for (size_t mode = 0; mode < TOP_MODES; mode++) {
		enum slice_grouping asked = table->slices[0].by;
		bool merges_frames = asked == SLICE_BY_FILE || asked == SLICE_BY_PACKAGE;

		/* Sampling waits meanwhile, and one slice serves for functions and for lines. */
		if (!(mode & TOP_OTHER_ROWS) || merges_frames) {
			profile_destroy(sliced);
			sliced = slice_apply(&table->slices[mode], SLICE_FOR_TABLE, profile, NULL,
					     &table->outcome);
		}
		ranking_add(&table->rankings[mode], sliced, ALL_TIME);
		ranking_clear_side(&table->rankings[mode], LATEST);
		ranking_add(&table->rankings[mode], sliced, LATEST);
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
		ranking_init(&table->rankings[i], &table->slices[i], false);
	}
	table->samples = table->elapsed_ns = 0;
}

bool top_table_press(struct top_table *table, int key)
{
	table->help_shown = (key == '?' || key == 'h') && !table->help_shown;
	if (key >= '1' && key < '1' + (int)ARRAY_SIZE(columns))
		table->column = (size_t)(key - '1');
	if (key == 'l' || key == 'L')
		table->mode ^= TOP_OTHER_ROWS;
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

/* Each has a line, if it has anything to say.  Parts that do not fit are left out whole. */
static void put_headings(struct page *page, const struct top_table *table)
{
	for (enum ranking_heading heading = 0; heading < RANKING_HEADINGS; heading++) {
		AUTO(free) char *line = ranking_heading(&table->rankings[0], heading, LATEST);

		if (!line)
			continue;
		while (strlen(line) > (size_t)page->size.columns && strchr(line, ','))
			*strrchr(line, ',') = '\0';
		put(page, PLAIN, "%s", line);
		end_line(page);
	}
}

static void put_counters(struct page *page, const struct top_table *table)
{
	for (const char *line = table->counters; line && *line;) {
		int length = (int)strcspn(line, "\n");

		put(page, PLAIN, "%.*s", length, line);
		end_line(page);
		line += line[length] ? length + 1 : length;
	}
}

static void put_header(struct page *page, const struct top_table *table)
{
	const struct profile_info *info = table->latest ? profile_info(table->latest) : NULL;
	struct err unmatched;

	put(page, BOLD, "%s", table->title);
	end_line(page);
	put(page, PLAIN, "%" PRId64 " samples in %.0f s", table->samples,
	    (double)table->elapsed_ns / NS_PER_SECOND);
	if (info && !strcmp(info->type, "cpu"))
		put(page, PLAIN, "   CPU: %.0f%%", view_percent(info->total, info->duration_ns));
	else if (info)
		put(page, PLAIN, "   wall time of all threads");
	end_line(page);
	if (info && !info->count) {
		put(page, PLAIN, "No thread is running; --idle shows where they wait.");
		end_line(page);
	} else if (info && !explain_outcome(&table->slices[0], &table->outcome, NULL, &unmatched)) {
		put(page, PLAIN, "So far, %s.", unmatched.cause);
		end_line(page);
	} else if (page->size.rows >= HEADINGS_SCREEN_ROWS_MIN) {
		put_headings(page, table);
		put_counters(page, table);
	}
	if (page->screen) {
		put(page, DIM, "%s", table->status ? table->status : "");
		end_line(page);
	}
}

static void put_titles(struct page *page, const struct top_table *table, enum ranking_role role)
{
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		put(page, i == table->column ? BOLD ";4" : REVERSE, "%8s ", columns[i].title);
	put(page, REVERSE, " KIND    %s", ranking_title(&table->rankings[table->mode], role));
	if (page->screen)
		put(page, REVERSE, "%*s", page->size.columns, "");
	end_line(page);
}

static void put_row(struct page *page, const struct top_table *table, const struct ranking_row *row)
{
	const struct ranking *ranking = &table->rankings[table->mode];
	AUTO(free) char *label = ranking_label(row);
	struct amount jit = ranking_jit_share(ranking, row);

	put(page, PLAIN, "%7.1f%% %7.1f%% %8s %8s  ",
	    view_percent(row->self[LATEST], ranking->total[LATEST]),
	    view_percent(row->total[LATEST], ranking->total[LATEST]),
	    view_amount(table->latest, row->self[ALL_TIME]).text,
	    view_amount(table->latest, row->total[ALL_TIME]).text);
	put(page, page->colour ? kind_colours[row->kind] : PLAIN, "%-6s  ",
	    view_kind_name(row->kind));

	int room = MAX(page->size.columns - page->column, 0);
	if (room < VIEW_USEFUL_ROOM + (int)strlen(jit.text))
		jit.text[0] = '\0';

	AUTO(free) char *fitted = view_fit(label, (size_t)room - strlen(jit.text));
	const char *place = strstr(fitted, "  ");
	put(page, PLAIN, "%.*s", (int)(place ? (size_t)(place - fitted) : strlen(fitted)), fitted);
	put(page, DIM, "%s%s", place ? place : "", jit.text);
	end_line(page);
}

/* With --callers, the rows of each role have their own titles and a part of the lines. */
static void put_rows(struct page *page, const struct top_table *table, int last_row)
{
	const struct ranking *ranking = &table->rankings[table->mode];
	AUTO(free)
	const struct ranking_row **rows =
		ranking_sort(&ranking->rows, columns[table->column].order);
	int roles = ranking->about_callers ? RANKING_ROLES : 1;
	size_t next = 0;

	for (int role = 0; role < roles; role++) {
		int end = page->row + (last_row - page->row) / (roles - role);

		put_titles(page, table, role);
		for (; next < ranking->rows.count && rows[next]->role == role; next++)
			if (page->row < end)
				put_row(page, table, rows[next]);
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
		put_rows(&page, table, size.rows - 1);
	}
	while (page.row < size.rows - 1)
		end_line(&page);
	put(&page, DIM, "1-4 sort   l by %s   n %s native   r reset   ? help   q quit",
	    table->slices[table->mode].by == SLICE_BY_LINE ? "function" : "line",
	    table->mode & TOP_NO_NATIVE ? "show" : "hide");
	end_line(&page);
}

void top_table_print(const struct top_table *table, FILE *out, int rows)
{
	struct page page = { .out = out, .size = { INT_MAX, INT_MAX } };

	put_header(&page, table);
	put_rows(&page, table, page.row + 1 + rows);
	end_line(&page);
}

void top_table_print_json(const struct top_table *table, FILE *out)
{
	summary_write_json(out, &table->rankings[0], &(struct view){ .profile = table->latest },
			   columns[table->column].order);
}
