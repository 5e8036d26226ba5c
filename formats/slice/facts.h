/* facts.h - whose code each frame of a profile is.
 *
 * It is worked out from names, paths and labels alone, so that it holds for any profile. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/profile.h"

enum origin {
	ORIGIN_OWN,     /* a script of the application */
	ORIGIN_LIBRARY, /* a script of an installed library */
	ORIGIN_BUILTIN, /* a script's function that has no file, as one that is written in C */
	ORIGIN_MARKER,
	ORIGIN_RUNTIME,  /* native code of Lua or Ruby */
	ORIGIN_EMBEDDER, /* native code of a binary that holds both a runtime and its host */
	ORIGIN_LIBC,
	ORIGIN_NATIVE, /* any other: an extension, a library or the host */
};

/* The same for all the locations of one function in one binary. */
struct facts {
	struct profile_function function; /* with its package, and whether it is `own` */
	enum origin origin;
	const char *short_name, *short_file;
	const char *binary;  /* the file's name, or "".  Equal names have the same address. */
	bool nameless;       /* native, and without a symbol */
	bool is_lua_library; /* a function of Lua's standard library */
	bool blocks;         /* a function of libc that can sleep, which is worth a frame */

	/* The slice's patterns that it matches. */
	bool focused, hidden;
};

/* A location of the profile, or a frame that slicing adds. */
struct slice_frame {
	struct facts *facts;
	struct profile_location location;
	uint32_t copy;  /* its location in the new profile, once it is there */
	bool passes_on; /* see pass_through.h */
};

/* Root first. */
typedef VEC(struct slice_frame *) slice_stack;

struct frame_facts {
	struct slice_frame *frames; /* by the id of a location; an unused one has no facts */
	bool has_scripts;
	VEC(struct facts *) all;

	struct table added, bodies;
	struct strpool texts;
};

/* `peer` is as for slice_apply(). */
void frame_facts_init(struct frame_facts *all, const struct profile *profile,
		      const struct profile *peer);
void frame_facts_guard(struct frame_facts *all);

/* A frame that is not in the profile.  Equal names give the same frame. */
struct slice_frame *frame_facts_add(struct frame_facts *all, enum profile_kind kind,
				    const char *name);

/* A frame such as "cjson.encode [cjson.so]", for code without a symbol that a builtin runs. */
struct slice_frame *frame_facts_add_body(struct frame_facts *all, const struct facts *builtin,
					 const struct slice_frame *nameless);

static inline bool slice_frame_is_script(const struct slice_frame *frame)
{
	return profile_is_script(frame->facts->function.kind);
}

static inline bool slice_frame_is_native(const struct slice_frame *frame)
{
	return frame->facts->function.kind == PROFILE_NATIVE;
}
