/* collectors.h - knowing a garbage collector's entry by its code, in a stripped binary.
 *
 * LuaJIT and Ruby both have a flag that says that the collector runs.  The function that raises it
 * is where the collector begins. */
#pragma once

#include "extract/elf/image.h"
#include "extract/layout.h"

/* Whether the function around `address` raises the flag.  Unwind tables must be loaded. */
bool collectors_luajit_begins_at(struct image *image, const struct layout *layout, addr_t address);

/* The same, or whether it calls a small function that does so and returns. */
bool collectors_ruby_begins_at(struct image *image, const struct layout *layout, addr_t address);
