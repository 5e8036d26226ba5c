/* fde_index.h - which function each entry of .eh_frame describes.
 *
 * libdw gives rules but not function bounds, and the table in .eh_frame_hdr is
 * missing from static binaries, so the entries themselves are indexed.
 * Those that would make libdw allocate without bound are left out. */
#pragma once

#include "extract/elf/image_private.h"

struct fde {
	addr_t start;
	uint32_t size;
	uint32_t offset; /* in .eh_frame */
};

struct fde_index {
	addr_t eh_frame;
	VEC(struct fde) entries; /* by start */
};

void fde_index_build(struct fde_index *index, struct image *image);
const struct fde *fde_index_find(const struct fde_index *index, addr_t address);
