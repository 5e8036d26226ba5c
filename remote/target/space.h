/* space.h - what is mapped where in a process or a core file. */
#pragma once

#include "base/alloc.h"
#include "extract/elf/image.h"
#include "remote/target/binaries.h"

/* A binary as one process has loaded it. */
struct module {
	struct image *image; /* shared between processes */
	struct addr_range range;
	addr_t bias;   /* added to the image's addresses */
	addr_t header; /* where its ELF header is */
	struct binary *binary;
	uint64_t serial;     /* no other module of the run has the same */
	uint64_t checked_in; /* the last walk that found it still in place */
	bool mapped;         /* false once it is found to be gone */
	bool attached;       /* its runtimes have been given VMs */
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
	struct memory *memory;    /* as it is now; every read of a live process is a system call */
	struct live_memory *live; /* what is behind that; NULL for a core file */
	VEC(struct mapping) mappings; /* by rising address */
	VEC(struct module *) modules;
	addr_t stack_start; /* the main thread's sp when the program began; 0 if unknown */
	const char *root;   /* a prefix that turns its paths into ours */
	pid_t tid;          /* a thread of it; 0 for a core file */
	struct strpool names;
};

/* NULL if nothing was mapped there. */
const struct mapping *space_mapping_at(const struct space *space, addr_t address);

/* No heap can be larger. */
uint64_t space_writable_size(const struct space *space);

/* Stands for the code at `address`, alike in all processes that map its binary. */
uint64_t space_digest(const struct space *space, addr_t address);

/* Whether the binary that is mapped at `address` has these bytes among its constants. */
bool space_has_constant(const struct space *space, addr_t address, const void *bytes, size_t size);

/* Opens a regular file that the process has named, as it would find it; -1 if that fails. */
int space_open_file(const struct space *space, const char *path);

/* The first `most` bytes of a file that the process has named; NULL if it cannot be read. */
char *space_read_text(const struct space *space, const char *path, size_t most);

/* Replaces the mappings, and adds a module for each binary that is new.  Modules
 * that are gone lose `mapped`, and stay until space_drop_unmapped. */
void space_update(struct space *space, struct binaries *binaries, const struct map_list *maps,
		  const struct file_places *places);
void space_drop_unmapped(struct space *space, struct binaries *binaries);
void space_deinit(struct space *space, struct binaries *binaries);
