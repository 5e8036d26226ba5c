/* pprof_values.h - which of a pprof file's values are taken. */
#pragma once

#include "formats/pprof.pb-c.h"
#include "formats/read/import.h"

/* What the file says of its values, with the texts looked up. */
struct pprof_types {
	const Pprof__Profile *file;
	const struct profile_value_type *all;
	const char *default_type, *period_unit; /* may be NULL */
	bool from_lspy;
};

struct pprof_values {
	size_t value_index, count_index; /* the latter is SIZE_MAX if there is no count */
	int64_t scale;                   /* from the file's unit of time to ours; 0 if not time */
	struct profile_info info;        /* for import_begin() */
};

/* For the first file of an import, it also sets import->other_types. */
bool pprof_values_choose(struct pprof_values *values, const struct pprof_types *types,
			 struct import *import, struct err *err);
