/* lua_functions.c - finding PUC Lua's interpreter loop and collector in a stripped binary. */
#include <string.h>

#include "base/alloc.h"
#include "extract/code/eval.h"
#include "extract/elf/cfi.h"
#include "extract/runtimes/lua_layout.h"

enum {
	EXECUTE_SIZE_MIN = 2000,
	EXECUTE_SIZE_MAX = 1 << 17,
	CALL_DEPTH = 3,
	CANDIDATES_MAX = 100,
};

typedef VEC(struct addr_range) function_list;

static bool has(const function_list *found, addr_t start)
{
	for (size_t i = 0; i < found->count; i++)
		if (found->items[i].start == start)
			return true;
	return false;
}

/* Tail calls count.  They come in the order of the code. */
static void add_callees(struct eval *eval, struct image *image, struct addr_range caller,
			function_list *found)
{
	struct addr_range callee;
	size_t count;

	eval_sweep(eval, caller);

	const struct event *events = eval_events(eval, &count);
	for (const struct event *event = events; event < events + count; event++)
		if ((event->kind == EVENT_CALL || event->kind == EVENT_JUMP) && !event->a.expr &&
		    cfi_function_at(image, event->a.constant, &callee) &&
		    callee.start == event->a.constant && !has(found, callee.start))
			*VEC_PUSH(*found) = callee;
}

static bool find_named(struct image *image, const char *name, struct addr_range *function)
{
	struct symbol symbol;

	return image_find_symbol(image, name, &symbol) &&
	       cfi_function_at(image, symbol.address, function);
}

/* Whether the code just swept passes `text` to a function. */
static bool passes(const struct eval *eval, addr_t text)
{
	size_t count;
	const struct event *events = eval_events(eval, &count);
	for (const struct event *event = events; event < events + count; event++)
		for (size_t i = 0; event->kind == EVENT_CALL && i < EVENT_ARGUMENT_COUNT; i++)
			if (value_equal(event->arguments[i], value_of(text)))
				return true;
	return false;
}

static int by_falling_size(const void *left, const void *right)
{
	uint64_t a = range_size(*(const struct addr_range *)left),
		 b = range_size(*(const struct addr_range *)right);

	return (a < b) - (a > b);
}

/* Which of these the loop reports itself depends on the version, and on inlining. */
static bool find_by_complaint(struct eval *eval, struct image *image, function_list *found,
			      struct addr_range *execute)
{
	static const char *const complaints[] = {
		"'for' initial value must be a number",
		"'for' step is zero",
		"attempt to perform 'n%%0'",
	};
	addr_t texts[ARRAY_SIZE(complaints)];

	for (size_t i = 0; i < ARRAY_SIZE(complaints); i++)
		texts[i] = image_find_constant(image, complaints[i], strlen(complaints[i]) + 1);
	for (size_t i = 0; i < found->count && i < CANDIDATES_MAX; i++) {
		*execute = found->items[i];
		eval_sweep(eval, *execute);
		for (size_t j = 0; j < ARRAY_SIZE(texts); j++)
			if (texts[j] && passes(eval, texts[j]))
				return true;
	}
	return false;
}

/* lua_call() gets to the loop through two or three small functions, and the loop is by far the
 * largest function below it. */
static bool find_below_call(struct eval *eval, struct image *image, struct addr_range *execute)
{
	function_list found = { 0 };
	struct addr_range call;

	if (!find_named(image, "lua_callk", &call) && !find_named(image, "lua_call", &call))
		return false;
	*VEC_PUSH(found) = call;
	for (size_t depth = 0, next = 0; depth < CALL_DEPTH; depth++)
		for (size_t end = found.count; next < end; next++)
			if (range_size(found.items[next]) < EXECUTE_SIZE_MIN)
				add_callees(eval, image, found.items[next], &found);
	VEC_SORT(found, by_falling_size);
	*execute = found.items[0];
	free(found.items);
	return range_size(*execute) >= EXECUTE_SIZE_MIN;
}

static bool find_among_large(struct eval *eval, struct image *image, struct addr_range *execute)
{
	function_list found = { 0 };

	for (size_t i = 0; i < cfi_function_count(image); i++) {
		struct addr_range function = cfi_function(image, i);

		if (range_size(function) >= EXECUTE_SIZE_MIN &&
		    range_size(function) <= EXECUTE_SIZE_MAX)
			*VEC_PUSH(found) = function;
	}
	VEC_SORT(found, by_falling_size);

	bool is_found = find_by_complaint(eval, image, &found, execute);
	free(found.items);
	return is_found;
}

static bool find_execute(struct eval *eval, struct image *image, struct addr_range *execute)
{
	return find_named(image, "luaV_execute", execute) ||
	       find_below_call(eval, image, execute) || find_among_large(eval, image, execute);
}

/* All that making a table and making a string have in common is the collector's step. */
static bool find_collect(struct eval *eval, struct image *image, struct addr_range *collect)
{
	function_list table = { 0 }, string = { 0 };
	struct addr_range function;
	size_t shared = 0;

	if (find_named(image, "luaC_step", collect))
		return true;
	if (find_named(image, "lua_createtable", &function))
		add_callees(eval, image, function, &table);
	if (find_named(image, "lua_pushlstring", &function))
		add_callees(eval, image, function, &string);
	for (size_t i = 0; i < table.count; i++)
		if (has(&string, table.items[i].start) && !shared++)
			*collect = table.items[i];
	free(table.items);
	free(string.items);
	return shared == 1;
}

/* In 5.2 the step only jumps on, and so is never on the stack. */
static void see_through(struct eval *eval, struct image *image, struct addr_range *function)
{
	enum {
		STUB_SIZE_MAX = 64
	};
	function_list callees = { 0 };

	if (range_size(*function) <= STUB_SIZE_MAX)
		add_callees(eval, image, *function, &callees);
	for (size_t i = 0; i < callees.count; i++)
		if (range_size(callees.items[i]) > range_size(*function))
			*function = callees.items[i];
	free(callees.items);
}

static void store(struct layout *layout, enum lua_field start, struct addr_range range)
{
	layout_set(layout, start, (int64_t)range.start, ORIGIN_DISASSEMBLY);
	layout_set(layout, start + 1, (int64_t)range.end, ORIGIN_DISASSEMBLY);
}

bool lua_find_functions(struct image *image, struct layout *layout)
{
	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(image);
	struct addr_range range;

	if (!eval || !find_execute(eval, image, &range))
		return false;
	store(layout, LUA_EXECUTE, range);
	if (find_collect(eval, image, &range)) {
		see_through(eval, image, &range);
		store(layout, LUA_COLLECT, range);
	}
	if (find_named(image, "lua_gc", &range))
		store(layout, LUA_GC, range);
	return true;
}
