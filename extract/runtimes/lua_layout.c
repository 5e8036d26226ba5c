#include "extract/runtimes/lua_layout.h"

#include <string.h>

#include "base/alloc.h"
#include "extract/code/pattern.h"

enum {
	MINOR_FIRST = 1,
	MINOR_LAST = 5,
	MINORS = MINOR_LAST - MINOR_FIRST + 1
};

#define LUA_FIELD_NAME(field, name) name,
static const char *const field_names[] = { LUA_FIELDS(LUA_FIELD_NAME) };

/* Where lua_getinfo() is given its arguments. */
enum {
	WHAT = 0x7e000000,
	DEBUG = 0x7f000000,
	DEBUG_SOURCE = DEBUG + 32
};

/* A shape that occurs somewhere in what `function` does, given its second argument. */
struct api_rule {
	int first_minor, last_minor;
	const char *function;
	int64_t argument;
	const struct pattern *pattern;
};

#define CURRENT_FUNCTION LOAD(LOAD(ARG(0), HOLE(LUA_L_CI)), HOLE(LUA_CI_FUNC))
#define PROTO LOAD(LOAD(ANY, CONST(0)), HOLE(LUA_CLOSURE_CODE))
#define REGISTRY_TAG LOAD(LOAD(ARG(0), HOLE(LUA_L_G)), HOLE(LUA_G_REGISTRY_TAG))

static const struct api_rule rules[] = {
	/* The stack's height is counted from the running function, whose environment is index
	   -10001. */
	{ 2, 5, "lua_gettop", 0, CURRENT_FUNCTION },
	{ 1, 1, "lua_type", -10001, CURRENT_FUNCTION },
	/* The registry has an index of its own. */
	{ 1, 1, "lua_type", -10000, REGISTRY_TAG },
	{ 2, 4, "lua_type", -1001000, REGISTRY_TAG },
	{ 5, 5, "lua_type", -(INT32_MAX / 2 + 1000), REGISTRY_TAG },
	{ 1, 5, "lua_status", 0, RETURNS(LOAD_SIZED(ARG(0), HOLE(LUA_L_STATUS), CONST(1))) },
	/* Level 1 is the caller. */
	{ 2, 5, "lua_getstack", 1, LOAD(LOAD(ARG(0), HOLE(LUA_L_CI)), HOLE(LUA_CI_PREVIOUS)) },
	{ 1, 1, "lua_getinfo", 'S',
	  LOAD(ADD(LOAD(ARG(0), HOLE(LUA_L_BASE_CI)), ANY), HOLE(LUA_CI_FUNC)) },
	/* "S" reports the source's text, and calls a function defined on line 0 "main". */
	{ 1, 5, "lua_getinfo", 'S',
	  STORES(CONST(0), CONST(DEBUG_SOURCE),
		 PLUS(LOAD(PROTO, HOLE(LUA_PROTO_SOURCE)), HOLE(LUA_STRING_TEXT))) },
	{ 1, 5, "lua_getinfo", 'S',
	  COMPARES(LOAD_SIZED(PROTO, HOLE(LUA_PROTO_FIRST_LINE), CONST(4)), CONST(0)) },
	/* "l" looks up the saved position's distance from the code's start, if there are lines. */
	{ 1, 1, "lua_getinfo", 'l',
	  STORES(ANY, HOLE(LUA_CI_SAVEDPC), LOAD(ARG(0), HOLE(LUA_L_SAVEDPC))) },
	{ 1, 5, "lua_getinfo", 'l',
	  SUB(LOAD(ANY, HOLE(LUA_CI_SAVEDPC)), LOAD(PROTO, HOLE(LUA_PROTO_CODE))) },
	{ 1, 5, "lua_getinfo", 'l',
	  COMPARES(LOAD_SIZED(PROTO, HOLE(LUA_PROTO_LINES), CONST(8)), CONST(0)) },
	/* It first asks the status whether this is a Lua function. */
	{ 2, 2, "lua_getinfo", 'l', AND(LOAD(GLOBAL(ANY), HOLE(LUA_CI_STATUS)), CONST(1)) },
	{ 3, 4, "lua_getinfo", 'l', AND(LOAD(GLOBAL(ANY), HOLE(LUA_CI_STATUS)), CONST(2)) },
};

enum {
	NONE = -1
};

/* An unpatched build of each language version.  A field keeps its distance from
 * its neighbour; the values themselves serve only a host that exports nothing. */
static const struct {
	enum lua_field field, neighbour;
	int16_t values[MINORS];
} usual[] = {
	{ LUA_L_G, LUA_L_G, { 32, 24, 24, 24, 24 } },
	{ LUA_L_STATUS, LUA_L_STATUS, { 10, 10, 12, 10, 11 } },
	{ LUA_L_CI, LUA_L_G, { 40, 32, 32, 32, 32 } },
	{ LUA_L_BASE_CI, LUA_L_CI, { 80, NONE, NONE, NONE, NONE } },
	{ LUA_L_SAVEDPC, LUA_L_CI, { 48, NONE, NONE, NONE, NONE } },
	{ LUA_G_REGISTRY_TAG, LUA_G_REGISTRY_TAG, { 168, 72, 72, 72, 72 } },
	{ LUA_CI_SIZE, LUA_CI_SIZE, { 40, NONE, NONE, NONE, NONE } },
	{ LUA_CI_FUNC, LUA_CI_FUNC, { 8, 0, 0, 0, 0 } },
	{ LUA_CI_PREVIOUS, LUA_CI_FUNC, { NONE, 16, 16, 16, 16 } },
	{ LUA_CI_SAVEDPC, LUA_CI_FUNC, { 24, 56, 40, 32, 32 } },
	{ LUA_CI_BASE, LUA_CI_SAVEDPC, { 0, 48, 32, NONE, NONE } },
	{ LUA_CI_EXTRA, LUA_CI_SAVEDPC, { NONE, 40, 56, NONE, NONE } },
	{ LUA_CI_STATUS, LUA_CI_SAVEDPC, { NONE, 34, 66, 62, 62 } },
	{ LUA_CI_ENTRY_BIT, LUA_CI_ENTRY_BIT, { NONE, 4, 8, 4, 1 } },
	{ LUA_CLOSURE_CODE, LUA_CLOSURE_CODE, { 32, 24, 24, 24, 24 } },
	{ LUA_UPVALUE_VALUE, LUA_UPVALUE_VALUE, { 16, 16, 0, 16, 16 } },
	{ LUA_PROTO_CODE, LUA_PROTO_CODE, { 24, 24, 56, 64, 64 } },
	{ LUA_PROTO_SOURCE, LUA_PROTO_CODE, { 64, 72, 104, 112, 112 } },
	{ LUA_PROTO_FIRST_LINE, LUA_PROTO_FIRST_LINE, { 96, 104, 40, 44, 44 } },
	{ LUA_PROTO_PARAMETERS, LUA_PROTO_PARAMETERS, { 113, 120, 10, 10, 10 } },
	{ LUA_PROTO_LINES, LUA_PROTO_CODE, { 40, 40, 72, 88, 88 } },
	{ LUA_PROTO_CODE_SIZE, LUA_PROTO_FIRST_LINE, { 80, 88, 24, 24, 24 } },
	{ LUA_PROTO_ABS_LINES, LUA_PROTO_LINES, { NONE, NONE, NONE, 96, 96 } },
	{ LUA_PROTO_ABS_LINES_SIZE, LUA_PROTO_FIRST_LINE, { NONE, NONE, NONE, 40, 40 } },
	{ LUA_PROTO_LOCALS, LUA_PROTO_LINES, { 48, 48, 80, 104, 104 } },
	{ LUA_PROTO_LOCALS_SIZE, LUA_PROTO_FIRST_LINE, { 92, 100, 36, 36, 36 } },
	{ LUA_PROTO_UPVALUES, LUA_PROTO_LINES, { 56, 56, 88, 80, 80 } },
	{ LUA_PROTO_UPVALUES_SIZE, LUA_PROTO_FIRST_LINE, { 72, 80, 16, 16, 16 } },
	{ LUA_PROTO_CONSTANTS, LUA_PROTO_CODE, { 16, 16, 48, 56, 56 } },
	{ LUA_PROTO_CONSTANTS_SIZE, LUA_PROTO_FIRST_LINE, { 76, 84, 20, 20, 20 } },
	{ LUA_PROTO_CHILDREN, LUA_PROTO_CODE, { 32, 32, 64, 72, 72 } },
	{ LUA_PROTO_CHILDREN_SIZE, LUA_PROTO_FIRST_LINE, { 88, 96, 32, 32, 32 } },
	{ LUA_STRING_TEXT, LUA_STRING_TEXT, { 24, 24, 24, 24, 24 } },
	{ LUA_NODE_SIZE, LUA_NODE_SIZE, { 40, 40, 32, 24, 24 } },
	{ LUA_OP_CALL, LUA_OP_CALL, { 28, 29, 36, NONE, NONE } },
	{ LUA_OP_CLOSURE, LUA_OP_CLOSURE, { 36, 37, 44, 79, 79 } },
};

/* Stores the holes, unless they contradict an earlier rule. */
static bool accept(const struct match *match, struct layout *layout)
{
	for (size_t i = 0; i < match->hole_count; i++) {
		unsigned field = match->holes[i].field;
		int64_t value = match->holes[i].value;

		if (value < 0 || (layout_has(layout, field) && layout->value[field] != value) ||
		    (field == LUA_STRING_TEXT && !value))
			return false;
	}
	match_store(match, layout);
	return true;
}

static bool find_within(const struct eval *eval, const struct pattern *pattern, struct value value,
			int depth, struct layout *layout)
{
	struct match match = { 0 };

	if (!value.expr || !depth)
		return false;
	return (pattern_match_value(eval, pattern, (struct value){ value.expr, 0 }, &match) &&
		accept(&match, layout)) ||
	       find_within(eval, pattern, value.expr->a, depth - 1, layout) ||
	       find_within(eval, pattern, value.expr->b, depth - 1, layout);
}

static bool find_in_event(const struct eval *eval, const struct pattern *pattern,
			  const struct event *event, struct layout *layout)
{
	enum {
		DEPTH = 7
	};
	struct match match = { 0 };

	if (pattern->kind == PATTERN_EVENT)
		return pattern_match(eval, pattern, event, &match) && accept(&match, layout);
	return find_within(eval, pattern, event->a, DEPTH, layout) ||
	       find_within(eval, pattern, event->b, DEPTH, layout) ||
	       find_within(eval, pattern, event->arguments[1], DEPTH, layout);
}

/* Having answered, lua_getinfo() calls strchr(what, 'f').  What follows is not about `what`. */
static bool is_before_strchr(void *context, struct eval *eval,
			     const struct instruction *instruction)
{
	(void)context;
	return !instruction->count || instruction->ops[instruction->count - 1].kind != OP_CALL ||
	       !value_equal(eval_get(eval, eval_cpu(eval)->arguments[1]), value_of('f'));
}

static void apply(const struct api_rule *rule, struct eval *eval, struct image *image,
		  struct layout *layout)
{
	struct symbol function;
	size_t count;

	if (!image_find_symbol(image, rule->function, &function))
		return;
	eval_reset(eval);
	eval_set_argument(eval, 1, rule->argument);
	if (strcmp(rule->function, "lua_getinfo") == 0) {
		eval_poke(eval, WHAT, rule->argument);
		eval_set_argument(eval, 1, WHAT);
		eval_set_argument(eval, 2, DEBUG);
	}
	eval_explore(eval, function.address,
		     &(struct eval_options){ .call_depth = 3, .visit = is_before_strchr });

	const struct event *events = eval_events(eval, &count);
	for (size_t i = 0; i < count; i++)
		if (find_in_event(eval, rule->pattern, &events[i], layout))
			return;
}

static void fill_from_neighbours(struct layout *layout, int minor)
{
	int64_t moved[LUA_FIELD_COUNT] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
		enum lua_field field = usual[i].field, neighbour = usual[i].neighbour;
		int64_t value = usual[i].values[minor - MINOR_FIRST];
		bool has_neighbour = layout_has(layout, neighbour) &&
				     layout->origin[neighbour] != ORIGIN_CONSTANT;

		if (value != NONE && !layout_has(layout, field))
			layout_set(layout, field, value + moved[neighbour],
				   has_neighbour ? ORIGIN_DERIVED : ORIGIN_CONSTANT);
		moved[field] = layout->value[field] - value;
	}
}

/* Each version added a function to the API. */
static int minor_by_exports(struct image *image)
{
	static const char *const added[MINORS] = { "lua_getfenv", "lua_pcallk", "lua_rotate",
						   "lua_newuserdatauv", "lua_pushexternalstring" };
	struct symbol symbol;

	if (!image_find_symbol(image, "lua_getinfo", &symbol))
		return 0;
	for (int minor = MINOR_LAST; minor >= MINOR_FIRST; minor--)
		if (image_find_symbol(image, added[minor - MINOR_FIRST], &symbol))
			return minor;
	return 0;
}

/* The value of _VERSION is all there is to go by, and the live VM has the last word. */
static int minor_by_text(struct image *image)
{
	char version[] = "Lua 5.0";

	for (int minor = 9; minor >= 0; minor--) {
		version[strlen("Lua 5.")] = (char)('0' + minor);
		if (image_find_constant(image, version, sizeof version))
			return minor;
	}
	return 0;
}

static bool has_text(struct image *image, const char *text)
{
	return image_find_constant(image, text, strlen(text));
}

bool lua_has_messages(struct image *image)
{
	return has_text(image, "attempt to compare two %s values") &&
	       has_text(image, "error in error handling");
}

enum extract_result lua_extract(struct image *image, struct layout *layout, struct err *err)
{
	if (!lua_has_messages(image) || has_text(image, "LuaJIT"))
		return EXTRACT_ABSENT;

	int exported = minor_by_exports(image), minor = exported ? exported : minor_by_text(image);
	if (minor < MINOR_FIRST || minor > MINOR_LAST) {
		err_set(err, "it has a Lua inside, but no sign that it is one of 5.1 to 5.5 "
			     "(minor_version)");
		return EXTRACT_FAILED;
	}
	layout->names = field_names;
	layout->count = LUA_FIELD_COUNT;
	snprintf(layout->version, sizeof layout->version, "Lua 5.%d", minor);
	layout_set(layout, LUA_MINOR, minor, ORIGIN_DISASSEMBLY);
	if (!lua_find_functions(image, layout)) {
		err_set(err,
			"it has Lua 5.%d inside, but its interpreter loop cannot be found "
			"(luaV_execute)",
			minor);
		return EXTRACT_FAILED;
	}

	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(image);
	for (size_t i = 0; eval && i < ARRAY_SIZE(rules); i++)
		if (minor >= rules[i].first_minor && minor <= rules[i].last_minor)
			apply(&rules[i], eval, image, layout);
	fill_from_neighbours(layout, minor);
	return EXTRACT_DONE;
}
