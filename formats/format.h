/* format.h - the table of writers. */
#pragma once

#include "formats/view.h"

struct format {
	const char *names[4];    /* the first is the proper one; NULL ends them */
	const char *suffixes[5]; /* likewise */
	const char *viewer;      /* a command that shows such a file */
	bool binary;
	bool compares; /* it can show a view that has a base */
	bool needs_timeline;
	bool gzips; /* a file whose name ends in .gz is compressed */
	enum slice_purpose purpose;

	/* A failure shows in ferror(out). */
	void (*write)(FILE *out, const struct view *view);
};

/* pprof comes first.  Ends with a row without names. */
extern const struct format formats[];

/* Both return NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

/* Where the suffix of `path` begins: a format's, else from the last dot, else at its end. */
const char *format_suffix_in(const char *path);
