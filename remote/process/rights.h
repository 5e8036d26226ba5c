/* rights.h - what lspy's own privileges let it trace. */
#pragma once

#include <stdbool.h>

struct rights {
	bool has_cap_sys_ptrace;
	int yama_scope; /* -1 without Yama */
};

struct rights rights_of_lspy(void);
