#include "remote/target/space.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/guard.h"
#include "base/hash.h"
#include "base/text.h"
#include "extract/elf/plain_file.h"

enum {
	HEADER_REACH = 4, /* in mappings, from a header to its code or data */
	PADDINGS_MAX = 5,
};

const struct mapping *space_mapping_at(const struct space *space, addr_t address)
{
	return VEC_SEARCH(space->mappings, &address, compare_with_range);
}

uint64_t space_writable_size(const struct space *space)
{
	uint64_t size = 0;

	for (size_t i = 0; i < space->mappings.count; i++) {
		const struct mapping *mapping = &space->mappings.items[i];

		size += mapping->writable ? range_size(mapping->range) : 0;
	}
	return size;
}

uint64_t space_digest(const struct space *space, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(space, address);

	if (!mapping || !mapping->module)
		return address;

	const char *path = image_path(mapping->module->image);
	return hash_bytes(address - mapping->module->bias, path, strlen(path));
}

bool space_has_constant(const struct space *space, addr_t address, const void *bytes, size_t size)
{
	const struct mapping *mapping = space_mapping_at(space, address);

	return mapping && mapping->module &&
	       image_find_constant(mapping->module->image, bytes, size);
}

/* From the process's own root; NULL if it works outside that.  Going through /proc/PID/cwd instead
 * would resolve an absolute link among the host's files. */
static char *absolute_path(const struct space *space, const char *path)
{
	if (path[0] == '/')
		return xstrdup(path);

	AUTO(free) char *root = proc_read_link("%d/root", space->tid);
	AUTO(free) char *folder = proc_read_link("%d/cwd", space->tid);
	if (!root || !folder || !text_starts_with(folder, root))
		return NULL;
	return xasprintf("/%s/%s", folder + strlen(root), path);
}

int space_open_file(const struct space *space, const char *path)
{
	AUTO(free) char *absolute = absolute_path(space, path);

	if (!absolute)
		return -1;
	if (!*space->root)
		return plain_file_open(AT_FDCWD, absolute);

	AUTO(close) int root_fd = open(space->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return plain_file_open(root_fd, absolute);
}

char *space_read_text(const struct space *space, const char *path, size_t most)
{
	AUTO(close) int fd = space_open_file(space, path);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return NULL;

	size_t size = MIN((size_t)status.st_size, most);
	AUTO(free) char *text = xcalloc(size + 1, 1);
	return read(fd, text, size) > 0 ? TAKE(text) : NULL;
}

static bool is_file(const struct map_entry *entry)
{
	return entry->name[0] == '/' || strcmp(entry->name, "[vdso]") == 0;
}

/* Code follows its header closely.  Data files are not even looked at. */
static bool may_be_header(const struct map_list *maps, size_t index)
{
	const struct map_entry *entries = maps->entries.items;

	if (!is_file(&entries[index]) || entries[index].offset || !entries[index].readable)
		return false;
	for (size_t i = index; i < MIN(index + HEADER_REACH, maps->entries.count); i++)
		if (entries[i].executable &&
		    (!is_file(&entries[i]) || strcmp(entries[i].name, entries[index].name) == 0))
			return true;
	return false;
}

/* False for a binary that is mapped as plain data, or is still being loaded. */
static bool place_module(const struct space *space, struct module *module)
{
	size_t count;
	const struct segment *segments = image_segments(module->image, &count);
	bool runs = false;

	if (!count)
		return false;
	module->bias = module->header - (segments[0].range.start - segments[0].file_offset);
	module->range =
		(struct addr_range){ module->header, module->bias + segments[count - 1].range.end };
	for (size_t i = 0; i < count; i++) {
		const struct mapping *mapping =
			space_mapping_at(space, module->bias + segments[i].range.start);

		runs = runs || (segments[i].executable && mapping && mapping->executable);
	}
	return runs;
}

static struct module *find_module(struct space *space, struct binaries *binaries,
				  const struct map_entry *header, const struct file_places *places)
{
	for (size_t i = 0; i < space->modules.count; i++) {
		struct module *known = space->modules.items[i];

		if (known->header == header->range.start && known->binary->inode == header->inode &&
		    binary_is_at(known->binary, space->memory, known->header))
			return known;
	}

	struct binary *binary = binaries_acquire(binaries, space->memory, header, places);
	if (!binary)
		return NULL;

	struct module module = { .image = binary->image,
				 .binary = binary,
				 .header = header->range.start };
	if (image_cpu(module.image) != space->cpu || !place_module(space, &module)) {
		binaries_release(binaries, binary);
		return NULL;
	}
	module.serial = ++binaries->last_serial;
	return *VEC_PUSH(space->modules) = xmemdup(&module, sizeof module);
}

static bool overlaps_segment(const struct module *module, struct addr_range range)
{
	size_t count;
	const struct segment *segments = image_segments(module->image, &count);

	for (size_t i = 0; i < count; i++)
		if (range.start < segments[i].range.end + module->bias &&
		    range.end > segments[i].range.start + module->bias)
			return true;
	return false;
}

/* Something else may lie in a gap between segments, as the vDSO does in arm64's loader.
 * Segments need not be the file's: some programs move their code to huge pages. */
static void claim_mappings(struct space *space, struct module *module, size_t header)
{
	struct mapping *mappings = space->mappings.items;

	module->mapped = true;
	for (size_t i = header;
	     i < space->mappings.count && mappings[i].range.start < module->range.end; i++)
		if (mappings[i].name == mappings[header].name ||
		    overlaps_segment(module, mappings[i].range))
			mappings[i].module = module;
}

/* Whether the file's earlier parts are missing before mapping `index`. */
static bool lacks_start(const struct map_list *maps, size_t index)
{
	const struct map_entry *entries = maps->entries.items;

	if (!is_file(&entries[index]) || !entries[index].offset || !entries[index].inode)
		return false;

	bool follows_code = false;
	for (size_t i = index - MIN(index, (size_t)HEADER_REACH); i < index; i++) {
		if (!strcmp(entries[i].name, entries[index].name))
			return false;
		follows_code |= entries[i].executable;
	}
	return follows_code || entries[index].executable;
}

/* Huge pages are anonymous, or in a file such as /anon_hugepage or one under /dev/hugepages. */
static bool is_copy(const struct mapping *mapping)
{
	return mapping->anonymous || strstr(mapping->name, "huge") ||
	       strstr(mapping->name, "memfd:");
}

/* A program may copy its first segments to anonymous huge pages, the header with them.  What is
 * left of its file lies as far behind the header as in the file, plus the linker's padding. */
static void find_moved_module(struct space *space, struct binaries *binaries,
			      const struct map_entry *rest, const struct file_places *places)
{
	static const addr_t padding_units[] = { 4 << 10, 64 << 10, 2 << 20 };
	struct map_entry header = *rest;

	for (size_t i = 0; i < ARRAY_SIZE(padding_units) * PADDINGS_MAX; i++) {
		addr_t padding = padding_units[i / PADDINGS_MAX] * (i % PADDINGS_MAX);

		header.range.start = rest->range.start - rest->offset - padding;

		const struct mapping *first = space_mapping_at(space, header.range.start);
		if (!first || !first->readable || first->module || !is_copy(first))
			continue;

		struct module *module = find_module(space, binaries, &header, places);
		if (module) {
			claim_mappings(space, module, (size_t)(first - space->mappings.items));
			return;
		}
	}
}

void space_update(struct space *space, struct binaries *binaries, const struct map_list *maps,
		  const struct file_places *places)
{
	for (size_t i = 0; i < space->modules.count; i++)
		space->modules.items[i]->mapped = false;
	strpool_deinit(&space->names);
	space->mappings.count = 0;
	for (size_t i = 0; i < maps->entries.count; i++) {
		const struct map_entry *entry = &maps->entries.items[i];

		*VEC_PUSH(space->mappings) = (struct mapping){
			.range = entry->range,
			.readable = entry->readable,
			.writable = entry->writable,
			.executable = entry->executable,
			.anonymous = !is_file(entry),
			.name = strpool_intern(&space->names, entry->name),
		};
	}

	for (size_t i = 0; i < maps->entries.count; i++)
		if (lacks_start(maps, i))
			find_moved_module(space, binaries, &maps->entries.items[i], places);

	/* lld maps a file's first page more than once, so a header must belong to no module yet. */
	for (size_t i = 0; i < maps->entries.count; i++) {
		if (space->mappings.items[i].module || !may_be_header(maps, i))
			continue;

		struct module *module =
			find_module(space, binaries, &maps->entries.items[i], places);
		if (module)
			claim_mappings(space, module, i);
	}
}

void space_drop_unmapped(struct space *space, struct binaries *binaries)
{
	size_t kept = 0;

	for (size_t i = 0; i < space->modules.count; i++) {
		struct module *module = space->modules.items[i];

		if (module->mapped) {
			space->modules.items[kept++] = module;
		} else {
			binaries_release(binaries, module->binary);
			free(module);
		}
	}
	space->modules.count = kept;
}

void space_deinit(struct space *space, struct binaries *binaries)
{
	space_update(space, binaries, &(struct map_list){ 0 }, NULL);
	space_drop_unmapped(space, binaries);
	free(space->mappings.items);
	free(space->modules.items);
}
