/* notices.h - things that the user should hear once, kept until a command prints them. */
#pragma once

#include "base/alloc.h"
#include "base/err.h"
#include "base/strpool.h"

/* All zeroes is an empty list. */
struct notices {
	struct strpool seen;
	VEC(const char *) texts; /* in order of arrival */
	size_t told;             /* the user has seen this many */
};

/* Ignores a repeat, and everything after the first few dozen.  Returns the text if it is listed. */
const char *notices_add(struct notices *notices, const char *format, ...) PRINTF_LIKE(2);

/* Takes back what notices_add returned.  False if that is too late: the user has seen it. */
bool notices_withdraw(struct notices *notices, const char *text);

void notices_deinit(struct notices *notices);
