/* image.h - one ELF binary: its segments, symbols and unwind tables.
 *
 * Addresses here are the file's own virtual addresses, before any load bias.
 * Pointers that an image returns live as long as the image. */
#pragma once

#include <libelf.h>

#include "base/cpu.h"
#include "base/err.h"
#include "base/guard.h"
#include "base/memory.h"

struct image;

struct segment {
	struct addr_range range; /* in memory, with .bss */
	uint64_t file_offset, file_size;
	bool executable, writable;
};

struct segment segment_from_header(const Elf64_Phdr *header);

struct symbol {
	const char *name; /* mangled */
	addr_t address;
	uint64_t size;
};

struct image *image_open(const char *path, struct err *err);

/* Leaves `fd` to the caller.  `path` is only a name. */
struct image *image_open_fd(int fd, const char *path, struct err *err);

/* Rebuilds a binary from its loaded segments, given the address of its ELF
 * header.  It has no sections, and so no .symtab. */
struct image *image_open_memory(struct memory *memory, addr_t header, const char *path,
				struct err *err);

void image_destroy(struct image *image);
DEFINE_GUARD(image_destroy, struct image *)

const char *image_path(const struct image *image);
const struct cpu *image_cpu(const struct image *image);
Elf *image_elf(const struct image *image);
addr_t image_entry(const struct image *image);

/* In hex; empty if there is none. */
const char *image_build_id(const struct image *image);

/* The PT_LOAD segments, by rising address. */
const struct segment *image_segments(const struct image *image, size_t *count);

/* NULL if none has the address. */
const struct segment *image_segment_at(const struct image *image, addr_t address);

/* NULL unless all `size` bytes are in the file. */
const uint8_t *image_bytes(const struct image *image, addr_t address, size_t size);

/* The file's segments, unrelocated, as an address space. */
struct memory *image_memory(struct image *image);

/* The address of these bytes in read-only data; 0 if they are not there. */
addr_t image_find_constant(struct image *image, const void *wanted, size_t size);

/* A defined function or object of .dynsym or .symtab. */
bool image_find_symbol(struct image *image, const char *name, struct symbol *symbol);

/* The function symbol whose size covers `address`. */
bool image_symbol_at(struct image *image, addr_t address, struct symbol *symbol);

/* What the dynamic linker will write into a GOT or data slot. */
struct relocation {
	uint32_t type;      /* R_X86_64_* or R_AARCH64_* */
	const char *symbol; /* NULL if it names none */
	bool defined;       /* by this image, so that `value` holds */
	addr_t value;       /* the symbol's address or TLS offset, plus the addend */
};

bool image_relocation_at(struct image *image, addr_t slot, struct relocation *relocation);
