/* Functions that crash, for a Lua program to load.  Each takes a lua_State. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int call_null(void *state), call_wild(void *state), call_handled(void *state);
int wipe_state(void *state), damage_state(void *state);

static void (*volatile callback)(void);

int call_null(void *state)
{
	callback();
	return state != NULL;
}

int call_wild(void *state)
{
	callback = (void (*)(void))0xdead0000;
	callback();
	return state != NULL;
}

static void report_and_abort(int number)
{
	(void)number;
	abort();
}

int call_handled(void *state)
{
	signal(SIGSEGV, report_and_abort);
	callback();
	return state != NULL;
}

int wipe_state(void *state)
{
	memset(state, 0, 80);
	abort();
}

int damage_state(void *state)
{
	memset((char *)state + 16, 'A', 64);
	abort();
}
