/* flame_colours.h - the colours of a flame graph, and its legend.
 *
 * The application's own code has strong colours.  Each of the largest libraries has a pale one. */
#pragma once

#include "formats/profile.h"

enum flame_style {
	FLAME_LUA,
	FLAME_RUBY,
	FLAME_COMPILED,
	FLAME_NATIVE,
	FLAME_COLLECTOR,
	FLAME_WAITING,
	FLAME_MARKER,
	FLAME_FIRST_PACKAGE,
	FLAME_OTHER_PACKAGES = FLAME_FIRST_PACKAGE + 6,
	FLAME_GREW,
	FLAME_SHRANK,
	FLAME_SAME,
	FLAME_STYLES
};

struct flame_colours {
	const char *legends[FLAME_STYLES]; /* NULL for a style that the legend leaves out */
	bool compares;
};

/* `profile` must have been sliced, and must outlive the legends. */
void flame_colours_init(struct flame_colours *colours, const struct profile *profile,
			bool compares);

/* The style of a frame whose caller has the style `caller`.  It is added to the legend. */
enum flame_style flame_style_of(struct flame_colours *colours,
				const struct profile_function *function, bool compiled,
				enum flame_style caller);

/* 0xRRGGBB.  As `strength` falls from 1 to 0, it fades to the colour of FLAME_SAME. */
uint32_t flame_colour(enum flame_style style, double strength);

/* Neighbours of one style differ a little, and a name always has the same shade. */
uint32_t flame_colour_of_name(enum flame_style style, const char *name);
