/* import.h - a profile being put together from files, none of which is trusted. */
#pragma once

#include "base/err.h"
#include "base/strpool.h"
#include "base/table.h"
#include "formats/profile.h"

/* The most that one file may hold, packed or unpacked. */
#define IMPORT_MAX_MIB 512
#define IMPORT_MAX_BYTES ((size_t)IMPORT_MAX_MIB << 20)

/* All zeroes is an empty one. */
struct import {
	struct profile *profile; /* NULL before the first file */
	size_t files;

	struct strpool texts;
	struct table functions;
};

/* Merges in pprof or folded text, gzipped or not.  After a failure, part of it may be in. */
bool import_bytes(struct import *import, const uint8_t *bytes, size_t size, struct err *err);
void import_guard(struct import *import);

/* The rest is for the readers. */

/* Starts a file.  It fails if the earlier ones measure something else. */
bool import_begin(struct import *import, const struct profile_info *info, struct err *err);

/* An escaped copy of `bytes` that lives as long as the import. */
const char *import_text(struct import *import, const void *bytes, size_t size);

/* Equal functions get equal ids.  The texts must come from import_text(). */
uint32_t import_function(struct import *import, const struct profile_function *function);

/* It takes the sample's `count` and `amount`, not its `values`. */
bool import_sample(struct import *import, const struct profile_sample *sample, struct err *err);

/* For files that do not say what kind a frame is. */
enum profile_kind import_guess_kind(const char *name, const char *file);
