#include "remote/heap/paths.h"

#include "base/label_rules.h"

struct tally {
	const char *type;
	uint64_t way;
	uint64_t objects, bytes;
};

void heap_paths_init(struct heap_paths *paths, size_t most)
{
	*paths = (struct heap_paths){ .paths = TABLE_OF(struct heap_path, depth),
				      .tallies = TABLE_OF(struct tally, objects),
				      .most = most };
	paths->items = strpool_intern(&paths->names, HEAP_ITEMS);
	paths->entries = strpool_intern(&paths->names, HEAP_ENTRIES);
	paths->garbage = heap_paths_add_root(paths, MARKER_GARBAGE, 0, 0);
}

void heap_paths_deinit(struct heap_paths *paths)
{
	table_deinit(&paths->paths);
	table_deinit(&paths->tallies);
	strpool_deinit(&paths->names);
}

static bool enters_collection(const struct heap_paths *paths, const char *name)
{
	return name == paths->items || name == paths->entries;
}

static heap_way add(struct heap_paths *paths, heap_way parent, const char *name, uint32_t role,
		    heap_way fallback)
{
	struct heap_path above = parent ? *heap_path_at(paths, parent) : (struct heap_path){ 0 };
	struct heap_path path = { name, parent, role, above.depth + 1,
				  .is_in_collection = above.is_in_collection ||
						      enters_collection(paths, name) };
	heap_way known = table_find(&paths->paths, &path);

	if (known)
		return known;
	if (paths->paths.count == paths->most || path.depth == CENSUS_DEPTH_MAX)
		return fallback;
	return table_intern(&paths->paths, &path);
}

/* A name that no path can take is not kept. */
static const char *intern(struct heap_paths *paths, const char *name)
{
	bool has_room = paths->paths.count < paths->most;

	return has_room ? strpool_intern(&paths->names, name) : strpool_find(&paths->names, name);
}

heap_way heap_paths_add_root(struct heap_paths *paths, const char *name, uint32_t role,
			     heap_way fallback)
{
	return add(paths, 0, intern(paths, name), role, fallback);
}

static heap_way find_step(struct heap_paths *paths, heap_way parent, const char *name)
{
	for (heap_way way = parent; way; way = heap_path_at(paths, way)->parent) {
		const struct heap_path *path = heap_path_at(paths, way);

		if (path->name == name && path->parent)
			return way;
		if (enters_collection(paths, name))
			break;
	}
	return add(paths, parent, name, 0, parent);
}

heap_way heap_paths_add_step(struct heap_paths *paths, heap_way parent, const char *name)
{
	heap_way way = heap_path_at(paths, parent)->last_step;

	if (!way || heap_path_at(paths, way)->name != name)
		way = find_step(paths, parent, name);
	heap_path_at(paths, parent)->last_step = way;
	return way;
}

heap_way heap_paths_add_named_step(struct heap_paths *paths, heap_way parent, const char *name)
{
	return heap_paths_add_step(paths, parent, intern(paths, name));
}

void heap_paths_count(struct heap_paths *paths, heap_way way, const char *type, uint64_t bytes)
{
	uint32_t *id = &heap_path_at(paths, way)->last_tally;

	if (!*id || ((struct tally *)table_at(&paths->tallies, *id))->type != type)
		*id = table_intern(&paths->tallies, &(struct tally){ type, .way = way });

	struct tally *tally = table_at(&paths->tallies, *id);
	tally->objects++;
	tally->bytes += bytes;
}

static struct census_row row_of(const struct heap_paths *paths, const struct tally *tally)
{
	const struct heap_path *end = heap_path_at(paths, (heap_way)tally->way);
	struct census_row row = { .depth = end->depth,
				  .objects = tally->objects,
				  .bytes = tally->bytes };

	if (end->is_one_row)
		row.hidden_type = tally->type;
	else
		row.names[row.depth++] = tally->type;
	for (heap_way way = (heap_way)tally->way; way; way = heap_path_at(paths, way)->parent)
		row.names[heap_path_at(paths, way)->depth - 1] = heap_path_at(paths, way)->name;
	return row;
}

void heap_paths_add_rows(const struct heap_paths *paths, struct census *census)
{
	for (uint32_t id = 1; id <= paths->tallies.count; id++) {
		const struct tally *tally = table_at(&paths->tallies, id);
		struct census_row row = row_of(paths, tally);

		if (tally->way == paths->garbage)
			census->garbage_bytes += tally->bytes;
		census->found += census->measure == CENSUS_BYTES ? tally->bytes : tally->objects;
		census->add(census, &row);
	}
}
