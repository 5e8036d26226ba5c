/* paths.h - what a script's path tells: whose code it is, and a short name for it. */
#pragma once

#include "base/strpool.h"
#include "formats/profile.h"

struct path_info {
	const char *short_path; /* such as "activerecord/relation.rb" */
	const char *package;    /* NULL if the path does not tell */
	bool is_library;
};

/* The files of one profile or dump, each described once. */
struct path_survey {
	struct strpool *pool;
	struct table files, short_paths;
};

struct path_survey path_survey_in(struct strpool *pool);
void path_survey_guard(struct path_survey *survey);

/* As path_describe().  The result is valid until the next call. */
struct path_info *path_survey_add(struct path_survey *survey, const char *path,
				  enum profile_kind kind);

/* Whether several of the files would get this short path, and so come to look like one. */
bool path_survey_is_ambiguous(const struct path_survey *survey, const char *short_path);

/* Where `path` stands in a name such as "f (path:3)" or "<main> (path)"; or NULL. */
const char *path_within_name(const char *name, const char *path);

/* `name` in `pool`, with `short_path` where it has `path`. */
const char *path_shorten_name(struct strpool *pool, const char *name, const char *path,
			      const char *short_path);

/* Whether it is empty, or stands for code that is built into the runtime or was evaluated. */
bool path_is_builtin(const char *path);

/* A malloc'd "name  path:line"; or "name (path:line)" for a name that ends in " (path)". */
char *path_name_with_line(const char *name, const char *path, int64_t line);

/* It looks at the text alone, so the answer is the same on every machine.  The texts of the
 * result are in `pool`. */
struct path_info path_describe(struct strpool *pool, const char *path, enum profile_kind kind);

/* The top name of the Lua module in `path`, if a function's name such as "shop.cart.total"
 * spells the end of that path.  Otherwise NULL. */
const char *path_module_named_by(struct strpool *pool, const char *path, const char *function);

/* The first folder of `path`, or its file's name up to the first dot. */
const char *path_top_name(struct strpool *pool, const char *path);
