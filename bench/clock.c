/* A monotonic clock in microseconds for PUC Lua, which has none. */
#include <time.h>

void lua_pushnumber(void *state, double number);

int now_us(void *state)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	lua_pushnumber(state, (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3);
	return 1;
}
