/* web_data.h - a model as the JSON that web/data.js reads and describes.
 *
 * It has no <, > or &, so it can stand as it is in HTML and in XML. */
#pragma once

#include <jansson.h>

#include "formats/write/web_model.h"

/* The members of an object, without its braces. */
void web_data_write(FILE *out, const struct web_model *model);

/* Adds a member after others.  It takes `value`. */
void web_data_add(FILE *out, const char *name, json_t *value);

/* A number of an array, after a comma unless it `is_first`. */
void web_data_write_number(FILE *out, int64_t number, bool is_first);

/* A malloc'd line such as "A slice of the profile: --app", or "". */
char *web_describe_slice(const struct view *view);

/* Text between the tags of HTML or XML. */
void web_write_text(FILE *out, const char *text);
