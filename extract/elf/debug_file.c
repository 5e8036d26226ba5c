#include "extract/elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <fcntl.h>
#include <lzma.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/text.h"
#include "extract/elf/image_private.h"
#include "extract/elf/plain_file.h"

#define SYSTEM_FOLDER "/usr/lib/debug"
#define MAX_MINI_DEBUG_INFO (64 << 20)
#define MAX_CHECKSUMMED (INT64_C(8) << 30)

/* Real DWARF packs to about a quarter, and zeroes to a thousandth. */
#define MAX_PACKING 32
#define UNPACKED_SLACK (16 << 20)

/* The file that is looked for.  With a build id, the checksum is not needed. */
struct wanted {
	const char *build_id;
	const char *folder, *name; /* of the binary; of the file, or NULL */
	uint32_t checksum;
};

Elf_Scn *debug_file_info_section(const struct image *image)
{
	Elf_Scn *section = image ? section_named(image->elf, ".debug_info") : NULL;

	return image && !section ? section_named(image->elf, ".zdebug_info") : section;
}

/* Both kinds of link hold a path, its NUL, and an id.  DWARF 5's has a header before those, and a
 * length before the id.  libdw reads a link only once it has unpacked all the DWARF. */
static bool read_link(Elf *elf, const char *name, size_t path_start, size_t gap,
		      struct shared_link *link)
{
	Elf_Scn *section = section_named(elf, name);
	const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

	*link = (struct shared_link){ .path = "" };
	if (!data || data->d_size <= path_start)
		return false;

	const char *bytes = data->d_buf;
	size_t id_start =
		path_start + strnlen(bytes + path_start, data->d_size - path_start) + 1 + gap;
	if (id_start >= data->d_size || data->d_size - id_start > DEBUG_FILE_BUILD_ID_MAX)
		return true;
	link->path = bytes + path_start;
	text_hex(link->build_id, bytes + id_start, data->d_size - id_start);
	return true;
}

/* The file that it leads to has one too, with the same id and no path. */
static bool read_supplement_link(Elf *elf, struct shared_link *link)
{
	enum {
		HEADER_SIZE = 3, /* a version and a flag */
		LENGTH_SIZE = 1,
	};

	return read_link(elf, ".debug_sup", HEADER_SIZE, LENGTH_SIZE, link);
}

/* Whole pages only, since libelf may have changed what lies beside the range. */
static void drop_pages(struct image *image, uint64_t offset, uint64_t size)
{
	uint64_t page = (uint64_t)getpagesize();
	uint64_t start = (offset + page - 1) / page * page, end = (offset + size) / page * page;

	if (image->mapped && image_file_bytes(image, offset, size) && start < end)
		madvise(image->file + start, end - start, MADV_DONTNEED);
}

/* What a section's own header claims, in either form of compression; 0 if it has none. */
static uint64_t unpacked_size(const struct image *image, const GElf_Shdr *header)
{
	static const char gnu_magic[4] = { 'Z', 'L', 'I', 'B' };
	uint64_t size;
	const uint8_t *bytes = image_file_bytes(image, header->sh_offset, 2 * sizeof size);

	if (!bytes || header->sh_type == SHT_NOBITS)
		return 0;
	if (header->sh_flags & SHF_COMPRESSED) {
		memcpy(&size, bytes + offsetof(Elf64_Chdr, ch_size), sizeof size);
		return size;
	}

	/* Any other section may start with those letters by chance. */
	size_t names;
	const char *name = elf_getshdrstrndx(image->elf, &names)
				   ? NULL
				   : elf_strptr(image->elf, names, header->sh_name);
	if (!name || !strstr(name, ".zdebug") || memcmp(bytes, gnu_magic, sizeof gnu_magic) != 0)
		return 0;
	memcpy(&size, bytes + sizeof gnu_magic, sizeof size);
	return be64toh(size);
}

uint64_t debug_file_unpacked_bytes(const struct image *image)
{
	uint64_t total = 0;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		uint64_t size = gelf_getshdr(section, &header) ? unpacked_size(image, &header) : 0;

		if (__builtin_add_overflow(total, size, &total))
			return UINT64_MAX;
	}
	return total;
}

bool debug_file_unpack(struct image *image)
{
	uint64_t room = UNPACKED_SLACK + MAX_PACKING * (uint64_t)image->file_size;
	GElf_Shdr header;

	if (debug_file_unpacked_bytes(image) > room)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
		    header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) > 0)
			drop_pages(image, header.sh_offset, header.sh_size);
	return true;
}

void debug_file_make_room(struct image *image)
{
	for (size_t i = 0; i < image->segments.count; i++)
		drop_pages(image, image->segments.items[i].file_offset,
			   image->segments.items[i].file_size);
}

bool debug_file_has_build_id(int fd, const char *hex)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	const void *id;
	ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;
	char found[2 * DEBUG_FILE_BUILD_ID_MAX + 1];
	bool has_id = size > 0 && size <= DEBUG_FILE_BUILD_ID_MAX;

	if (has_id)
		text_hex(found, id, (size_t)size);

	struct shared_link own;
	bool is_supplement = elf && read_supplement_link(elf, &own) && !*own.path && *hex &&
			     !strcmp(own.build_id, hex);
	elf_end(elf);
	return is_supplement || (has_id && !strcmp(found, hex));
}

static bool has_checksum(int fd, uint32_t checksum)
{
	uint8_t block[16384];
	struct stat status;
	uLong sum = 0;

	if (fstat(fd, &status) || status.st_size > MAX_CHECKSUMMED)
		return false;
	for (ssize_t got, left = status.st_size;
	     left > 0 && (got = read(fd, block, sizeof block)) > 0; left -= got)
		sum = crc32(sum, block, (uInt)got);
	return sum == checksum;
}

/* Takes `path`. */
static int open_if_wanted(int root_fd, char *path, const struct wanted *wanted)
{
	AUTO(free) char *owned = path;
	int fd = plain_file_open(root_fd, owned);

	if (fd < 0 || (*wanted->build_id ? debug_file_has_build_id(fd, wanted->build_id)
					 : has_checksum(fd, wanted->checksum)))
		return fd;
	close(fd);
	return -1;
}

static int search_folder(int root_fd, const char *folder, const struct wanted *wanted)
{
	const char *id = wanted->build_id;
	int fd = -1;

	if (strlen(id) > 2)
		fd = open_if_wanted(root_fd,
				    xasprintf("%s/.build-id/%.2s/%s.debug", folder, id, id + 2),
				    wanted);
	if (fd < 0 && wanted->name)
		fd = open_if_wanted(root_fd,
				    xasprintf("%s/%s/%s", folder, wanted->folder, wanted->name),
				    wanted);
	if (fd < 0 && wanted->name)
		fd = open_if_wanted(root_fd, xasprintf("%s/%s", folder, wanted->name), wanted);
	return fd;
}

static int search_root(int root_fd, const struct wanted *wanted)
{
	int fd = search_folder(root_fd, SYSTEM_FOLDER, wanted);

	if (fd < 0 && wanted->name)
		fd = open_if_wanted(
			root_fd, xasprintf("%s/.debug/%s", wanted->folder, wanted->name), wanted);
	if (fd < 0 && wanted->name)
		fd = open_if_wanted(root_fd, xasprintf("%s/%s", wanted->folder, wanted->name),
				    wanted);
	return fd;
}

/* The places are gdb's. */
static int search_everywhere(const struct debug_search *search, const struct wanted *wanted)
{
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < search->folder_count; i++)
		fd = search_folder(AT_FDCWD, search->folders[i], wanted);
	if (fd < 0 && search->root_fd >= 0)
		fd = search_root(search->root_fd, wanted);
	return fd < 0 ? search_root(AT_FDCWD, wanted) : fd;
}

static char *folder_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? xasprintf("%.*s", (int)(slash - path), path) : xstrdup(".");
}

static struct image *open_mini_debug_info(const struct image *image)
{
	Elf_Scn *section = section_named(image->elf, ".gnu_debugdata");
	Elf_Data *packed = section ? elf_rawdata(section, NULL) : NULL;
	struct err ignored;

	for (size_t room = 1 << 18; packed && room <= MAX_MINI_DEBUG_INFO; room *= 4) {
		AUTO(free) uint8_t *file = xmalloc(room);
		uint64_t memory_limit = 2 * MAX_MINI_DEBUG_INFO;
		size_t consumed = 0, size = 0;
		lzma_ret result =
			lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &consumed,
						  packed->d_size, file, &size, room);

		if (result == LZMA_OK)
			return image_open_buffer(TAKE(file), size, image->path, &ignored);
		if (result != LZMA_BUF_ERROR)
			break;
	}
	return NULL;
}

struct image *debug_file_open(struct image *image, const struct debug_search *search)
{
	AUTO(free) char *folder = folder_of(image->path);
	struct wanted wanted = { .build_id = image->build_id, .folder = folder };
	struct err ignored;

	wanted.name = dwelf_elf_gnu_debuglink(image->elf, &wanted.checksum);

	AUTO(close) int fd = search_everywhere(search, &wanted);
	struct image *found = fd < 0 ? NULL : image_open_fd(fd, image->path, &ignored);

	/* A link may name the stripped binary itself, which has the same build id. */
	if (found && (section_named(found->elf, ".symtab") || debug_file_info_section(found)))
		return found;
	image_destroy(found);
	return open_mini_debug_info(image);
}

bool debug_file_shared_link(const struct image *image, struct shared_link *link)
{
	return read_link(image->elf, ".gnu_debugaltlink", 0, 0, link) ||
	       read_supplement_link(image->elf, link);
}

int debug_file_open_shared(const struct image *image, const struct shared_link *link,
			   const struct debug_search *search)
{
	/* A relative path is relative to the debug file: Fedora's lead to .dwz in the system
	 * folder. */
	const char *in_folder = strstr(link->path, ".dwz/");
	AUTO(free) char *folder = folder_of(*link->path == '/' ? "/" : image->path);
	struct wanted wanted = { link->build_id, folder, in_folder ? in_folder : link->path, 0 };

	if (search->shared_fd)
		return fcntl(*search->shared_fd, F_DUPFD_CLOEXEC, 0);
	return *link->build_id ? search_everywhere(search, &wanted) : -1;
}
