/* gzip_stream.h - a stream that compresses into another. */
#pragma once

#include <stdio.h>

/* Closing it ends the gzip data and leaves `out` open.  A failure shows in ferror(out). */
FILE *gzip_stream_open(FILE *out);
