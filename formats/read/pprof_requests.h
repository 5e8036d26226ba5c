/* pprof_requests.h - reading the counts of requests, which are lspy's own part of a pprof file. */
#pragma once

#include "formats/pprof.pb-c.h"
#include "formats/read/import.h"

/* Adds them to the import's profile.  Returns what is wrong with them, or NULL. */
const char *pprof_requests_read(struct import *import, const Pprof__Profile *file);
