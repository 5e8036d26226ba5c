/* lines.h - from an address to its source: file, line and inlined functions, by DWARF. */
#pragma once

#include "extract/elf/debug_file.h"

struct lines;

/* The texts live as long as the lines. */
struct source_frame {
	const char *name; /* mangled, if DWARF has that; NULL if it knows no function here */
	const char *file; /* may be NULL */
	int line, first_line;
};

/* Reads the DWARF of `image`, or else of its debug file, which may be NULL.  Both must outlive the
 * result.  NULL if there is none, or, with `err` set, if it cannot be read.  Packed DWARF is
 * unpacked now, which takes time and memory. */
struct lines *lines_open(struct image *image, struct image *debug_file,
			 const struct debug_search *search, struct err *err);
void lines_destroy(struct lines *lines);
DEFINE_GUARD(lines_destroy, struct lines *)

#define LINES_MAX_FRAMES 64

/* The functions that are active at `address`: the innermost inlined one first, and the one that
 * was really called last.  Returns how many; 0 if DWARF does not cover the address, or has proved
 * unreasonably costly.  For a caller, pass an address inside the call instruction. */
size_t lines_at(struct lines *lines, addr_t address, struct source_frame frames[LINES_MAX_FRAMES]);

/* Whether there is DWARF to open.  `debug_file` may be NULL. */
bool lines_exist(struct image *image, struct image *debug_file);
