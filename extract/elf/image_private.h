/* image_private.h - the inside of an image, for the files of this folder. */
#pragma once

#include <elf.h>

#include "base/alloc.h"
#include "base/cache.h"
#include "extract/elf/image.h"

struct image {
	char *path;
	uint8_t *file;
	size_t file_size;
	bool mapped; /* `file` comes from mmap, not malloc */
	Elf *elf;
	const struct cpu *cpu;
	addr_t entry;
	char build_id[2 * 64 + 1];
	VEC(struct segment) segments;
	struct addr_range dynamic;
	addr_t eh_frame_hdr;
	struct memory memory;

	uint64_t absent_constant; /* a hash of the last one that was not found */

	VEC(Elf64_Rela) relocations; /* by slot; read on first use */

	/* Each is built on first use, by a file that leaves a way to free it. */
	struct symbols *symbols;
	struct cfi *cfi;
	void (*free_symbols)(struct symbols *symbols);
	void (*free_cfi)(struct cfi *cfi);
};

/* Takes `file`, which is from malloc. */
struct image *image_open_buffer(uint8_t *file, size_t size, const char *path, struct err *err);

/* The bytes from `address` to the end of its segment's part of the file. */
const uint8_t *image_bytes_from(const struct image *image, addr_t address, size_t *size);

/* NULL unless the range is inside the file. */
const uint8_t *image_file_bytes(const struct image *image, uint64_t offset, uint64_t size);

/* NULL unless the file has the section's bytes. */
Elf_Scn *section_named(Elf *elf, const char *name);

/* The value of a tag in the dynamic section; 0 if it is absent. */
uint64_t image_dynamic(const struct image *image, int64_t tag);

/* Entry `index` of .dynsym and its name.  NULL if there is none. */
const char *symbols_dynamic(struct image *image, size_t index, Elf64_Sym *entry);
