/* A host with two states, the first of which calls into the second.  Linked
 * statically and stripped, it exports nothing. */
#include <lauxlib.h>
#include <lualib.h>

static lua_State *second;

static int delegate(lua_State *first)
{
	(void)first;
	return luaL_dostring(second, "local function inner() print('ready') io.stdout:flush()\n"
				     "while true do end end\n"
				     "inner()");
}

int main(void)
{
	static const char script[] = "function outer() delegate() end outer()";
	lua_State *first = luaL_newstate();

	second = luaL_newstate();
	luaL_openlibs(first);
	luaL_openlibs(second);
	lua_register(first, "delegate", delegate);
	/* A chunk without a name counts as data, and so would the name of its global. */
	return luaL_loadbuffer(first, script, sizeof script - 1, "=host") ||
	       lua_pcall(first, 0, 0, 0);
}
