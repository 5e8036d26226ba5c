/* names.h - what a frame's name tells, in a file that says nothing else about the frame. */
#pragma once

#include "formats/read/import.h"

enum profile_kind names_guess_kind(const char *name, const char *file);

/* The function that a frame of folded text stands for, and its line if the name holds that.
 * `name` comes from import_text(). */
struct profile_function names_parse_folded(struct import *import, const char *name, int64_t *line);
