/* unit.h - cmocka, and seeded dice for property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"

/* From 0 to `sides` - 1.  `dice` starts as the seed. */
static inline uint64_t roll(uint64_t *dice, uint64_t sides)
{
	return (hash_word(hash_word(7, ++*dice), 0) >> 8) % sides;
}
