#include "formats/read/screen.h"

#include <sys/param.h>

enum {
	LINE_MAX_MIB = 64,

	WIRE_VARINT = 0,
	WIRE_FIXED_64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED_32 = 5,
	WIRE_TYPE_BITS = 3,
	VARINT_MORE = 0x80,
	VARINT_BITS = 7,

	/* As in pprof.proto. */
	FIELD_SAMPLES = 2,
	FIELD_LOCATIONS = 1,
};

static bool screen_text(struct screen *screen, const uint8_t *bytes, size_t size, struct err *err)
{
	size_t depth = screen->depth, length = screen->line_length;

	for (size_t i = 0; i < size && depth < IMPORT_MAX_DEPTH; i++) {
		if (bytes[i] == '\n' || bytes[i] == '\r')
			depth = length = 0;
		else if (bytes[i] == ';')
			depth++;
		length++;
	}
	screen->depth = depth;
	screen->line_length = length;
	if (length >> 20 >= LINE_MAX_MIB)
		return err_set(err, "too large: it has a line of over %d MiB", LINE_MAX_MIB);
	return import_check_depth(depth + 1, err);
}

static unsigned wire_type(uint64_t tag)
{
	return tag & ((1 << WIRE_TYPE_BITS) - 1);
}

static void take_tag(struct screen *screen, uint64_t tag, uint64_t position)
{
	struct wire_walk *wire = &screen->wire;

	wire->skipping_locations = false;
	if (!(tag >> WIRE_TYPE_BITS))
		screen->content = IMPORT_FOREIGN;
	else if (wire_type(tag) == WIRE_FIXED_64)
		wire->skip_end = position + sizeof(uint64_t);
	else if (wire_type(tag) == WIRE_FIXED_32)
		wire->skip_end = position + sizeof(uint32_t);
	else
		wire->tag = tag;
}

/* A sample's locations come each in a field of its own, or packed into one. */
static void take_value(struct screen *screen, uint64_t value, uint64_t position)
{
	struct wire_walk *wire = &screen->wire;
	uint64_t field = wire->tag >> WIRE_TYPE_BITS;
	uint64_t end = position + MIN(value, IMPORT_MAX_BYTES);
	bool in_sample = position <= wire->sample_end;
	bool is_location = in_sample && field == FIELD_LOCATIONS;

	if (wire_type(wire->tag) != WIRE_BYTES) {
		screen->depth += is_location ? 1 : 0;
	} else if (!in_sample && field == FIELD_SAMPLES) {
		wire->sample_end = end;
		screen->depth = 0;
	} else {
		wire->skip_end = end;
		wire->skipping_locations = is_location;
	}
	wire->tag = 0;
}

/* `position` is that of the byte's end. */
static void take_byte(struct screen *screen, uint8_t byte, uint64_t position)
{
	struct wire_walk *wire = &screen->wire;
	bool ends_number = !(byte & VARINT_MORE);

	if (position <= wire->skip_end) {
		if (wire->skipping_locations && ends_number)
			screen->depth++;
		return;
	}
	if (wire->shift < 64) {
		wire->number |= (uint64_t)(byte & ~VARINT_MORE) << wire->shift;
		wire->shift += VARINT_BITS;
	}
	if (!ends_number)
		return;
	if (wire->tag)
		take_value(screen, wire->number, position);
	else
		take_tag(screen, wire->number, position);
	wire->number = 0;
	wire->shift = 0;
}

static bool screen_unpacked(struct screen *screen, const uint8_t *bytes, size_t size,
			    struct err *err)
{
	size_t start = screen->size;

	if (!start)
		screen->content = import_sniff(bytes, size);
	screen->size += size;
	if (screen->size > IMPORT_MAX_BYTES)
		return err_set(err, "too large: it unpacks to over %d MiB", IMPORT_MAX_MIB);
	if (screen->content == IMPORT_TEXT)
		return screen_text(screen, bytes, size, err);
	for (size_t i = 0; i < size && screen->content == IMPORT_PPROF; i++) {
		take_byte(screen, bytes[i], start + i + 1);
		if (screen->depth > IMPORT_MAX_DEPTH)
			break;
	}
	return import_check_depth(screen->depth, err);
}

static bool screen_gzip(struct screen *screen, const uint8_t *bytes, size_t size, struct err *err)
{
	z_stream *gzip = &screen->gzip;
	uint8_t unpacked[1 << 16];

	gzip->next_in = bytes;
	gzip->avail_in = (uInt)size;
	while (gzip->avail_in && !screen->is_damaged) {
		gzip->next_out = unpacked;
		gzip->avail_out = sizeof unpacked;

		int status = inflate(gzip, Z_NO_FLUSH);
		if (!screen_unpacked(screen, unpacked, sizeof unpacked - gzip->avail_out, err))
			return false;
		if (status == Z_STREAM_END)
			inflateReset(gzip);
		else if (status != Z_OK)
			screen->is_damaged = true;
	}
	return true;
}

bool screen_feed(struct screen *screen, const uint8_t *bytes, size_t size, struct err *err)
{
	if (!screen->packed_size && import_is_gzip(bytes, size)) {
		screen->is_gzip = true;
		if (inflateInit2(&screen->gzip, MAX_WBITS + 16) != Z_OK)
			out_of_memory();
	}
	screen->packed_size += size;
	if (!import_check_size(screen->packed_size, err))
		return false;
	if (screen->is_gzip)
		return screen_gzip(screen, bytes, size, err);
	return screen_unpacked(screen, bytes, size, err);
}

void screen_guard(struct screen *screen)
{
	if (screen->is_gzip)
		inflateEnd(&screen->gzip);
}
