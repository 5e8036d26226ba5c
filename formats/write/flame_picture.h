/* flame_picture.h - the frames that a viewer without scripts gets to see, and their rows.
 *
 * They are those that the script draws first.  web/tree.js and web/layout.js have the same rules,
 * since the script must apply them to whatever the user goes on to choose. */
#pragma once

#include "formats/write/web_model.h"

struct picture_node {
	const char *name;
	uint32_t frame; /* the id of the heaviest that it stands for; 0 for a root */
	uint32_t parent, depth, row;
	uint32_t first_callee, end_of_callees;

	int64_t total, base;
	int64_t left;       /* the sum of all that is drawn to its left */
	int64_t root_total; /* of the nearest root above it */

	/* A trunk is drawn as its first node, which has its length and the last one's name. */
	uint32_t trunk_length;
	const char *trunk_end;
	bool is_folded; /* It is a later node of a trunk. */

	size_t first_entry, end_of_entries; /* needed only while the picture is made */
};

struct flame_picture {
	VEC(struct picture_node) nodes; /* callers first; the root is 0 */
	int64_t least_total;            /* of a node that is drawn */
};

/* It leaves out what is under `least_share` of the whole, and more if there is too much to draw. */
void flame_picture_init(struct flame_picture *picture, const struct web_model *model,
			double least_share);
void flame_picture_guard(struct flame_picture *picture);

bool flame_picture_shows(const struct flame_picture *picture, const struct picture_node *node);
