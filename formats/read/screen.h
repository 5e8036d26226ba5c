/* screen.h - refusing a file that is past a limit, before any memory is spent on it.
 *
 * The bytes pass through once, in pieces, and none is kept.  Damage is left to the readers. */
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include "formats/read/import.h"

/* Where a walk over protobuf's wire format has come to.  Positions count unpacked bytes. */
struct wire_walk {
	uint64_t number; /* the varint that is being read */
	unsigned shift;
	uint64_t tag; /* of the field whose value comes next, or 0 */
	uint64_t sample_end, skip_end;
	bool skipping_locations;
};

/* All zeroes is the start of a file. */
struct screen {
	size_t packed_size, size;
	bool is_gzip, is_damaged;
	z_stream gzip;

	enum import_content content;
	size_t depth, line_length;
	struct wire_walk wire;
};

/* The first piece must be long enough to tell what the file is, or be all of it. */
bool screen_feed(struct screen *screen, const uint8_t *bytes, size_t size, struct err *err);
void screen_guard(struct screen *screen);
