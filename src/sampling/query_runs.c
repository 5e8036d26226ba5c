#include "src/sampling/query_runs.h"

#include <string.h>

#include "base/hash.h"

enum {
	STATEMENTS_MAX = 16384,
};

struct statement {
	struct query_run last;
	bool last_was_blocked, is_repeated;
	bool is_long; /* One run has lasted from tick to tick, so a second would have been seen. */
};

void query_runs_init(struct query_runs *runs)
{
	runs->in_request = CACHE_OF(struct statement, STATEMENTS_MAX, NULL);
	runs->repeaters = CACHE_OF(bool, STATEMENTS_MAX, NULL);
}

void query_runs_deinit(struct query_runs *runs)
{
	cache_clear(&runs->in_request);
	cache_clear(&runs->repeaters);
}

static uint64_t with_text(uint64_t digest, const char *text)
{
	return hash_bytes(hash_word(0, digest), text, strlen(text));
}

void query_runs_note(struct query_runs *runs, const struct stack *stack)
{
	const char *query = labels_get(&stack->labels, LABEL_QUERY);
	struct query_run run = stack->query_run;
	bool is_blocked = labels_get(&stack->labels, LABEL_WAIT); /* by the GVL or a lock */

	if (!query || !stack->ticket || !run.object)
		return;

	struct statement *statement =
		cache_get_or_put(&runs->in_request, with_text(stack->ticket, query));
	if (statement->last.object && statement->last.epoch == run.epoch) {
		statement->is_long |= statement->last.object == run.object && !is_blocked &&
				      !statement->last_was_blocked;
		statement->is_repeated |= statement->last.object != run.object;
	}
	statement->last = run;
	statement->last_was_blocked = is_blocked;
}

const char *query_runs_judge(struct query_runs *runs, const struct profile *profile,
			     const struct charge *charge)
{
	const struct sample *sample = &charge->sample;
	const char *query =
		sample->ticket && runs->in_request.entries.count
			? profile_label_in(profile, sample->labels, label_name(LABEL_QUERY))
			: NULL;
	struct statement *statement =
		query ? cache_get(&runs->in_request, with_text(sample->ticket, query)) : NULL;

	if (!statement)
		return NULL;

	/* Most requests have only one sample of a quick statement, so what one shows counts for
	 * all. */
	const char *endpoint =
		profile_label_in(profile, sample->labels, label_name(LABEL_ENDPOINT));
	uint64_t key = with_text(with_text(0, endpoint ? endpoint : ""), query);
	if (statement->is_repeated)
		cache_put(&runs->repeaters, key);
	if (cache_get(&runs->repeaters, key))
		return QUERY_REPEATED;

	/* A thread that has not moved is not sampled again.  But one that waits for a CPU or the
	 * GVL stands still in a quick statement too. */
	const char *wait = profile_label_in(profile, sample->labels, label_name(LABEL_WAIT));
	statement->is_long |= charge->count > 1 && wait && !strcmp(wait, WAIT_SLEEP_OR_IO);
	return statement->is_long ? QUERY_SINGLE : NULL;
}
