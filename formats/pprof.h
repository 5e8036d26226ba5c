/* pprof.h - the pprof format, which is the only one that lspy stores without loss.
 *
 * pprof has no field for the kind of a frame, so script frames and markers belong to
 * mappings with names such as "[lua]".  Those survive other tools' merging and filtering. */
#pragma once

#include "formats/profile.h"

/* Raised only when older releases would misread the files. */
#define PPROF_FORMAT_VERSION 1

/* The version follows this in a comment, which the pprof tool hides because of the "#". */
#define PPROF_COMMENT_PREFIX "#lspy-"
#define PPROF_VERSION_COMMENT "#lspy-format "
#define PPROF_PROGRAM_COMMENT "#lspy-program "

/* With this comment, a sample of wall time that has no `wait` label was running. */
#define PPROF_WAITS_COMMENT "#lspy-waits"

struct pprof_kind {
	const char *mapping;
	enum profile_kind kind;
	bool compiled;
};

/* Ends with a row without a mapping. */
extern const struct pprof_kind pprof_kinds[];
