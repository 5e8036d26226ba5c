/* notices.h - things that the user should hear once, kept until a command prints them. */
#pragma once

#include "base/alloc.h"
#include "base/err.h"
#include "base/strpool.h"

/* All zeroes is an empty list. */
struct notices {
	struct strpool seen;
	VEC(const char *) texts; /* in order of arrival */
};

/* Ignores a repeat, and everything after the first few dozen. */
void notices_add(struct notices *notices, const char *format, ...) PRINTF_LIKE(2);
void notices_deinit(struct notices *notices);
