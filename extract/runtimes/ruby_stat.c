#include "extract/runtimes/ruby_stat.h"

#include <string.h>

#include "extract/code/eval.h"

enum {
	BUDGET = 20000,
	CALL_DEPTH_MAX = 2,
	KEYS_MIN = 16,
};

static bool read_key_name(struct image *image, struct value argument,
			  char name[RUBY_STAT_NAME_SIZE])
{
	return !argument.expr &&
	       mem_cstring(image_memory(image), argument.constant, name, RUBY_STAT_NAME_SIZE) &&
	       name[0] && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")];
}

/* A call that is given a key's name is followed by the store of its symbol. */
static void collect_keys(struct image *image, struct eval *eval, struct ruby_stat *stat)
{
	struct ruby_stat_key key = { 0 };
	char name[RUBY_STAT_NAME_SIZE];
	size_t count;
	const struct event *events = eval_events(eval, &count);

	stat->keys.count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct event *event = &events[i];
		bool stores_result = event->kind == EVENT_STORE && !event->a.expr &&
				     event->b.expr && event->size == sizeof(addr_t);

		if (event->kind == EVENT_CALL && read_key_name(image, event->arguments[0], name)) {
			strcpy(key.name, name);
		} else if (stores_result && key.name[0]) {
			key.cell = event->a.constant;
			*VEC_PUSH(stat->keys) = key;
			key.name[0] = '\0';
		}
	}
}

void ruby_stat_find(struct image *image, struct ruby_stat *stat)
{
	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(image);
	struct symbol symbol;

	*stat = (struct ruby_stat){ 0 };
	if (!eval || !image_find_symbol(image, "rb_gc_stat", &symbol))
		return;
	stat->function = symbol.address;

	/* How far down the keys are made depends on the version, and on what was inlined. */
	for (unsigned depth = 0; depth <= CALL_DEPTH_MAX && stat->keys.count < KEYS_MIN; depth++) {
		eval_reset(eval);
		eval_explore(eval, symbol.address,
			     &(struct eval_options){ BUDGET, .call_depth = depth });
		collect_keys(image, eval, stat);
	}
}
