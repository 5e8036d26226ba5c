#include "remote/target/binaries.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "extract/elf/plain_file.h"

/* Kept for the next process that wants them, such as a shell's next command. */
enum {
	UNUSED_MAX = 32,
	AWAITING_MAX = 4096, /* Each takes some of the mappings that lspy may have. */
};

static bool has_head(struct memory *memory, addr_t header, const uint8_t *expected)
{
	uint8_t head[BINARY_HEAD_SIZE];

	return mem_read(memory, header, head, sizeof head) &&
	       memcmp(head, expected, sizeof head) == 0;
}

bool binary_is_at(const struct binary *binary, struct memory *memory, addr_t header)
{
	return has_head(memory, header, binary->head);
}

static struct image *open_if_same(const char *path, const struct map_entry *header,
				  const uint8_t *head)
{
	uint8_t file_head[BINARY_HEAD_SIZE] = { 0 };
	struct stat status;
	struct err err;

	AUTO(close) int fd = path ? plain_file_open(AT_FDCWD, path) : -1;
	if (fd < 0 || fstat(fd, &status) || read(fd, file_head, sizeof file_head) <= 0 ||
	    memcmp(file_head + sizeof(Elf64_Ehdr), head + sizeof(Elf64_Ehdr),
		   sizeof file_head - sizeof(Elf64_Ehdr)) != 0)
		return NULL;

	/* An equal build id is proof, even if one copy was stripped or an overlay
	 * renumbered it.  Otherwise the inode must agree, where it is known. */
	AUTO(image_destroy) struct image *image = image_open_fd(fd, header->name, &err);
	bool same = image && (*image_build_id(image) ||
			      (memcmp(file_head, head, sizeof file_head) == 0 &&
			       (!header->inode || header->inode == status.st_ino)));
	return same ? TAKE(image) : NULL;
}

/* Ruby's MJIT makes a library of each method, and deletes it once it is loaded. */
static bool is_generated(const struct map_entry *header)
{
	return strstr(header->name, "/_ruby_mjit_");
}

static struct image *open_image(struct binaries *binaries, struct memory *memory,
				const struct map_entry *header, const struct file_places *places,
				const uint8_t *head)
{
	struct err err;

	if (header->name[0] == '/') {
		AUTO(free) char *rooted = xasprintf("%s%s", places->root, header->name);
		/* For a target in a chroot, the path is given from our own root. */
		const char *paths[] = { rooted, header->name, places->executable };

		for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
			struct image *image = open_if_same(paths[i], header, head);

			if (image)
				return image;
		}
		if (!is_generated(header))
			notices_add(
				binaries->notices, "%s is missing, or is another build now: %s",
				header->name,
				places->executable
					? "reading it from memory, which has only its exported "
					  "names"
					: "give the folder that holds the original with --sysroot");
	}

	/* After an exec or an exit in between, the copy has holes, and would be kept for others. */
	AUTO(image_destroy)
	struct image *copy = image_open_memory(memory, header->range.start, header->name, &err);
	return has_head(memory, header->range.start, head) ? TAKE(copy) : NULL;
}

struct binary *binaries_acquire(struct binaries *binaries, struct memory *memory,
				const struct map_entry *header, const struct file_places *places)
{
	uint8_t head[BINARY_HEAD_SIZE];

	if (!mem_read(memory, header->range.start, head, sizeof head) ||
	    memcmp(head, ELFMAG, SELFMAG) != 0 || head[EI_CLASS] != ELFCLASS64)
		return NULL;
	for (size_t i = 0; i < binaries->all.count; i++) {
		struct binary *known = binaries->all.items[i];

		if (known->inode == header->inode && memcmp(known->head, head, sizeof head) == 0) {
			known->users++;
			return known;
		}
	}

	struct image *image = open_image(binaries, memory, header, places, head);
	if (!image)
		return NULL;

	struct binary *binary = xcalloc(1, sizeof *binary);
	binary->image = image;
	binary->inode = header->inode;
	binary->users = 1;
	binary->generated = is_generated(header);
	memcpy(binary->head, head, sizeof head);
	*VEC_PUSH(binaries->all) = binary;
	return binary;
}

static void destroy(struct binaries *binaries, struct binary *binary)
{
	if (binary->names)
		binaries->forget_names(binary->names);
	cache_clear(&binary->derived_rules);
	cache_clear(&binary->frame_distances);
	cache_clear(&binary->collector_verdicts);
	image_destroy(binary->image);
	free(binary->runtimes.items);
	free(binary);
}

void binaries_release(struct binaries *binaries, struct binary *binary)
{
	struct binary **all = binaries->all.items;
	size_t unused = 0, oldest = 0;
	bool keeps_awaiting = binaries->all.count < AWAITING_MAX;

	if (--binary->users)
		return;
	for (size_t i = binaries->all.count; i--;) {
		if (!all[i]->users && !(keeps_awaiting && all[i]->awaits_lines)) {
			unused++;
			oldest = i;
		}
	}
	if (unused > UNUSED_MAX) {
		destroy(binaries, all[oldest]);
		memmove(all + oldest, all + oldest + 1,
			(--binaries->all.count - oldest) * sizeof(struct binary *));
	}
}

void binaries_deinit(struct binaries *binaries)
{
	for (size_t i = 0; i < binaries->all.count; i++)
		destroy(binaries, binaries->all.items[i]);
	free(binaries->all.items);
}
