#include "formats/read/match.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "formats/slice/paths.h"

enum {
	NAMESAKES_MAX =
		256, /* Pairing takes quadratic time, so more than these stay as they are. */
	TAG_MASK = 0xffffff,
	DECIMAL = 10,
};

/* One function, whose name is "NAME (FILE:LINE)REST". */
struct match_item {
	const char *name, *file, *rest;
	int64_t line;
	uint64_t code_digest, place_digest;
	uint64_t tag; /* if not 0, sets it apart from another function that has its name and line */
	bool is_base, is_known;
	uint32_t group;

	/* The rest holds for the current file. */
	struct match_item *partner;
	const char *shown;

	/* Among the unpaired of its group that follow the same paired function, its `anchor`. */
	const struct match_item *anchor; /* as it is known; NULL at the top of the file */
	int64_t offset;
	size_t rank, peers;
	uint64_t spacing;                      /* a hash of the distances between those peers */
	bool file_has_moved, file_has_unmoved; /* of the functions that are paired so far */
};

typedef VEC(struct match_item *) item_list;

struct group {
	const char *name, *short_file, *rest;

	item_list known, offered;
	uint32_t round; /* the last in which it was offered any */
};

struct offer {
	const char *name, *file;
	uint64_t code_digest, place_digest;

	struct match_item *item; /* NULL if the name has no line */
};

static struct group *group_of(const struct matcher *matcher, const struct match_item *item)
{
	return table_at(&matcher->groups, item->group);
}

static struct match_item *create_item(struct matcher *matcher, const struct offer *offer)
{
	const char *bracket = strstr(offer->name, " (");
	const char *colon = bracket ? strrchr(bracket, ':') : NULL;
	char *end = NULL;
	long long line = colon ? strtoll(colon + 1, &end, DECIMAL) : -1;

	if (line < 0 || line > INT32_MAX || end == colon + 1 || *end != ')')
		return NULL;

	struct strpool *texts = &matcher->texts;
	const char *file = bracket + strlen(" (");
	struct match_item item = {
		.name = strpool_intern_part(texts, offer->name, (size_t)(bracket - offer->name)),
		.file = strpool_intern_part(texts, file, (size_t)(colon - file)),
		.rest = strpool_intern(texts, end + 1),
		.line = line,
		.code_digest = offer->code_digest,
		.place_digest = offer->place_digest,
	};
	struct group key = { item.name,
			     path_describe(&matcher->texts, item.file, PROFILE_LUA).short_path,
			     .rest = item.rest };

	item.group = table_intern(&matcher->groups, &key);
	return xmemdup(&item, sizeof item);
}

static struct offer offer_of(const struct profile_function *function)
{
	return (struct offer){ function->name, function->file, function->code_digest,
			       function->place_digest, NULL };
}

void matcher_begin(struct matcher *matcher)
{
	for (uint32_t id = 1; id <= matcher->offers.count; id++) {
		struct match_item *item = ((struct offer *)table_at(&matcher->offers, id))->item;

		if (item && !item->is_known)
			free(item);
	}
	table_deinit(&matcher->offers);
	matcher->offers = TABLE_OF(struct offer, item);
	if (!matcher->round++)
		matcher->groups = TABLE_OF(struct group, known);
}

void matcher_offer(struct matcher *matcher, const struct profile_function *function)
{
	struct offer offer = offer_of(function);

	if (function->kind != PROFILE_LUA || table_find(&matcher->offers, &offer))
		return;
	offer.item = create_item(matcher, &offer);
	table_intern(&matcher->offers, &offer);
}

/* The rules follow, the surest first.  Each says whether two namesakes may be one function. */

static bool is_unchanged(const struct match_item *new, const struct match_item *old)
{
	return new->code_digest &&new->code_digest == old->code_digest &&new->place_digest ==
		       old->place_digest &&
	       (new->place_digest || new->line == old->line);
}

static bool has_same_code(const struct match_item *new, const struct match_item *old)
{
	return new->code_digest &&new->code_digest == old->code_digest;
}

static bool has_same_place(const struct match_item *new, const struct match_item *old)
{
	return new->place_digest &&new->place_digest == old->place_digest;
}

/* As in folded text, in a profile of an early release, or where the source could not be read. */
static bool lacks_place(const struct match_item *new, const struct match_item *old)
{
	return !new->place_digest || !old->place_digest;
}

static bool has_name(const struct match_item *new, const struct match_item *old)
{
	return lacks_place(new, old) && strcmp(new->name, "<anonymous>") != 0;
}

static bool has_same_anchor(const struct match_item *new, const struct match_item *old)
{
	return lacks_place(new, old) && new->anchor == old->anchor;
}

/* A profile has only the functions that were sampled, so an order alone is weak evidence.  It
 * counts in a file that shows an edit, or between the sides of a comparison if nothing shows. */
static bool has_same_order(const struct match_item *new, const struct match_item *old)
{
	bool may_be_edited =
		new->file_has_moved || (!new->file_has_unmoved &&new->is_base && !old->is_base);

	return may_be_edited && has_same_anchor(new, old) &&
	       new->peers == old->peers &&new->rank == old->rank;
}

static bool has_moved_with_peers(const struct match_item *new, const struct match_item *old)
{
	return has_same_order(new, old) && new->spacing == old->spacing;
}

static bool has_same_offset(const struct match_item *new, const struct match_item *old)
{
	return has_same_anchor(new, old) && new->offset == old->offset;
}

typedef bool rule(const struct match_item *new, const struct match_item *old);

static rule *const rules_by_identity[] = { is_unchanged, has_same_code, has_same_place, has_name };
static rule *const rules_by_position[] = { has_moved_with_peers, has_same_offset };
static rule *const rules_by_order[] = { has_same_order };

static bool share_file(const struct match_item *new, const struct match_item *old)
{
	return new->file == old->file || (new->is_base && !old->is_base);
}

/* The only one of `others` that the rule allows for `item`; NULL if there are none or several. */
static struct match_item *only_candidate(rule *allows, const struct match_item *item,
					 const item_list *others, bool needs_whole_path)
{
	struct match_item *found = NULL;

	for (size_t i = 0; i < others->count; i++) {
		struct match_item *other = others->items[i];
		const struct match_item *new = item->is_known ? other : item;
		const struct match_item *old = item->is_known ? item : other;

		if (other->partner || !share_file(new, old) ||
		    (needs_whole_path && new->file != old->file) || !allows(new, old))
			continue;
		if (found)
			return NULL;
		found = other;
	}
	return found;
}

static void pair_group(struct group *group, rule *allows, bool needs_whole_path)
{
	if (group->known.count > NAMESAKES_MAX || group->offered.count > NAMESAKES_MAX)
		return;
	for (size_t i = 0; i < group->offered.count; i++) {
		struct match_item *new = group->offered.items[i];
		struct match_item *old =
			new->partner ? NULL
				     : only_candidate(allows, new, &group->known, needs_whole_path);

		if (old && only_candidate(allows, old, &group->offered, needs_whole_path) == new) {
			new->partner = old;
			old->partner = new;
		}
	}
}

static void pair_groups(struct matcher *matcher, rule *const *rules, size_t count)
{
	for (uint32_t id = 1; id <= matcher->groups.count; id++) {
		struct group *group = table_at(&matcher->groups, id);

		for (size_t i = 0; group->round == matcher->round && i < count; i++)
			pair_group(group, rules[i], true);
		for (size_t i = 0; group->round == matcher->round && i < count; i++)
			pair_group(group, rules[i], false);
	}
}

static int by_file_and_line(const void *left, const void *right)
{
	const struct match_item *a = *(struct match_item *const *)left;
	const struct match_item *b = *(struct match_item *const *)right;

	if (a->file != b->file)
		return strcmp(a->file, b->file);
	return (a->line > b->line) - (a->line < b->line);
}

/* For one file's functions, by rising line.  The main chunk, at line 0, never moves. */
static void find_anchors(struct match_item *const *items, size_t count)
{
	const struct match_item *last = NULL;
	size_t moved = 0, unmoved = 0;

	for (size_t i = 0; i < count; i++) {
		struct match_item *item = items[i];

		if (item->partner && item->line) {
			last = item;
			moved += item->line != item->partner->line;
			unmoved += item->line == item->partner->line;
		}
		item->anchor = last && !last->is_known ? last->partner : last;
		item->offset = item->line - (last ? last->line : 0);
	}
	for (size_t i = 0; i < count; i++) {
		items[i]->file_has_moved = moved;
		items[i]->file_has_unmoved = unmoved;
	}
}

static bool are_peers(const struct match_item *item, const struct match_item *other)
{
	return !other->partner && other->file == item->file && other->anchor == item->anchor;
}

static void rank_among(struct match_item *item, const item_list *namesakes)
{
	item->rank = item->peers = item->spacing = 0;
	for (size_t i = 0; namesakes->count <= NAMESAKES_MAX && i < namesakes->count; i++) {
		const struct match_item *other = namesakes->items[i];

		if (!are_peers(item, other))
			continue;
		item->peers++;
		item->rank += other->line < item->line;
		item->spacing += hash_word(1, (uint64_t)(other->line - item->line));
	}
}

/* Sorts the items of one side, and notes where each stands. */
static void find_positions(const struct matcher *matcher, item_list *side)
{
	VEC_SORT(*side, by_file_and_line);
	for (size_t first = 0, end = 0; first < side->count; first = end) {
		while (end < side->count && side->items[end]->file == side->items[first]->file)
			end++;
		find_anchors(side->items + first, end - first);
	}
	for (size_t i = 0; i < side->count; i++) {
		struct match_item *item = side->items[i];
		const struct group *group = group_of(matcher, item);

		if (!item->partner)
			rank_among(item, item->is_known ? &group->known : &group->offered);
	}
}

/* Views merge frames by name, so one that is known to be another function must not have its name.
 */
static bool would_pass_for_another(const struct match_item *new, const item_list *known)
{
	for (size_t i = 0; known->count <= NAMESAKES_MAX && i < known->count; i++) {
		const struct match_item *old = known->items[i];

		if (old->line == new->line && share_file(new, old) &&
		    (old->partner || !lacks_place(new, old)))
			return true;
	}
	return false;
}

static void choose_name(struct matcher *matcher, struct match_item *item)
{
	const struct match_item *model = item->partner ? item->partner : item;
	char tag[sizeof " #123456"] = "";

	if (!item->partner && would_pass_for_another(item, &group_of(matcher, item)->known))
		item->tag = hash_word(item->code_digest, matcher->round) | 1;
	if (model->tag)
		snprintf(tag, sizeof tag, " #%06x", (unsigned)(model->tag & TAG_MASK));

	AUTO(free)
	char *shown = xasprintf("%s (%s:%" PRId64 ")%s%s", item->name, item->file, model->line,
				item->rest, tag);
	item->shown = strpool_intern(&matcher->texts, shown);
}

/* Enters an item in its group.  A group that is met for the first time adds its known items. */
static void enter(struct matcher *matcher, struct match_item *item, item_list *known)
{
	struct group *group = group_of(matcher, item);

	if (group->round != matcher->round) {
		group->round = matcher->round;
		group->offered.count = 0;
		for (size_t i = 0; i < group->known.count; i++) {
			group->known.items[i]->partner = NULL;
			*VEC_PUSH(*known) = group->known.items[i];
		}
	}
	*VEC_PUSH(group->offered) = item;
}

void matcher_pair(struct matcher *matcher, bool is_base)
{
	item_list offered = { 0 }, known = { 0 };

	for (uint32_t id = 1; id <= matcher->offers.count; id++) {
		struct match_item *item = ((struct offer *)table_at(&matcher->offers, id))->item;

		if (!item)
			continue;
		item->is_base = is_base;
		enter(matcher, item, &known);
		*VEC_PUSH(offered) = item;
	}
	pair_groups(matcher, rules_by_identity, ARRAY_SIZE(rules_by_identity));
	find_positions(matcher, &offered);
	find_positions(matcher, &known);
	pair_groups(matcher, rules_by_position, ARRAY_SIZE(rules_by_position));
	find_positions(matcher, &offered);
	find_positions(matcher, &known);
	pair_groups(matcher, rules_by_order, ARRAY_SIZE(rules_by_order));

	for (size_t i = 0; i < offered.count; i++)
		choose_name(matcher, offered.items[i]);
	for (size_t i = 0; i < offered.count; i++) {
		struct match_item *item = offered.items[i];

		item->is_known = !item->partner;
		if (item->is_known)
			*VEC_PUSH(group_of(matcher, item)->known) = item;
	}
	free(offered.items);
	free(known.items);
}

int64_t matcher_apply(const struct matcher *matcher, struct profile_function *function)
{
	struct offer key = offer_of(function);
	uint32_t id = function->kind == PROFILE_LUA ? table_find(&matcher->offers, &key) : 0;
	const struct match_item *item =
		id ? ((struct offer *)table_at(&matcher->offers, id))->item : NULL;

	if (!item)
		return 0;
	function->name = item->shown;
	if (!item->partner)
		return 0;
	if (function->first_line == item->line)
		function->first_line = item->partner->line;
	function->code_digest = item->partner->code_digest;
	function->place_digest = item->partner->place_digest;
	return item->partner->line - item->line;
}

void matcher_guard(struct matcher *matcher)
{
	matcher_begin(matcher);
	for (uint32_t id = 1; id <= matcher->groups.count; id++) {
		struct group *group = table_at(&matcher->groups, id);

		for (size_t i = 0; i < group->known.count; i++)
			free(group->known.items[i]);
		free(group->known.items);
		free(group->offered.items);
	}
	table_deinit(&matcher->groups);
	strpool_deinit(&matcher->texts);
}
