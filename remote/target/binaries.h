/* binaries.h - the binaries of all targets, each opened and analysed once. */
#pragma once

#include "base/cache.h"
#include "base/notices.h"
#include "extract/elf/image.h"
#include "extract/layout.h"
#include "remote/process/procfs.h"

/* The start of a binary holds its headers and build id, and is never relocated. */
enum {
	BINARY_HEAD_SIZE = 1024
};

struct binary {
	struct image *image;
	uint64_t inode;
	uint8_t head[BINARY_HEAD_SIZE];
	size_t users;
	bool generated; /* by a JIT that runs a C compiler */

	/* What the layers above have learnt about it. */
	bool examined;
	VEC(struct found_runtime {
		const struct runtime *runtime;
		struct layout layout;
		void *shared; /* by its VMs in all processes, the last of which frees it */
	})
	runtimes;
	struct cache derived_rules; /* for code without CFI */
	struct cache frame_distances;
	struct cache collector_verdicts;
	struct native_names *names;
	bool awaits_lines; /* a profile has frames of it that its DWARF is still to refine */
};

/* All zeroes is an empty set. */
struct binaries {
	VEC(struct binary *) all;
	void (*forget_names)(struct native_names *names); /* set with the first names */
	struct notices *notices;
	uint64_t last_serial; /* given to a module */
};

/* Where the files of a target may be. */
struct file_places {
	const char *root;       /* a prefix for its paths */
	const char *executable; /* opens its program even if that is deleted; may be NULL */
};

/* The binary whose ELF header is mapped by `header`, or NULL if that is none.
 * A file is used only if it is the very one that was mapped; otherwise the
 * binary is rebuilt from memory. */
struct binary *binaries_acquire(struct binaries *binaries, struct memory *memory,
				const struct map_entry *header, const struct file_places *places);
void binaries_release(struct binaries *binaries, struct binary *binary);
void binaries_deinit(struct binaries *binaries);

/* Whether `binary` is (still) what is mapped at `header`. */
bool binary_is_at(const struct binary *binary, struct memory *memory, addr_t header);
