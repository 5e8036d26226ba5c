#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "remote/lua/place.h"
#include "remote/lua/reach.h"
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
	SESSIONS,
	SESSION,
	ENDLESS = 100,
	FUNCTIONS = 1000000,
	MATCH,
	PRIVATE,
	METHOD,
	FLOOR,
	INSERT,
	CALLBACK,
	UPVALUES = 2000000, /* plus the number of a holding */
	KEY_SIZE = 64,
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
	{ GLOBALS, SESSIONS, "sessions" },
	{ SESSIONS, SESSION, "secret" },
	{ SESSION, CALLBACK, "call" },
	{ ROUTER, CALLBACK, "token" },
};

static const char *const constants[] = { "vim",   "api",  "insert", "m",
					 "match", "call", "floor",  "sessions" };

struct fixture {
	struct space space;
	struct lua_names names;
	struct lua_graph graph;
	char keys[ARRAY_SIZE(holdings) + 1][KEY_SIZE];
	struct buffer_memory memory; /* has the keys, from address KEY_SIZE */
	size_t listed;
};

static const char *chunk_of(addr_t function)
{
	return function >= FLOOR && function <= INSERT ? NULL : "=app/router.lua";
}

static struct lua_object object_at(addr_t address)
{
	return (struct lua_object){ address,
				    address < FUNCTIONS ? LUA_KIND_TABLE : LUA_KIND_FUNCTION };
}

static void add_field(struct lua_reach *reach, size_t key, addr_t held)
{
	lua_reach_add_link(reach, object_at(held),
			   &(struct lua_link){ LUA_HOLD_FIELD, .key_text = (key + 1) * KEY_SIZE });
}

static bool open_object(struct lua_graph *graph, struct lua_reach *reach, struct lua_object object,
			struct lua_opened *opened)
{
	(void)opened;
	CONTAINER_OF(graph, struct fixture, graph)->listed++;
	if (object.kind == LUA_KIND_UPVALUE)
		lua_reach_add(reach, object_at(holdings[object.address - UPVALUES].held),
			      LUA_HOLD_PART);
	if (object.kind == LUA_KIND_TABLE && object.address >= ENDLESS)
		add_field(reach, ARRAY_SIZE(holdings), object.address + 1);
	for (size_t i = 0; i < ARRAY_SIZE(holdings); i++) {
		struct lua_link variable = { LUA_HOLD_VARIABLE, .name = holdings[i].name };

		if (holdings[i].holder == object.address && object.kind == LUA_KIND_TABLE)
			add_field(reach, i, holdings[i].held);
		else if (holdings[i].holder == object.address)
			lua_reach_add_link(reach,
					   (struct lua_object){ UPVALUES + i, LUA_KIND_UPVALUE },
					   &variable);
	}
	return true;
}

static struct lua_closure describe(struct lua_graph *graph, struct lua_object object,
				   char chunk[LUA_CHUNK_MAX])
{
	(void)graph, (void)chunk;
	return (struct lua_closure){ object.address, object.address, chunk_of(object.address) };
}

static const struct lua_namer namer = { .describe = describe };

static int set_up(void **state)
{
	struct fixture *fixture = xcalloc(1, sizeof *fixture);

	lua_names_init(&fixture->names, functions_create(), &fixture->space);
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
		lua_words_add_constant(&fixture->names.words, constants[i]);
	for (size_t i = 0; i < ARRAY_SIZE(fixture->keys); i++)
		snprintf(fixture->keys[i], KEY_SIZE, "%s",
			 i < ARRAY_SIZE(holdings) ? holdings[i].name : "next");
	fixture->memory = buffer_memory(KEY_SIZE, fixture->keys, sizeof fixture->keys);
	fixture->graph = (struct lua_graph){ &fixture->memory.memory, .open = open_object };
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
	struct lua_code code = { .chunk = chunk_of(key), .first_line = 7, .digest = key };

	if (!lua_names_has_code(&fixture->names, key))
		lua_names_add_code(&fixture->names, key, &code);
	return lua_names_choose(&fixture->names, NULL, key, key, 0).function;
}

static void offer(struct fixture *fixture, addr_t key, const char *name, enum lua_rank rank)
{
	struct lua_closure closure = { key, key, chunk_of(key) };
	struct lua_path path = { 0 };

	lua_path_append(&path, name, false);
	lua_names_offer(&fixture->names, &closure, &path, rank, (struct lua_slot){ 0 });
	lua_names_end_search(&fixture->names);
}

static void the_best_name_reaches_earlier_and_later_samples(void **state)
{
	struct fixture *fixture = *state;
	struct function *match = function_for(fixture, MATCH);
	struct lua_search *search =
		lua_search_create(&fixture->names, &fixture->graph, &namer, 200);

	assert_string_equal(match->name, "<anonymous> (app/router.lua:7)");
	lua_search_add_table(search, LUA_EDGE_MODULES, "", MODULES);
	lua_search_add_table(search, LUA_EDGE_GLOBALS, "", GLOBALS);
	lua_search_finish(search);

	assert_ptr_equal(function_for(fixture, MATCH), match);
	assert_string_equal(match->name, "app.router.match (app/router.lua:7)");
	assert_string_equal(function_for(fixture, PRIVATE)->name, "private (app/router.lua:7)");
	assert_string_equal(function_for(fixture, METHOD)->name, "Route.call (app/router.lua:7)");
	assert_string_equal(function_for(fixture, FLOOR)->name, "math.floor");
	assert_string_equal(function_for(fixture, INSERT)->name, "vim.api.insert");
	assert_string_equal(function_for(fixture, CALLBACK)->name, "call (app/router.lua:7)");
}

static void a_search_keeps_to_its_budget(void **state)
{
	struct fixture *fixture = *state;
	struct lua_search *search =
		lua_search_create(&fixture->names, &fixture->graph, &namer, 150);

	lua_search_add_table(search, LUA_EDGE_GLOBALS, "", ENDLESS);
	lua_search_finish(search);
	/* A table costs one to meet, and two to open. */
	assert_int_equal(fixture->listed, 50);
}

static void the_order_of_offers_does_not_matter(void **state)
{
	static const char best[] = "ab (app/router.lua:7)";
	static const char *const names[] = { "bb", "aaa", "ab" };
	struct fixture *fixture = *state;

	for (size_t first = 0; first < ARRAY_SIZE(names); first++) {
		struct function *function = function_for(fixture, MATCH + 10 + first);

		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			offer(fixture, MATCH + 10 + first, names[(first + i) % ARRAY_SIZE(names)],
			      LUA_RANK_FIELD);
		offer(fixture, MATCH + 10 + first, "a", LUA_RANK_ALIAS);
		assert_memory_equal(function->name, best, strlen(best));
	}
}

static void different_code_under_one_name_is_tagged(void **state)
{
	struct function *first = function_for(*state, MATCH);
	struct function *second = function_for(*state, PRIVATE);

	assert_string_equal(first->name, "<anonymous> (app/router.lua:7) #0f4241");
	assert_string_equal(second->name, "<anonymous> (app/router.lua:7) #0f4242");
	offer(*state, MATCH, "match", LUA_RANK_HOME);
	assert_string_equal(first->name, "match (app/router.lua:7)");
	assert_string_equal(second->name, "<anonymous> (app/router.lua:7)");
}

static void a_first_line_defines_only_its_own_name(void **state)
{
	static const struct {
		const char *line, *name;
		bool defines;
	} cases[] = {
		{ "local function match(path)", "match", true },
		{ "function Account:deposit (sum)", "deposit", true },
		{ "function Account:deposit(sum)", "Account.deposit", true },
		{ "routes[\"/cart\"] = function()", "/cart", true },
		{ "{ on_data=function() end }", "on_data", true },
		{ "function rematch(path)", "match", false },
		{ "api[name] = function() return drop() end", "drop", false },
		{ "api[name] = function()", "name", false },
		{ "function api.drop()", "api", false },
		{ "", "match", false },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct lua_origin origin = { .first_line = 2 };

		origin.source = xasprintf("function drop()\r\n%s\r\nend", cases[i].line);
		assert_int_equal(lua_words_defines(NULL, &origin, cases[i].name), cases[i].defines);
		lua_origin_close(&origin);
	}
}

static void chunks_are_named_without_their_text(void **state)
{
	static const char *const cases[][2] = {
		{ "@a/b.lua", "a/b.lua" },
		{ "=stdin", "stdin" },
		{ "return 1", "[string]" },
		{ "local x\nreturn x", "[string]" },
		{ "--note", "[string]" },
		{ "", "[string]" },
		{ "router", "[string \"router\"]" },
		{ "app/v2/router.lua", "[string \"app/v2/router.lua\"]" },
		{ "sk_live_51HxQ7", "[string]" },
		{ "=rule for ann@example.com", "rule for :id" },
		{ "=content_by_lua(nginx.conf:1200)", "content_by_lua(nginx.conf:1200)" },
		{ "@/srv/releases/20240101120000/a.lua", "/srv/releases/20240101120000/a.lua" },
	};
	char cleaned[LUA_CHUNK_MAX];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		lua_chunk_clean(cases[i][0], cleaned);
		assert_string_equal(cleaned, cases[i][1]);
	}
}

static void a_place_outlasts_what_is_added_around_it(void **state)
{
	static const char before[] = "local function a()\n"
				     "  f(function() end)\n"
				     "  if x then f(function() end) end\n"
				     "end\n"
				     "f(function() end)\n"
				     "M.b = function() end\n";
	static const char after[] = "function M:b() return 'end function' end\n"
				    "--[==[ function ]] \n"
				    "end ]==] f(function() g(\n"
				    "  function() end) end)\n"
				    "local function a() local s = [[do]] .. \"\\\"if\" -- do\n"
				    "  for i = 1, 2 do f(function() end) end\n"
				    "  f(function() end)\n"
				    "end f(function() end, function() end)\n";
	static const int32_t moved_to[] = { [1] = 5, [2] = 6, [3] = 7, [5] = 3, [6] = 1 };

	(void)state;
	for (int32_t line = 1; line < (int32_t)ARRAY_SIZE(moved_to); line++) {
		uint64_t place = lua_place_digest(before, line);

		assert_int_equal(place != 0, moved_to[line] != 0);
		for (int32_t other = 1; place && other <= 8; other++)
			assert_int_equal(place == lua_place_digest(after, other),
					 other == moved_to[line]);
	}
	assert_int_equal(lua_place_digest(after, 8), 0);

	/* A source may end anywhere. */
	for (size_t size = 0; size < sizeof after; size++) {
		AUTO(free) char *part = xasprintf("%.*s", (int)size, after);

		assert_int_equal(lua_place_digest(part, 9), 0);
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
		cmocka_unit_test_setup_teardown(different_code_under_one_name_is_tagged, set_up,
						tear_down),
		cmocka_unit_test(a_place_outlasts_what_is_added_around_it),
		cmocka_unit_test(a_first_line_defines_only_its_own_name),
		cmocka_unit_test(chunks_are_named_without_their_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
