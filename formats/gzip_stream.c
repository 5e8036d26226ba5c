#include "formats/gzip_stream.h"

#define ZLIB_CONST
#include <stdint.h>
#include <zlib.h>

#include "base/alloc.h"

enum {
	GZIP_WINDOW_BITS = MAX_WBITS + 16,
	DEFAULT_MEMORY_LEVEL = 8,
};

struct gzip_stream {
	FILE *out;
	z_stream gzip;
};

static void compress_into(struct gzip_stream *stream, const char *bytes, size_t size, int flush)
{
	uint8_t packed[4096];

	stream->gzip.next_in = (const uint8_t *)bytes;
	stream->gzip.avail_in = (uInt)size;
	do {
		stream->gzip.next_out = packed;
		stream->gzip.avail_out = sizeof packed;
		deflate(&stream->gzip, flush);
		fwrite(packed, 1, sizeof packed - stream->gzip.avail_out, stream->out);
	} while (!stream->gzip.avail_out);
}

static ssize_t write_bytes(void *stream, const char *bytes, size_t size)
{
	compress_into(stream, bytes, size, Z_NO_FLUSH);
	return (ssize_t)size;
}

static int finish(void *cookie)
{
	struct gzip_stream *stream = cookie;

	compress_into(stream, NULL, 0, Z_FINISH);
	deflateEnd(&stream->gzip);
	free(stream);
	return 0;
}

FILE *gzip_stream_open(FILE *out)
{
	struct gzip_stream *stream = xcalloc(1, sizeof *stream);
	int status = deflateInit2(&stream->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
				  GZIP_WINDOW_BITS, DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
	FILE *file = fopencookie(stream, "w",
				 (cookie_io_functions_t){ .write = write_bytes, .close = finish });

	if (status != Z_OK || !file)
		out_of_memory();
	stream->out = out;
	return file;
}
