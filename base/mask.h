/* mask.h - the one rule for what may be a user's data, and its use on paths and names.
 *
 * What it finds becomes MASK_ID.  Each function writes a string of at most `size` bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MASK_ID ":id"

/* For the path of a URL: each segment that may be data, but for a format such as ".json". */
void mask_path(char *masked, size_t size, const char *path);

/* For a name that a program has made while it ran, such as a title or a thread's name: addresses,
 * tokens and long numbers.  A short number stays, as in "worker-12". */
void mask_name(char *masked, size_t size, const char *name);

/* Whether mask_name would leave it as it is. */
bool mask_keeps_name(const char *name);

/* Whether it is a path, or a place in a file such as "content_by_lua(nginx.conf:1200)". */
bool mask_names_a_file(const char *text);

/* For what a VM gives as the file of some code.  A program may pass any text for that, which is
 * masked as a name.  A path stays, since versions and hashes are usual in one. */
void mask_file(char *masked, size_t size, const char *file);
