/* json.h - writing a large JSON document one small jansson value at a time. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/alloc.h"

/* Takes `value`.  A profile's texts are valid UTF-8, so it is NULL only if memory ran out. */
static inline void json_emit(json_t *value, json_dump_callback_t write, void *out)
{
	if (!value)
		out_of_memory();
	json_dump_callback(value, write, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

static inline int json_write_bytes(const char *bytes, size_t size, void *out)
{
	fwrite(bytes, 1, size, out);
	return 0;
}

static inline void json_write(FILE *out, json_t *value)
{
	json_emit(value, json_write_bytes, out);
}

/* `before` is the JSON that leads up to the value, such as a comma and a key. */
static inline void json_write_after(FILE *out, const char *before, json_t *value)
{
	fputs(before, out);
	json_write(out, value);
}
