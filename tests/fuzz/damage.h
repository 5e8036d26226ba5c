/* damage.h - reading a fuzz input as a list of changes to something real.
 *
 * Random bytes would fail a reader's first check.  So a target notes which bytes a clean run
 * depends on, and each input changes a few of those: to a limit, to a near value, or to another
 * site's address or content, which makes cycles and objects of the wrong type. */
#pragma once

#include "base/memory.h"

/* Marks bytes as worth changing.  Each site is as likely as any other, whatever its size. */
void damage_add_site(addr_t address, size_t size);

/* Passes reads on to `source`, and marks those of up to `largest` bytes. */
struct damage_spy {
	struct memory memory, *source;
	size_t largest;
};

struct damage_spy damage_spy(struct memory *source, size_t largest);

/* Ends the marking.  `clean` gives the undamaged bytes, from now on. */
void damage_begin(struct memory *clean);

/* Makes this input the current damage.  Returns bits of it that a target may use as it likes. */
unsigned damage_choose(const uint8_t *bytes, size_t size);

/* Changes a copy of the bytes at `address`. */
void damage_apply(addr_t address, void *copy, size_t size);

/* Takes that back. */
void damage_undo(addr_t address, void *copy, size_t size);

size_t damage_mutate(uint8_t *bytes, size_t size, size_t room, unsigned seed);
