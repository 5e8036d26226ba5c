/* import.h - what must hold for any input to the readers.  Shared by the fuzzer and the tests. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Aborts unless the bytes are rejected with a reason, or give a profile that every format can
 * write, and writes the same after a trip through pprof.  Returns whether they were read. */
bool fuzz_import(const uint8_t *bytes, size_t size);
