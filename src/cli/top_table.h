/* top_table.h - what `lspy top` shows, and what its keys do. */
#pragma once

#include "formats/view/ranking.h"
#include "src/cli/terminal.h"

/* Every mode is kept up to date, so that switching loses no history. */
enum {
	TOP_OTHER_ROWS = 1, /* lines or, if the command line asks for those, functions */
	TOP_NO_NATIVE = 2,
	TOP_MODES = 4
};

struct top_table {
	char *counters;       /* its own: lines about memory, or NULL */
	char *title, *status; /* its own; the second is the latest notice, or NULL */

	struct slice slices[TOP_MODES]; /* They share their lists with the command's. */
	struct slice_outcome outcome;
	struct ranking rankings[TOP_MODES];
	struct profile *latest; /* the last period's */
	int64_t samples, elapsed_ns;

	size_t column; /* that the rows are sorted by */
	unsigned mode;
	bool help_shown;
};

void top_table_init(struct top_table *table, char *title, const struct slice *slice);
void top_table_deinit(struct top_table *table);

/* Takes the profile of one period. */
void top_table_add(struct top_table *table, struct profile *profile);

/* Returns false for a key that quits. */
bool top_table_press(struct top_table *table, int key);

/* Redraws a whole screen. */
void top_table_draw(const struct top_table *table, FILE *out, struct terminal_size size,
		    bool colour);

/* Plain text, for a pipe. */
void top_table_print(const struct top_table *table, FILE *out, int rows);

/* One line with all rows, and their times since the start. */
void top_table_print_json(const struct top_table *table, FILE *out);
