#include "remote/native/libunwind_tables.h"

#include <dwarf.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>

enum {
	HEADER_VERSION = 1,
};

/* The start of .eh_frame_hdr, as all linkers write it.  Addresses are distances from there. */
struct table_header {
	uint8_t format[4]; /* the version, and how each of the rest is encoded */
	int32_t eh_frame;
	uint32_t count;
	int32_t first_function, first_fde;
};

static const uint8_t usual_format[] = { HEADER_VERSION, DW_EH_PE_pcrel | DW_EH_PE_sdata4,
					DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4 };

/* The last one of its type, which is the one that libunwind takes. */
static bool find_program_header(const struct image *image, uint32_t type, GElf_Phdr *found)
{
	GElf_Phdr header;

	found->p_type = PT_NULL;
	for (int i = 0; gelf_getphdr(image_elf(image), i, &header); i++)
		if (header.p_type == type)
			*found = header;
	return found->p_type == type;
}

bool search_table_find(const struct module *module, struct search_table *table)
{
	struct table_header header;
	GElf_Phdr segment;

	if (!find_program_header(module->image, PT_GNU_EH_FRAME, &segment) ||
	    !mem_read(image_memory(module->image), segment.p_vaddr, &header, sizeof header) ||
	    memcmp(header.format, usual_format, sizeof usual_format) != 0)
		return false;
	table->header = module->bias + segment.p_vaddr;
	table->entries = table->header + offsetof(struct table_header, first_function);
	table->count = header.count;
	table->first_function = table->header + (addr_t)header.first_function;
	return header.count;
}

/* The loader goes by a segment's address, and libunwind by its offset, which it does not check. */
static bool offset_is_true(const struct image *image, uint32_t type)
{
	const uint8_t *file = (const uint8_t *)elf_rawfile(image_elf(image), NULL);
	GElf_Phdr segment;

	if (!find_program_header(image, type, &segment))
		return true;

	const uint8_t *bytes = image_bytes(image, segment.p_vaddr, segment.p_filesz);
	return bytes && (uint64_t)(bytes - file) == segment.p_offset;
}

static bool code_starts_on_a_page(const struct image *image)
{
	size_t count;
	const struct segment *segments = image_segments(image, &count);

	for (size_t i = 0; i < count; i++)
		if (segments[i].executable && segments[i].file_offset % PAGE)
			return false;
	return true;
}

static bool is_mapped_file(const struct module *module, int tid)
{
	AUTO(free) char *path = xasprintf("/proc/%d/root%s", tid, image_path(module->image));
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) &&
	       status.st_ino == module->binary->inode;
}

bool search_table_is_in_reach(const struct module *module, int tid)
{
	return tid && is_mapped_file(module, tid) && code_starts_on_a_page(module->image) &&
	       offset_is_true(module->image, PT_GNU_EH_FRAME) &&
	       offset_is_true(module->image, PT_DYNAMIC);
}
