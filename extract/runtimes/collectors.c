#include "extract/runtimes/collectors.h"

#include <limits.h>

#include "base/alloc.h"
#include "extract/code/pattern.h"
#include "extract/elf/cfi.h"
#include "extract/runtimes/luajit_layout.h"
#include "extract/runtimes/ruby_layout.h"

enum {
	FUNCTION_SIZE_MAX = 16 << 10,
	HELPER_SIZE_MAX = 1 << 10,
	VMSTATE_SIZE = 4,
};

static bool sweep_around(struct eval *eval, struct image *image, addr_t address, uint64_t size_max)
{
	struct addr_range function;

	if (!eval || !cfi_function_at(image, address, &function) || range_size(function) > size_max)
		return false;
	eval_sweep(eval, function);
	return true;
}

static bool has_event(const struct eval *eval, const struct pattern *pattern)
{
	return pattern_find(eval, pattern, NULL, &(struct match){ 0 });
}

bool collectors_luajit_begins_at(struct image *image, const struct layout *layout, addr_t address)
{
	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(image);
	const struct pattern *sets_state =
		STORES_SIZED(ANY, CONST(layout->value[LJ_G_VMSTATE]),
			     CONST(~layout->value[LJ_STATE_GC]), CONST(VMSTATE_SIZE));

	return sweep_around(eval, image, address, FUNCTION_SIZE_MAX) && has_event(eval, sets_state);
}

/* It is a bit field, which a compiler sets through its byte or through its whole word. */
static bool sets_during_gc(const struct eval *eval, const struct layout *layout)
{
	int64_t flags = layout->value[RUBY_GC_FLAGS], mask = layout->value[RUBY_GC_RUNNING];
	int byte = __builtin_ctzll((uint64_t)mask) / CHAR_BIT;

	return has_event(eval, STORES(ANY, CONST(flags), OR(ANY, CONST(mask)))) ||
	       has_event(eval,
			 STORES(ANY, CONST(flags + byte), OR(ANY, CONST(mask >> byte * CHAR_BIT))));
}

/* gc_enter(objspace, event, ...) */
static bool calls_setter(struct eval *eval, struct image *image, const struct layout *layout)
{
	VEC(addr_t) callees = { 0 };
	bool is_found = false;
	size_t count;

	const struct event *events = eval_events(eval, &count);
	for (size_t i = 0; i < count; i++)
		if (events[i].kind == EVENT_CALL && !events[i].a.expr)
			*VEC_PUSH(callees) = events[i].a.constant;
	for (size_t i = 0; i < callees.count && !is_found; i++)
		is_found = sweep_around(eval, image, callees.items[i], HELPER_SIZE_MAX) &&
			   sets_during_gc(eval, layout);
	free(callees.items);
	return is_found;
}

bool collectors_ruby_begins_at(struct image *image, const struct layout *layout, addr_t address)
{
	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(image);

	return layout_has(layout, RUBY_GC_RUNNING) &&
	       sweep_around(eval, image, address, FUNCTION_SIZE_MAX) &&
	       (sets_during_gc(eval, layout) || calls_setter(eval, image, layout));
}
