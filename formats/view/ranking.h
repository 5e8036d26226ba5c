/* ranking.h - the rows of a table, with self and total time, over any number of profiles.
 *
 * The profiles should have been sliced for a table, by the same slice. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/view/noise.h"
#include "formats/view/view.h"

/* Two sets of figures stand side by side: a profile and its base, or all time and the latest. */
enum ranking_side {
	RANKING_MAIN,
	RANKING_OTHER,
	RANKING_SIDES
};

/* Without --callers, every row is a RANKING_FUNCTION, or of a heap's garbage. */
enum ranking_role {
	RANKING_FUNCTION,
	RANKING_GARBAGE,
	RANKING_CALLER,
	RANKING_CALLEE,
	RANKING_LINE,
	RANKING_ROLES
};

/* The lines that say where the time went, above the rows. */
enum ranking_heading {
	RANKING_STATES,
	RANKING_WAITS,
	RANKING_PACKAGES,
	RANKING_HEADINGS
};

struct ranking_row {
	const char *name;
	const char *own_file; /* NULL if functions of this name share a row, whatever their file */
	int64_t line;         /* 0 unless the row is a line */
	int64_t role;

	const char *file;
	enum profile_kind kind;
	bool is_rest; /* It has the samples without the label, and so comes last. */
	int64_t self[RANKING_SIDES], total[RANKING_SIDES];
	int64_t compiled;     /* the part of self[RANKING_MAIN] that ran as JIT code */
	int64_t sample_count; /* behind total[RANKING_MAIN] */
	uint64_t last_sample; /* so that recursion counts once */
};

struct ranking {
	enum slice_grouping by;
	const char *label;
	bool about_callers, compares, is_heap;

	/* Set the first to leave out what sleeps outside any request.  The second is its time. */
	bool skips_idle;
	int64_t idle;

	int64_t total[RANKING_SIDES];
	int64_t period_ns; /* of the main side; 0 unless that is a profile of time */
	bool has_jit;
	struct table rows, headings[RANKING_HEADINGS];
	struct strpool texts;
	uint64_t samples;
};

/* With `compares`, a function's row does not depend on where its file was installed. */
void ranking_init(struct ranking *ranking, const struct slice *slice, bool compares);
void ranking_guard(struct ranking *ranking);

void ranking_add(struct ranking *ranking, const struct profile *profile, enum ranking_side side);
void ranking_clear_side(struct ranking *ranking, enum ranking_side side);

/* Whether the profile is one of wall time in which some samples work for requests. */
bool ranking_can_skip_idle(const struct profile *profile);

/* Whether the sample sleeps outside any request. */
bool ranking_is_idle(const struct profile *profile, const struct profile_sample *sample);

/* Whether functions of this name have a row for each file that they are in. */
bool ranking_splits_by_file(const struct profile_function *function, bool compares);

/* What the heading calls a value of the label `wait`.  NULL for NULL. */
const char *ranking_wait_name(const char *label);

/* A malloc'd line such as "VM state: jit 71.0%, gc 29.0%", or NULL if there is nothing to say. */
char *ranking_heading(const struct ranking *ranking, enum ranking_heading heading,
		      enum ranking_side side);

/* The malloc'd name of a row, with its file and line where the name does not tell them. */
char *ranking_label(const struct ranking_row *row);

/* Such as "  [jit 71%]", or "" where that would mean nothing. */
struct amount ranking_jit_share(const struct ranking *ranking, const struct ranking_row *row);

/* Whether the row's time would fill many samples, but is worked out from a handful, as a task's may
 * be. */
bool ranking_rests_on_few(const struct ranking *ranking, int64_t ns, int64_t sample_count);
bool ranking_has_few_samples(const struct ranking *ranking, const struct ranking_row *row);

/* What the names in the table are, in capitals, such as "FUNCTION". */
const char *ranking_title(const struct ranking *ranking, enum ranking_role role);

/* The rest is in ranking_order.c. */

struct ranking_order {
	bool by_total;
	enum ranking_side side;
	const struct noise *noise; /* if set, by the change from the other side, either way */
};

/* A malloc'd array of the rows, by role and then in `order`.  It is valid until they change. */
const struct ranking_row **ranking_sort(const struct table *rows, struct ranking_order order);

/* Whether the row's self or total time has changed by more than chance. */
bool ranking_is_significant(const struct ranking_row *row, const struct noise *noise);
