/* constants.c - searching a binary's read-only data. */
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/hash.h"
#include "extract/elf/image_private.h"

enum {
	CHUNK = 1 << 20,
};

/* Every binary of a target is searched, and its pages must not count as lspy's memory. */
static void drop_pages(const struct image *image, const uint8_t *start, size_t size)
{
	size_t slack = (uintptr_t)start % PAGE;

	if (image->mapped)
		madvise((void *)(start - slack), size + slack, MADV_DONTNEED);
}

static addr_t search(const struct image *image, addr_t start, uint64_t length, const void *wanted,
		     size_t size)
{
	const uint8_t *bytes = image_bytes(image, start, length);

	for (uint64_t at = 0; bytes && at < length; at += CHUNK) {
		size_t span = MIN(length - at, CHUNK + size);
		const uint8_t *found = memmem(bytes + at, span, wanted, size);

		drop_pages(image, bytes + at, span);
		if (found)
			return start + (found - bytes);
	}
	return 0;
}

static addr_t search_constants(const struct image *image, const void *wanted, size_t size)
{
	GElf_Shdr header;
	addr_t found = 0;

	if (gelf_getshdr(section_named(image->elf, ".rodata"), &header))
		return search(image, header.sh_addr, header.sh_size, wanted, size);
	for (size_t i = 0; !found && i < image->segments.count; i++)
		if (!image->segments.items[i].writable)
			found = search(image, image->segments.items[i].range.start,
				       image->segments.items[i].file_size, wanted, size);
	return found;
}

/* Runtimes that are related ask the same question, one after the other. */
addr_t image_find_constant(struct image *image, const void *wanted, size_t size)
{
	uint64_t hash = hash_bytes(0, wanted, size);

	if (hash == image->absent_constant)
		return 0;

	addr_t found = search_constants(image, wanted, size);
	if (!found)
		image->absent_constant = hash;
	return found;
}
