/* guard.h - releasing resources when a scope ends.  Do not mix with goto. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Lets AUTO(destroy) guard a variable of `type`.  `destroy` must accept NULL. */
#define DEFINE_GUARD(destroy, type)                                                \
	static inline __attribute__((unused)) void destroy##_guard(type *variable) \
	{                                                                          \
		destroy(*variable);                                                \
	}

#define AUTO(destroy) __attribute__((cleanup(destroy##_guard)))

/* Moves a guarded pointer out of its scope. */
#define TAKE(pointer)                           \
	({                                      \
		__auto_type taken_ = (pointer); \
		(pointer) = NULL;               \
		taken_;                         \
	})

static inline void free_guard(void *variable)
{
	free(*(void **)variable);
}

static inline void close_guard(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void fclose_guard(FILE **file)
{
	if (*file)
		fclose(*file);
}
