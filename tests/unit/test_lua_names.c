#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "remote/lua/search.h"

/* Objects below FUNCTIONS are tables.  A function's address is its key too. */
enum {
	MODULES = 1,
	GLOBALS,
	ROUTER,
	UTILITIES,
	MATH,
	CLASS,
	EDITOR,
	API,
	ENDLESS = 100,
	FUNCTIONS = 1000000,
	MATCH,
	PRIVATE,
	METHOD,
	FLOOR,
	INSERT,
};

static const struct holding {
	addr_t holder, held;
	const char *name;
} holdings[] = {
	{ MODULES, EDITOR, "vim._editor" },
	{ GLOBALS, EDITOR, "vim" },
	{ EDITOR, API, "api" },
	{ API, INSERT, "insert" },
	{ MODULES, UTILITIES, "u" },
	{ MODULES, ROUTER, "app.router" },
	{ MODULES, MATH, "math" },
	{ MODULES, GLOBALS, "_G" },
	{ UTILITIES, MATCH, "m" },
	{ ROUTER, MATCH, "match" },
	{ MATCH, PRIVATE, "private" },
	{ MATCH, CLASS, "Route" },
	{ CLASS, CLASS, "__index" },
	{ CLASS, METHOD, "call" },
	{ GLOBALS, FLOOR, "floor" },
	{ MATH, FLOOR, "floor" },
};

struct fixture {
	struct lua_names names;
	struct lua_lister lister;
	size_t listed;
};

static const char *chunk_of(addr_t function)
{
	return function >= FLOOR && function <= INSERT ? NULL : "@app/router.lua";
}

static void list(struct lua_search *search, addr_t holder, enum lua_edge edge)
{
	for (size_t i = 0; i < ARRAY_SIZE(holdings); i++) {
		addr_t held = holdings[i].held;

		if (holdings[i].holder == holder && held < FUNCTIONS)
			lua_search_add_table(search, edge, holdings[i].name, held);
		else if (holdings[i].holder == holder)
			lua_search_add_closure(search, edge, holdings[i].name,
					       &(struct lua_closure){ held, held, chunk_of(held) });
	}
}

static void list_table(struct lua_lister *lister, struct lua_search *search, addr_t table,
		       size_t most)
{
	(void)most;
	CONTAINER_OF(lister, struct fixture, lister)->listed++;
	if (table >= ENDLESS)
		lua_search_add_table(search, LUA_EDGE_FIELD, "next", table + 1);
	list(search, table, LUA_EDGE_FIELD);
}

static void list_upvalues(struct lua_lister *lister, struct lua_search *search, addr_t closure)
{
	(void)lister;
	list(search, closure, LUA_EDGE_UPVALUE);
}

static int set_up(void **state)
{
	struct fixture *fixture = xcalloc(1, sizeof *fixture);

	lua_names_init(&fixture->names, functions_create());
	fixture->lister = (struct lua_lister){ list_table, list_upvalues };
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	functions_destroy(fixture->names.functions);
	lua_names_deinit(&fixture->names);
	free(fixture);
	return 0;
}

static struct function *function_for(struct fixture *fixture, addr_t key)
{
	return lua_names_function(&fixture->names, key,
				  &(struct lua_code){ chunk_of(key), 7, false, key });
}

static void the_best_name_reaches_earlier_and_later_samples(void **state)
{
	struct fixture *fixture = *state;
	struct function *match = function_for(fixture, MATCH);
	struct lua_search *search = lua_search_create(&fixture->names, 100);

	assert_string_equal(match->name, "<anonymous> (app/router.lua:7)");
	lua_search_add_table(search, LUA_EDGE_MODULES, "", MODULES);
	lua_search_add_table(search, LUA_EDGE_GLOBALS, "", GLOBALS);
	lua_search_finish(search, &fixture->lister);

	assert_ptr_equal(function_for(fixture, MATCH), match);
	assert_string_equal(match->name, "app.router.match (app/router.lua:7)");
	assert_string_equal(function_for(fixture, PRIVATE)->name, "private (app/router.lua:7)");
	assert_string_equal(function_for(fixture, METHOD)->name, "Route.call (app/router.lua:7)");
	assert_string_equal(function_for(fixture, FLOOR)->name, "math.floor");
	assert_string_equal(function_for(fixture, INSERT)->name, "vim.api.insert");
}

static void a_search_keeps_to_its_budget(void **state)
{
	struct fixture *fixture = *state;
	struct lua_search *search = lua_search_create(&fixture->names, 50);

	lua_search_add_table(search, LUA_EDGE_GLOBALS, "", ENDLESS);
	lua_search_finish(search, &fixture->lister);
	assert_int_equal(fixture->listed, 50);
}

static void the_order_of_offers_does_not_matter(void **state)
{
	static const char *const names[] = { "bb", "aaa", "ab" };
	struct fixture *fixture = *state;

	for (size_t first = 0; first < ARRAY_SIZE(names); first++) {
		struct function *function = function_for(fixture, MATCH + 10 + first);

		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			lua_names_offer(&fixture->names, MATCH + 10 + first,
					names[(first + i) % ARRAY_SIZE(names)], LUA_RANK_FIELD);
		lua_names_offer(&fixture->names, MATCH + 10 + first, "a", LUA_RANK_ALIAS);
		assert_string_equal(function->name, "ab (app/router.lua:7)");
	}
}

static void chunks_are_named_as_in_tracebacks(void **state)
{
	static const char *const cases[][2] = {
		{ "@a/b.lua", "a/b.lua" },
		{ "=stdin", "stdin" },
		{ "return 1", "[string \"return 1\"]" },
		{ "local x\nreturn x", "[string \"local x...\"]" },
		{ "", "[string \"\"]" },
	};
	char cleaned[LUA_CHUNK_MAX];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		lua_chunk_clean(cases[i][0], cleaned);
		assert_string_equal(cleaned, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_best_name_reaches_earlier_and_later_samples,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_search_keeps_to_its_budget, set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_order_of_offers_does_not_matter, set_up,
						tear_down),
		cmocka_unit_test(chunks_are_named_as_in_tracebacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
