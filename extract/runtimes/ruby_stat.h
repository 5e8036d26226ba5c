/* ruby_stat.h - where CRuby keeps the symbols that GC.stat compares its argument with.
 *
 * They are made at the first call of GC.stat, which may never come.  With made-up symbols in their
 * place, rb_gc_stat() can be evaluated for any key, and its loads show where that counter is. */
#pragma once

#include "base/alloc.h"
#include "extract/elf/image.h"

enum {
	RUBY_STAT_NAME_SIZE = 48,
};

struct ruby_stat_key {
	char name[RUBY_STAT_NAME_SIZE];
	addr_t cell;
};

struct ruby_stat {
	addr_t function; /* rb_gc_stat */
	VEC(struct ruby_stat_key) keys;
};

/* Addresses are the image's.  It finds no keys if the code has another shape. */
void ruby_stat_find(struct image *image, struct ruby_stat *stat);
