/* folded_write.c - a line for each stack, in the order of their functions' names. */
#include "formats/write/format.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/strpool.h"
#include "formats/timeline.h"

struct weight {
	int64_t count, value;
};

/* A sample of either profile. */
struct stack {
	const struct stacks *all; /* qsort() passes no context */
	size_t start;             /* in `calls` */
	uint32_t depth;
	bool is_base;
	struct weight weight;
};

struct stacks {
	struct strpool names;
	VEC(uint32_t) calls; /* the indexes of each stack's names, root first */
	VEC(struct stack) list;
};

static uint32_t name_index(struct stacks *all, const char *name)
{
	return (uint32_t)strpool_index(strpool_intern(&all->names, name));
}

static void add_profile(struct stacks *all, const struct view *view, bool is_base)
{
	const struct profile *profile = is_base ? view->base : view->profile;
	AUTO(free) uint32_t *names = xcalloc(profile_location_count(profile) + 1, sizeof *names);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;

	for (uint32_t id = 1; id <= profile_location_count(profile); id++)
		names[id] = name_index(all, profile_function_at(profile, id)->name);
	while (profile_next(profile, &cursor)) {
		AUTO(free) char *thread = view->thread_roots ? timeline_thread_name(sample) : NULL;
		size_t start = all->calls.count;

		if (thread)
			*VEC_PUSH(all->calls) = name_index(all, thread);
		if (!sample->depth)
			*VEC_PUSH(all->calls) = name_index(all, "[no frames]");
		for (size_t i = sample->depth; i--;)
			*VEC_PUSH(all->calls) = names[sample->locations[i]];
		*VEC_PUSH(all->list) = (struct stack){ all,
						       start,
						       (uint32_t)(all->calls.count - start),
						       is_base,
						       { sample->count, sample->amount } };
	}
}

static const char *name_at(const struct stack *stack, size_t depth)
{
	return strpool_at(&stack->all->names, stack->all->calls.items[stack->start + depth]);
}

/* A stack comes before those that go on from it. */
static int by_names(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;
	const uint32_t *calls = a->all->calls.items;

	for (size_t i = 0; i < MIN(a->depth, b->depth); i++)
		if (calls[a->start + i] != calls[b->start + i])
			return strcmp(name_at(a, i), name_at(b, i));
	return (a->depth > b->depth) - (a->depth < b->depth);
}

/* The format has no way to quote its separator. */
static void write_name(FILE *out, const char *name)
{
	for (; *name; name++) {
		if (*name == ';')
			fputs("\\x3b", out);
		else
			putc_unlocked(*name, out);
	}
}

/* Time is written as a number of samples.  Anything else, such as bytes, is written as it is. */
static struct amount weight_text(const struct profile *profile, int64_t tick_ns,
				 const struct weight *weight)
{
	if (tick_ns)
		return view_number(profile, llround((double)weight->value / (double)tick_ns));
	return view_number(profile, profile_is_time(profile) ? weight->count : weight->value);
}

void folded_write(FILE *out, const struct view *view)
{
	struct stacks all = { 0 };
	int64_t tick_ns = view_task_tick_ns(view->profile);
	int64_t base_tick_ns = view->base ? view_task_tick_ns(view->base) : 0;

	add_profile(&all, view, false);
	if (view->base)
		add_profile(&all, view, true);
	VEC_SORT(all.list, by_names);
	for (size_t next = 0; next < all.list.count;) {
		const struct stack *stacks = all.list.items, *first = &stacks[next];
		struct weight own = { 0 }, base = { 0 };

		for (; next < all.list.count && !by_names(first, &stacks[next]); next++) {
			struct weight *sum = stacks[next].is_base ? &base : &own;

			sum->count += stacks[next].weight.count;
			sum->value += stacks[next].weight.value;
		}
		if (!own.count && !base.count && !(tick_ns && own.value))
			continue;
		for (uint32_t i = 0; i < first->depth; i++) {
			write_name(out, name_at(first, i));
			putc(i + 1 < first->depth ? ';' : ' ', out);
		}
		if (view->base)
			fprintf(out, "%s ", weight_text(view->base, base_tick_ns, &base).text);
		fprintf(out, "%s\n", weight_text(view->profile, tick_ns, &own).text);
	}
	strpool_deinit(&all.names);
	free(all.calls.items);
	free(all.list.items);
}
