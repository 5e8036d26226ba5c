/* known_names.h - the names by which runtimes, libc and waiting calls are recognised. */
#pragma once

#include <stdbool.h>

enum known_name {
	KNOWN_RUNTIME_BINARY,   /* a file that holds a runtime and nothing else */
	KNOWN_LIBC_BINARY,      /* the C library and its companions */
	KNOWN_RUNTIME_ENTRY,    /* a function that only a runtime defines */
	KNOWN_RUNTIME_FUNCTION, /* one that is the runtime's, in a binary that holds a runtime */
	KNOWN_LUA_LIBRARY,      /* a function of Lua's standard library */
	KNOWN_BLOCKING_CALL,    /* a function of libc that sleeps or does I/O */
};

bool known_name_is(enum known_name list, const char *name);
