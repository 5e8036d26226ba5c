/* label_paths.h - labels that the user has chosen, and where in the program their values are.
 *
 * A path is a fixed root and then keys.  It is followed by reading, and never calls anything. */
#pragma once

#include "base/err.h"
#include "remote/labels.h"

enum {
	PATH_KEYS_MAX = 8,
	PATH_KEY_SIZE = 64,
};

enum path_root {
	PATH_LUA_GLOBALS,
	PATH_NGINX_CONTEXT, /* ngx.ctx */
	PATH_RACK_ENV,
	PATH_FIBER_LOCALS, /* Thread.current */
};

struct path_key {
	enum {
		PATH_KEY_NAME, /* a string, or a symbol */
		PATH_KEY_INDEX,
		PATH_KEY_IVAR,
	} kind;
	char text[PATH_KEY_SIZE];
	uint32_t index;
};

struct label_path {
	char name[PATH_KEY_SIZE];
	enum label_key label; /* its place among a sample's labels */
	enum path_root root;
	struct path_key keys[PATH_KEYS_MAX];
	size_t key_count; /* at least 1 */
};

/* All zeroes has none. */
struct label_paths {
	struct label_path items[CHOSEN_LABELS_MAX];
	size_t count;
};

/* Takes NAME=PATH. */
bool label_paths_add(struct label_paths *paths, const char *text, struct err *err);

/* The path with that root which follows `after`, or the first if that is NULL.  `paths` may be
 * NULL. */
const struct label_path *label_paths_next(const struct label_paths *paths, enum path_root root,
					  const struct label_path *after);

/* Sets the path's label to `size` bytes of the target's.  A long value is cut. */
void label_path_set(const struct label_path *path, struct labels *labels, const char *value,
		    size_t size);
