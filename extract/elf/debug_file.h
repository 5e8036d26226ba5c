/* debug_file.h - finding the symbols and DWARF that were split off a binary. */
#pragma once

#include "base/alloc.h"
#include "extract/elf/image.h"

struct debug_search {
	int root_fd;                /* the target's root folder, searched before ours; or -1 */
	const char *const *folders; /* --debug-dir, searched first */
	size_t folder_count;
};

/* The separate debug file, by build id or .gnu_debuglink, else the MiniDebugInfo inside `image`.
 * It has the same addresses.  NULL if there is none that is sure to belong to this very build.
 * No DWARF is read, so this is quick. */
struct image *debug_file_open(struct image *image, const struct debug_search *search);

/* The file that dwz moved shared DWARF into, named by `path` and `build_id` (in hex) in the debug
 * file `image`.  Returns a descriptor, or -1. */
int debug_file_open_shared(const struct image *image, const char *path, const char *build_id,
			   const struct debug_search *search);

/* The section of that name, if its bytes are in the file. */
Elf_Scn *debug_file_section(const struct image *image, const char *name);

/* Unpacks the compressed sections, one by one so that their packed bytes leave memory at once.
 * False if they would grow more than any real DWARF does: then keep the image from libdw. */
bool debug_file_unpack(struct image *image);

/* Lets the code and data that have been read leave memory; they come back from the file on use. */
void debug_file_make_room(struct image *image);
