/* output.h - where a profile goes, and getting it there whole. */
#pragma once

#include "base/alloc.h"
#include "base/err.h"
#include "formats/write/format.h"

#define OUTPUT_FORMAT_CHOICES "pprof html flamegraph folded speedscope firefox summary"

/* All zeroes is the default: one pprof file in the current folder. */
struct outputs {
	text_list paths;                                 /* -o; "-" is standard output */
	const char *format;                              /* -f */
	bool thread_roots;                               /* -t */
	const struct profile *base;                      /* --diff */
	const struct resident *resident, *base_resident; /* as a view has them */
	size_t row_limit;                                /* --limit */
	bool is_limit_given;
	struct slice slice;
	bool json;      /* -j */
	int columns;    /* of the terminal, if a table goes to one */
	bool no_rescue; /* after a failure, do not save elsewhere */
	bool no_viewer_hint;
	bool no_pprof_hint; /* The caller offers a command for that file. */
	bool is_interim;    /* sampling waits for it, so it does not wait for a reader */
};

/* Finds what would go wrong with saving, before any time is spent. */
bool outputs_check(struct outputs *outputs, struct err *err);

/* Writes every output, sliced as its format needs, and says so.  Without a path, the file is
 * `default_stem` plus the format's suffix.  An output that fails makes it return false, even if the
 * profile could be saved elsewhere; the error's hint then says where. */
bool outputs_save(const struct outputs *outputs, const struct profile *profile,
		  const char *default_stem, struct err *err);

/* The format of `path`, which is NULL for the default file.  Call outputs_check() first. */
const struct format *outputs_format(const struct outputs *outputs, const char *path);

/* A malloc'd copy of `path` that can be pasted into a shell. */
char *output_quote_path(const char *path);

/* Whether any of the formats shows the times of samples. */
bool outputs_need_timeline(const struct outputs *outputs);

/* It leaves the slice to its owner. */
void outputs_deinit(struct outputs *outputs);

/* Whether a format that other text would spoil goes to standard output. */
bool outputs_need_standard_output(const struct outputs *outputs);
