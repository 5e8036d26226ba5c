/* loaded.c - rebuilding a binary's file from the segments that were loaded. */
#include <string.h>
#include <sys/param.h>

#include "extract/elf/image_private.h"

enum {
	HEADER_MAX = 128,
	FILE_SIZE_MAX = 1 << 30,
	ABSENT_MAX = 64 << 20,
	PROBE_DISTANCE = 1 << 20,
};

/* Unreadable pages stay zero: a core file leaves some out. */
static void copy_segment(struct memory *memory, addr_t address, uint8_t *to, size_t size)
{
	if (mem_read(memory, address, to, size))
		return;
	for (size_t done = 0, piece; done < size; done += piece) {
		piece = MIN(size - done, PAGE - (address + done) % PAGE);
		if (!mem_read(memory, address + done, to + done, piece))
			memset(to + done, 0, piece);
	}
}

/* glibc adds the load bias to these entries in place; musl does not. */
static void unrelocate_dynamic(uint8_t *entries, size_t size, addr_t bias)
{
	static const int64_t pointers[] = { DT_SYMTAB,   DT_STRTAB, DT_HASH,
					    DT_GNU_HASH, DT_RELA,   DT_JMPREL };
	Elf64_Dyn entry;

	for (size_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
		memcpy(&entry, entries + at, sizeof entry);
		for (size_t i = 0; i < ARRAY_SIZE(pointers); i++)
			if (entry.d_tag == pointers[i] && entry.d_un.d_ptr >= bias)
				entry.d_un.d_ptr -= bias;
		memcpy(entries + at, &entry, sizeof entry);
	}
}

static bool fits(const Elf64_Phdr *segment, size_t size)
{
	return segment->p_offset <= size && segment->p_filesz <= size - segment->p_offset;
}

/* A damaged header must not cost more memory or time than the target has bytes to show for it. */
static bool is_mostly_present(struct memory *memory, const Elf64_Phdr *segment,
			      const Elf64_Phdr *end, addr_t bias, size_t size)
{
	uint64_t claimed = 0, present = 0;
	uint8_t byte;

	for (; segment < end; segment++) {
		if (segment->p_type != PT_LOAD || !fits(segment, size))
			continue;
		claimed += segment->p_filesz;
		for (uint64_t at = 0; at < segment->p_filesz; at += PROBE_DISTANCE)
			if (mem_u8(memory, bias + segment->p_vaddr + at, &byte))
				present += MIN(PROBE_DISTANCE, segment->p_filesz - at);
	}
	return MAX(claimed, size) <= MIN(present, size) + ABSENT_MAX;
}

struct image *image_open_memory(struct memory *memory, addr_t header, const char *path,
				struct err *err)
{
	Elf64_Ehdr file_header;
	Elf64_Phdr segments[HEADER_MAX];
	size_t size = sizeof file_header;
	addr_t first = UINT64_MAX;

	if (!mem_read(memory, header, &file_header, sizeof file_header) ||
	    memcmp(file_header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    file_header.e_ident[EI_CLASS] != ELFCLASS64 || file_header.e_phnum > HEADER_MAX ||
	    !mem_read(memory, header + file_header.e_phoff, segments,
		      file_header.e_phnum * sizeof *segments)) {
		err_set(err, "%s: no 64-bit ELF header in memory", path);
		return NULL;
	}
	const Elf64_Phdr *end = segments + file_header.e_phnum;
	for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
		if (segment->p_type != PT_LOAD || !fits(segment, FILE_SIZE_MAX))
			continue;
		size = MAX(size, segment->p_offset + segment->p_filesz);
		first = MIN(first, segment->p_vaddr - segment->p_offset);
	}

	addr_t bias = header - first;
	if (!is_mostly_present(memory, segments, end, bias, size)) {
		err_set(err, "%s: its segments are not in memory", path);
		return NULL;
	}

	uint8_t *file = xcalloc(size, 1);
	for (const Elf64_Phdr *segment = segments; segment < end; segment++)
		if (segment->p_type == PT_LOAD && fits(segment, size))
			copy_segment(memory, bias + segment->p_vaddr, file + segment->p_offset,
				     segment->p_filesz);
	for (const Elf64_Phdr *segment = segments; segment < end; segment++)
		if (segment->p_type == PT_DYNAMIC && fits(segment, size))
			unrelocate_dynamic(file + segment->p_offset, segment->p_filesz, bias);

	/* Section headers are not loaded. */
	file_header.e_shoff = file_header.e_shnum = file_header.e_shstrndx = 0;
	memcpy(file, &file_header, sizeof file_header);
	return image_open_buffer(file, size, path, err);
}
