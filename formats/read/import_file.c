/* Reads a file into memory, once it is known to be within the limits. */
#include "formats/read/import.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/read/screen.h"

typedef VEC(uint8_t) byte_buffer;

static void byte_buffer_guard(byte_buffer *buffer)
{
	free(buffer->items);
}

/* Reads to the end.  Either of `screen` and `kept` may be NULL. */
static bool read_through(FILE *file, struct screen *screen, byte_buffer *kept, struct err *err)
{
	uint8_t piece[1 << 16];

	while (!feof(file)) {
		size_t size = fread(piece, 1, sizeof piece, file);

		if (ferror(file))
			return err_set(err, "%s", strerror(errno));
		if (screen && !screen_feed(screen, piece, size, err))
			return false;
		if (!kept || !size)
			continue;
		if (!import_check_size(kept->count + size, err))
			return false;
		VEC_RESERVE(*kept, kept->count + size);
		memcpy(kept->items + kept->count, piece, size);
		kept->count += size;
	}
	return true;
}

static bool read_screened(FILE *file, byte_buffer *bytes, struct err *err)
{
	AUTO(screen) struct screen screen = { 0 };
	struct stat status;
	off_t start = ftello(file);

	/* A pipe can be read only once. */
	if (fstat(fileno(file), &status) || !S_ISREG(status.st_mode))
		return read_through(file, &screen, bytes, err);
	if (!import_check_size((size_t)status.st_size, err) ||
	    !read_through(file, &screen, NULL, err))
		return false;
	if (fseeko(file, start, SEEK_SET))
		return err_set(err, "%s", strerror(errno));
	return read_through(file, NULL, bytes, err);
}

bool import_file(struct import *import, FILE *file, struct err *err)
{
	AUTO(byte_buffer) byte_buffer bytes = { 0 };

	return read_screened(file, &bytes, err) &&
	       import_bytes(import, bytes.items, bytes.count, err);
}
