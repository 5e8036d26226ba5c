/* checks.h - what becomes of a feature whose constants the live VM contradicts.
 *
 * A group of constants is checked where it is used, against something whose answer is known.  While
 * they disagree the feature is withheld, and the user hears of that once.
 * docs/internals/constants.md lists every constant with its check. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct vm;

enum check {
	CHECK_LUA_VALUES,
	CHECK_LUA_VARIABLES,
	CHECK_COLLECTOR,
	CHECK_LUAJIT_DEBUG_INFO,
	CHECK_LUAJIT_OPCODES,
	CHECK_LUAJIT_TRACES,
	CHECK_RUBY_VALUES,
	CHECK_RUBY_HASHES,
	CHECK_RUBY_PARAMETERS,
	CHECK_RUBY_FIBERS,
	CHECK_RUBY_PAGES,
	CHECK_COUNT,
};

/* All zeroes is a check that has not been made. */
struct check_state {
	bool has_passed;
	uint8_t failures;
	const char *notice;
};

/* Records one outcome, and returns `fits`.  A VM in the midst of a change may fail a check too, so
 * once a check has passed, its notice is taken back and never given again. */
bool checks_note(struct vm *vm, enum check check, bool fits);

/* For a check that is too slow to repeat: `fits` is evaluated only until it has held once. */
#define CHECKS_PASS(vm, check, fits) \
	((vm)->checks[check].has_passed || checks_note(vm, check, fits))
