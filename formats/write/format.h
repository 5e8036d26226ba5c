/* format.h - the table of writers. */
#pragma once

#include "formats/view/ranking.h"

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

/* The writers.  With a base, a line of folded text ends in the base's count, then the profile's. */
void firefox_write(FILE *out, const struct view *view);
void flamegraph_write(FILE *out, const struct view *view);
void folded_write(FILE *out, const struct view *view);
void page_write(FILE *out, const struct view *view);
void pprof_write(FILE *out, const struct view *view);
void speedscope_write(FILE *out, const struct view *view);
void summary_write(FILE *out, const struct view *view);

/* Whether the summary leaves out the time that sleeps outside any request. */
bool summary_skips_idle(const struct view *view);

/* The rows as one line of JSON, as docs/formats.md describes it.  A `limit` of 0 is none.  With
 * `order.noise`, the other side is the base. */
void summary_write_json(FILE *out, const struct ranking *ranking, const struct view *view,
			struct ranking_order order);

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
