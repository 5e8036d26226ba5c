/* A program that embeds LuaJIT in the ways that servers do.  Usage: host MODE SCRIPT
 *
 * A global function of the script is called until the program is killed.  Built with
 * -DLATE, it loads LuaJIT only once a line has come on standard input. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#ifdef LATE
static void *library;
#define API(name) ((__typeof__(&name))dlsym(library, #name))
#else
#define API(name) name
#endif

/* Not static, so that a stripped build linked with -rdynamic still has their names. */
#define VISIBLE __attribute__((noinline, visibility("default")))

static const char *script;
static lua_State *second;
static int halting;

/* As long as the interpreter, and with the same one unwind rule. */
#ifdef __x86_64__
__asm__(".text\n"
	"decoy: .cfi_startproc\n"
	".cfi_def_cfa_offset 80\n"
	".cfi_offset rbp, -16\n .cfi_offset rbx, -24\n .cfi_offset r15, -32\n .cfi_offset r14, "
	"-40\n"
	".rept 2000\n movl $-1, -0xec8(%r14)\n .endr\n"
	"ret\n .cfi_endproc\n");
#endif

VISIBLE void call_script(lua_State *state, const char *global)
{
	API(lua_getfield)(state, LUA_GLOBALSINDEX, global);
	if (API(lua_pcall)(state, 0, 0, 0)) {
		fprintf(stderr, "%s\n", API(lua_tolstring)(state, -1, NULL));
		exit(1);
	}
}

VISIBLE int enter_second_vm(lua_State *state)
{
	(void)state;
	call_script(second, "inner");
	return 0;
}

VISIBLE int under_cpcall(lua_State *state)
{
	call_script(state, "inner");
	return 0;
}

VISIBLE int enter_cpcall(lua_State *state)
{
	return API(lua_cpcall)(state, under_cpcall, NULL) ? 1 : 0;
}

/* Waits for a line in the midst of lua_newstate, as a busy machine may keep it there. */
static void *allocate_haltingly(void *unused, void *block, size_t old_size, size_t size)
{
	static int calls;

	(void)unused, (void)old_size;
	if (++calls == 3 && (puts("half built") < 0 || fflush(stdout) || getchar() == EOF))
		exit(1);
	if (size)
		return realloc(block, size);
	free(block);
	return NULL;
}

static lua_State *new_vm(lua_CFunction enter)
{
	lua_State *state =
		halting ? API(lua_newstate)(allocate_haltingly, NULL) : API(luaL_newstate)();

	API(luaL_openlibs)(state);
	API(lua_pushcclosure)(state, enter, 0);
	API(lua_setfield)(state, LUA_GLOBALSINDEX, "enter");
	if (API(luaL_loadfile)(state, script) || API(lua_pcall)(state, 0, 0, 0))
		exit(1);
	return state;
}

VISIBLE void *serve(void *global)
{
	lua_State *state = new_vm(second ? enter_second_vm : enter_cpcall);

	puts("ready");
	fflush(stdout);
	for (;;)
		call_script(state, global);
}

VISIBLE void fiber(void)
{
	serve("inner");
}

int main(int argc, char **argv)
{
	static char stack[1 << 20];
	ucontext_t context;
	pthread_t thread;

	if (argc != 3)
		return 2;
	script = argv[2];
	halting = !strcmp(argv[1], "halting");
#ifdef LATE
	puts("waiting");
	fflush(stdout);
	if (getchar() == EOF || !(library = dlopen("libluajit-5.1.so.2", RTLD_NOW)))
		return 1;
#endif
	if (!strcmp(argv[1], "nested"))
		second = new_vm(enter_cpcall);
	if (!strcmp(argv[1], "threads"))
		pthread_create(&thread, NULL, serve, "inner");
	if (!strcmp(argv[1], "fiber") && !getcontext(&context)) {
		context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
		context.uc_link = NULL;
		makecontext(&context, fiber, 0);
		setcontext(&context);
	}
	serve(!strcmp(argv[1], "threads") ? "other" : "outer");
}
