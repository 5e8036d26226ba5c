/* target.h - what each fuzz target gives to the one program that runs them all. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fuzz_target {
	const char *name;

	/* For a target whose inputs are damage to a real file: loads it, and marks the sites
	 * (damage.h).  NULL if inputs are taken as they are. */
	void (*load)(const char *path);

	void (*run)(const uint8_t *bytes, size_t size);
};

extern const struct fuzz_target fuzz_profile, fuzz_proc, fuzz_code, fuzz_sql, fuzz_elf, fuzz_layout,
	fuzz_core, fuzz_cfi, fuzz_walk, fuzz_heap, fuzz_malloc;

/* The whole file, from malloc. */
uint8_t *fuzz_read_file(const char *path, size_t *size);
