/* pprof.h - the pprof format, which is the only one that lspy stores without loss.
 *
 * pprof has no field for the kind of a frame, so script frames and markers belong to
 * mappings with names such as "[lua]".  Those survive other tools' merging and filtering. */
#pragma once

#include "formats/read/import.h"
#include "formats/view.h"

/* Raised only when older releases would misread the files. */
#define PPROF_FORMAT_VERSION 1

/* The version follows this in a comment, which the pprof tool hides because of the "#". */
#define PPROF_VERSION_COMMENT "#lspy-format "
#define PPROF_PROGRAM_COMMENT "#lspy-program "

struct pprof_kind {
	const char *mapping;
	enum profile_kind kind;
	bool compiled;
};

/* Ends with a row without a mapping. */
extern const struct pprof_kind pprof_kinds[];

/* `bytes` are not compressed. */
bool pprof_read(struct import *import, const uint8_t *bytes, size_t size, struct err *err);

void pprof_write(FILE *out, const struct view *view);

/* How to write a part of a profile for a server. */
struct pprof_part {
	size_t samples, depth, unpacked_bytes; /* the most that it accepts */
	int64_t start_unix_ns;

	/* It may change or remove a sample's labels, and returns how many are left.  May be NULL.
	 */
	size_t (*change_labels)(void *context, struct profile_label *labels, size_t count);
	void *context;
};

/* Writes the samples after `cursor` as a profile of their own, until a limit is reached.
 * Of a stack that is too deep, the leaf end is kept.  The timeline is left out. */
void pprof_write_part(FILE *out, const struct profile *profile, struct profile_cursor *cursor,
		      const struct pprof_part *part);
