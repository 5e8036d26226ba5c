/* heap_profile.h - a census of the heaps of one process or several, as a profile. */
#pragma once

#include "base/resident.h"
#include "formats/profile.h"
#include "remote/target.h"

enum {
	HEAP_MEASURE_COUNT = CENSUS_OBJECTS + 1
};

struct heap_profile {
	struct profile *profile;
	struct resident resident;
	int processes;
	bool labels_pids;

	struct table locations;
	struct census sums[HEAP_MEASURE_COUNT]; /* Lua counts bytes, and Ruby objects. */
	bool has_changed;
};

void heap_profile_init(struct heap_profile *heap, bool labels_pids);
void heap_profile_guard(struct heap_profile *heap);

/* False, with nothing added, if there is no heap to read, or too little memory to spare. */
bool heap_profile_add(struct heap_profile *heap, struct target *target, struct err *err);

/* Adds comments that say where resident memory is, and how much of the heaps was accounted for. */
void heap_profile_finish(struct heap_profile *heap);
