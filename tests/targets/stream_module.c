/* A stand-in for nginx's stream-lua module, which no package has.  As that does, it keeps a Lua
 * state of its own, and anchors each coroutine in a table of the registry, under this key. */
#include <stdint.h>

char ngx_stream_lua_coroutines_key;

typedef struct lua_State lua_State;
enum {
	REGISTRY = -10000,
};

lua_State *luaL_newstate(void);
void luaL_openlibs(lua_State *);
int luaL_loadfile(lua_State *, const char *);
int luaL_ref(lua_State *, int);
lua_State *lua_newthread(lua_State *);
void lua_pushlightuserdata(lua_State *, void *);
void lua_createtable(lua_State *, int, int);
void lua_rawset(lua_State *, int);
int lua_resume(lua_State *, int);

/* Runs the script in a coroutine, until that yields. */
int start_session(const char *script)
{
	uintptr_t key = (uintptr_t)&ngx_stream_lua_coroutines_key & ((UINT64_C(1) << 47) - 1);
	lua_State *state = luaL_newstate();

	luaL_openlibs(state);
	lua_pushlightuserdata(state, (void *)key);
	lua_createtable(state, 0, 0);

	lua_State *session = lua_newthread(state);
	luaL_ref(state, -2);
	lua_rawset(state, REGISTRY);
	luaL_loadfile(session, script);
	return lua_resume(session, 0);
}
