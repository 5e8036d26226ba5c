/* query_runs.h - the label `query_runs`: whether a request runs a statement once, or over and over.
 *
 * Samples cannot count runs, but two samples of one request can show that they are of different
 * runs.  A request's charges are sent only at its end, when all its samples are known. */
#pragma once

#include "base/cache.h"
#include "formats/profile.h"
#include "remote/sample/stack.h"
#include "src/policy/ledger.h"

struct query_runs {
	struct cache in_request; /* by a request's ticket and a statement */
	struct cache repeaters;  /* the endpoints that have repeated a statement, with that */
};

void query_runs_init(struct query_runs *runs);
void query_runs_deinit(struct query_runs *runs);

/* For each new stack. */
void query_runs_note(struct query_runs *runs, const struct stack *stack);

/* The label's value for a charge, or NULL if it has no query or the samples do not tell. */
const char *query_runs_judge(struct query_runs *runs, const struct profile *profile,
			     const struct charge *charge);
