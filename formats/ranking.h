/* ranking.h - self and total time of each function or line, over any number of profiles. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/view.h"

/* Two sets of figures stand side by side: a profile and its base, or all time and the latest. */
enum ranking_side {
	RANKING_MAIN,
	RANKING_OTHER,
	RANKING_SIDES
};

enum ranking_order {
	RANKING_BY_SELF,
	RANKING_BY_TOTAL,
	RANKING_BY_OTHER_SELF,
	RANKING_BY_OTHER_TOTAL,
	RANKING_BY_CHANGE, /* of the share of self time, either way */
};

struct ranking_row {
	const char *name, *file;
	int64_t line; /* 0 unless the ranking is by line */

	enum profile_kind kind;
	int64_t self[RANKING_SIDES], total[RANKING_SIDES];
	uint64_t last_sample; /* so that recursion counts once */
};

struct ranking {
	bool by_line;
	int64_t total[RANKING_SIDES];

	struct table rows, states;
	struct strpool texts;
	uint64_t samples;
};

void ranking_init(struct ranking *ranking, bool by_line);
void ranking_guard(struct ranking *ranking);

void ranking_add(struct ranking *ranking, const struct profile *profile, enum ranking_side side);
void ranking_clear_side(struct ranking *ranking, enum ranking_side side);

/* A malloc'd array of the rows.count rows, valid until the ranking changes. */
const struct ranking_row **ranking_sort(const struct ranking *ranking, enum ranking_order order);

/* By how many points the share of `values`, a row's self or total, exceeds the other side's. */
double ranking_change(const struct ranking *ranking, const int64_t values[RANKING_SIDES]);

/* A malloc'd line such as "jit 71.0%, gc 29.0%", or NULL if no sample has a vm_state. */
char *ranking_states(const struct ranking *ranking, enum ranking_side side);

/* The malloc'd name of a row, with its file and line where the name does not tell them. */
char *ranking_label(const struct ranking_row *row);
