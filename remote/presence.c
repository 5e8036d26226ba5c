#include "remote/presence.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "extract/elf/plain_file.h"
#include "remote/runtime.h"
#include "remote/target/live_memory.h"

/* Two containers can have different files with one path and inode, but not one root too. */
struct known_binary {
	const char *path;
	uint64_t inode, root_device;
	struct presence presence;
};

void presence_cache_init(struct presence_cache *cache)
{
	*cache = (struct presence_cache){ .binaries = TABLE_OF(struct known_binary, presence) };
}

void presence_cache_guard(struct presence_cache *cache)
{
	table_deinit(&cache->binaries);
	strpool_deinit(&cache->texts);
}

/* After an upgrade, the path leads to another build than the one that runs. */
static struct image *open_mapped(pid_t pid, const char *root, const struct map_entry *header)
{
	AUTO(free) char *path = xasprintf("%s%s", root, header->name);
	AUTO(close) int fd = plain_file_open(AT_FDCWD, path);
	struct live_memory live = LIVE_MEMORY_CLOSED;
	struct image *image = NULL;
	struct stat status;
	struct err err;

	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == header->inode)
		image = image_open_fd(fd, header->name, &err);
	if (!image && live_memory_init(&live, pid, false))
		image = image_open_memory(&live.memory, header->range.start, header->name, &err);
	live_memory_deinit(&live);
	return image;
}

static struct presence examine(struct presence_cache *cache, struct image *image)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
		struct layout layout = { .cpu = image_cpu(image) };
		struct err err = { 0 };

		if ((*runtime)->extract(image, &layout, &err) == EXTRACT_ABSENT)
			continue;
		return (struct presence){
			.runtime = (*runtime)->name,
			.version = *layout.version ? strpool_intern(&cache->texts, layout.version)
						   : NULL,
		};
	}
	return (struct presence){ 0 };
}

static struct presence look_up(struct presence_cache *cache, pid_t pid, const char *root,
			       uint64_t root_device, const struct map_entry *header)
{
	struct known_binary binary = { strpool_intern(&cache->texts, header->name), header->inode,
				       .root_device = root_device };
	uint32_t id = table_find(&cache->binaries, &binary);

	if (id)
		return ((struct known_binary *)table_at(&cache->binaries, id))->presence;

	/* A failure is not kept, since the next process that has this binary may be readable. */
	AUTO(image_destroy) struct image *image = open_mapped(pid, root, header);
	if (image) {
		binary.presence = examine(cache, image);
		table_intern(&cache->binaries, &binary);
	}
	return binary.presence;
}

struct presence presence_of(struct presence_cache *cache, pid_t pid)
{
	AUTO(free) char *root = xasprintf("/proc/%d/root", pid);
	AUTO(free) char *text = proc_read_file("%d/maps", pid);
	const struct map_entry *header = NULL;
	struct presence presence = { 0 };
	struct map_list maps = { 0 };
	struct stat status;

	if (!text)
		return (struct presence){ .is_hidden = errno == EACCES || errno == EPERM };
	proc_parse_maps(text, &maps);

	uint64_t root_device = stat(root, &status) ? 0 : status.st_dev;
	for (size_t i = 0; i < maps.entries.count && !presence.runtime; i++) {
		const struct map_entry *entry = &maps.entries.items[i];

		if (entry->name[0] == '/' && !entry->offset)
			header = entry;
		if (entry->executable && header && !strcmp(header->name, entry->name))
			presence = look_up(cache, pid, root, root_device, header);
	}
	free(maps.entries.items);
	return presence;
}
