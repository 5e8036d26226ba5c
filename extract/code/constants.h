/* constants.h - the part of a binary's memory that nothing changes once it is loaded. */
#pragma once

#include "extract/elf/image.h"

/* Its memory has the read-only segments, and the addresses that the loader fills in. */
struct constants {
	struct memory memory;
	struct image *image;
};

struct constants constants_of(struct image *image);
