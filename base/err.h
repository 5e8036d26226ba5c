/* err.h - a failure on its way up to the command that prints it.
 *
 * The caller owns the struct.  Every setter returns false, so that a function
 * can end with `return err_set(err, ...)`. */
#pragma once

#include <stdbool.h>

/* The values are lspy's exit statuses. */
enum err_kind {
	ERR_FAILED = 1,
	ERR_USAGE = 2,
	ERR_DENIED = 3,
	ERR_NO_PROCESS = 4,
	ERR_NO_SAMPLES = 5,
};

struct err {
	enum err_kind kind;
	char cause[512];
	char hint[768]; /* the next step; may hold several lines */
};

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

bool err_set(struct err *err, const char *format, ...) PRINTF_LIKE(2);
bool err_set_kind(struct err *err, enum err_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* As err_set, followed by ": " and the text of errno. */
bool err_errno(struct err *err, const char *format, ...) PRINTF_LIKE(2);

/* Puts "context: " before the cause. */
bool err_prefix(struct err *err, const char *format, ...) PRINTF_LIKE(2);

/* Adds one line to the hint. */
bool err_hint(struct err *err, const char *format, ...) PRINTF_LIKE(2);
