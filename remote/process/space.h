/* space.h - what is mapped where in a process or a core file. */
#pragma once

#include "base/alloc.h"
#include "extract/elf/image.h"

/* A binary as one process has loaded it. */
struct module {
	struct image *image; /* shared between processes */
	struct addr_range range;
	addr_t bias; /* added to the image's addresses */
};

struct mapping {
	struct addr_range range;
	bool readable, writable, executable;
	bool anonymous;        /* no file behind it: heap, stacks, JIT code */
	const char *name;      /* a path, "[heap]", "[anon:...]" or "" */
	struct module *module; /* NULL unless it is part of a binary */
};

/* lspy reads the mappings again from time to time, and when a walk meets an
 * address that they lack.  Keep no pointer to a mapping between calls. */
struct space {
	const struct cpu *cpu;
	struct memory *memory;        /* uncached: every read of a live process is a system call */
	VEC(struct mapping) mappings; /* by rising address */
};

/* NULL if nothing was mapped there. */
const struct mapping *space_mapping_at(const struct space *space, addr_t address);
