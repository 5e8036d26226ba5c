/* import.h - a profile being put together from files, none of which is trusted. */
#pragma once

#include "base/err.h"
#include "base/strpool.h"
#include "base/table.h"
#include "formats/profile.h"

/* The most that one file may hold, packed or unpacked. */
#define IMPORT_MAX_MIB 512
#define IMPORT_MAX_BYTES ((size_t)IMPORT_MAX_MIB << 20)

/* In frames: twice what `lspy record --max-depth` allows, since inlined functions add to that. */
#define IMPORT_MAX_DEPTH 200000

/* Times since 1970 and lengths of time stay below this, so that sums of them do not overflow. */
#define IMPORT_MAX_NS (INT64_C(1) << 62)

/* All zeroes is an empty one. */
struct import {
	struct profile *profile; /* NULL before the first file */
	size_t files, files_with_requests;

	/* Where the first counts of folded text with two go.  If it is NULL, that is refused. */
	struct import *base;

	/* If it is set, it pairs the Lua functions of each file with those of earlier ones. */
	struct matcher *matcher;
	bool is_base;

	/* Which of a pprof file's values to take.  If NULL, that of the files before, or of `peer`.
	 */
	const char *sample_type;
	const struct import *peer;
	const char
		*other_types; /* those that the first file of another tool has besides, or NULL */

	int64_t scale; /* what the current file's values are multiplied by */

	dated_comments comments;            /* of all files */
	int64_t start_unix_ns, duration_ns; /* of the current file */

	struct strpool texts, endpoints;
	struct table functions;
};

/* Merges in pprof or folded text, gzipped or not.  After a failure, part of it may be in. */
bool import_bytes(struct import *import, const uint8_t *bytes, size_t size, struct err *err);

/* The same.  A file that is past a limit is refused before it is held in memory. */
bool import_file(struct import *import, FILE *file, struct err *err);

void import_guard(struct import *import);

/* Whether two profiles measure the same.  If one counts fractions, the other is made to. */
bool import_match_units(struct profile *one, struct profile *other);

/* The rest is for the readers. */

enum import_content {
	IMPORT_TEXT,
	IMPORT_PPROF,
	IMPORT_FOREIGN,
};

/* Both look at the first bytes; the second, of what has been unpacked. */
bool import_is_gzip(const uint8_t *bytes, size_t size);
enum import_content import_sniff(const uint8_t *bytes, size_t size);

bool import_check_size(size_t bytes, struct err *err);
bool import_check_depth(size_t frames, struct err *err);

/* Starts a file.  It fails if the earlier ones measure something else.  If the file also counts
 * things, as a heap does its objects, info->value_types is the type of that count. */
bool import_begin(struct import *import, const struct profile_info *info, struct err *err);

/* `text` comes from import_text(). */
void import_comment(struct import *import, const char *text);

/* An escaped copy of `bytes` that lives as long as the import. */
const char *import_text(struct import *import, const void *bytes, size_t size);

/* Equal functions get equal ids.  The texts must come from import_text(). */
uint32_t import_function(struct import *import, const struct profile_function *function);

/* It takes the sample's `count` and `amount`, not its `values`.  `*number` becomes the
 * sample's, or 0 if it is empty. */
bool import_sample(struct import *import, const struct profile_sample *sample, uint32_t *number,
		   struct err *err);

/* The readers.  Neither takes compressed bytes. */
bool pprof_read(struct import *import, const uint8_t *bytes, size_t size, struct err *err);

/* One stack to a line: "root;caller;leaf COUNT".  `text` is UTF-8, or is taken byte by byte.  If
 * every line has two counts, the first goes to import->base. */
bool folded_read(struct import *import, const char *text, size_t size, struct err *err);
