/* debug_file.h - finding the symbols and DWARF that were split off a binary. */
#pragma once

#include "base/alloc.h"
#include "extract/elf/image.h"

struct debug_search {
	int root_fd;                /* the target's root folder, searched before ours; or -1 */
	const char *const *folders; /* --debug-dir, searched first */
	size_t folder_count;
	const int *shared_fd; /* a shared file that is at hand already; or NULL */

	/* Asked before DWARF is unpacked into memory.  May be NULL. */
	bool (*has_room)(uint64_t bytes);
};

enum {
	DEBUG_FILE_BUILD_ID_MAX = 64,
};

/* Where dwz moved the DWARF that a debug file has in common with others. */
struct shared_link {
	const char *path; /* It lives as long as the image. */
	char build_id[2 * DEBUG_FILE_BUILD_ID_MAX + 1];
};

/* The separate debug file, by build id or .gnu_debuglink, else the MiniDebugInfo inside `image`.
 * It has the same addresses.  NULL if there is none that is sure to belong to this very build.
 * No DWARF is read, so this is quick. */
struct image *debug_file_open(struct image *image, const struct debug_search *search);

/* False if `image` has no such link.  One that is damaged has an empty build id. */
bool debug_file_shared_link(const struct image *image, struct shared_link *link);

/* The file that a link in `image` leads to.  Returns a descriptor, or -1. */
int debug_file_open_shared(const struct image *image, const struct shared_link *link,
			   const struct debug_search *search);

bool debug_file_has_build_id(int fd, const char *hex);

/* The section of DWARF's entries, under either name.  `image` may be NULL. */
Elf_Scn *debug_file_info_section(const struct image *image);

/* What the compressed sections claim to hold. */
uint64_t debug_file_unpacked_bytes(const struct image *image);

/* Unpacks the compressed sections, one by one so that their packed bytes leave memory at once.
 * False if they would grow more than any real DWARF does: then keep the image from libdw. */
bool debug_file_unpack(struct image *image);

/* Lets the code and data that have been read leave memory; they come back from the file on use. */
void debug_file_make_room(struct image *image);
