/* reasons.h - why a trace has failed, in plain words. */
#pragma once

#include "remote/luajit/survey/starts.h"

enum {
	LJ_REASON_BLACKLISTED = 5,
	LJ_REASON_BYTECODE = 7, /* An obstacle tells more. */
	LJ_REASON_OFF = 12,
	LJ_REASON_UNKNOWN = UINT16_MAX,
};

/* By LuaJIT's number for it, which all builds of 2.1 share.  NULL if it is not known. */
const char *lj_reason_text(unsigned reason);

/* NULL for LJ_OBSTACLE_NONE. */
const char *lj_obstacle_text(enum lj_obstacle obstacle);
