#include "formats/write/format.h"

#include <math.h>

#include "formats/view/calltree.h"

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
				 const struct calltree_weight *weight)
{
	if (tick_ns)
		return view_number(profile, llround((double)weight->value / (double)tick_ns));
	return view_number(profile, profile_is_time(profile) ? weight->count : weight->value);
}

void folded_write(FILE *out, const struct view *view)
{
	AUTO(calltree) struct calltree tree;
	VEC(const char *) path = { 0 };
	int64_t tick_ns = view_task_tick_ns(view->profile);
	int64_t base_tick_ns = view->base ? view_task_tick_ns(view->base) : 0;

	calltree_init(&tree, view);
	for (uint32_t id = CALLTREE_ROOT; (id = calltree_next(&tree, id));) {
		const struct calltree_node *node = calltree_node(&tree, id);
		struct calltree_weight own, own_base;

		VEC_RESERVE(path, node->depth);
		path.items[node->depth - 1] = node->name;
		calltree_own(&tree, id, &own, &own_base);
		if (!own.count && !own_base.count && !(tick_ns && own.value))
			continue;
		for (uint32_t i = 0; i < node->depth; i++) {
			write_name(out, path.items[i]);
			putc(i + 1 < node->depth ? ';' : ' ', out);
		}
		if (view->base)
			fprintf(out, "%s ", weight_text(view->base, base_tick_ns, &own_base).text);
		fprintf(out, "%s\n", weight_text(view->profile, tick_ns, &own).text);
	}
	free(path.items);
}
