#include "remote/native/names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/demangle.h"
#include "base/text.h"
#include "extract/elf/cfi.h"
#include "extract/elf/lines.h"
#include "remote/process/memory_guard.h"

enum {
	CACHED_NAMES_MAX = 16384,
	ENTRY_CODE_SIZE = 64,
	MANGLED_LENGTH_MAX = 2048,
};

struct native_names {
	struct cache by_address, sources;
	struct image *debug_file;
	struct lines *lines;
	bool has_lines, lines_opened;
	bool is_adopted; /* The debug file came late, so earlier names may be worse than its own. */
	int root_fd; /* kept if DWARF will need a further file, by when the target may be gone */
	struct shared_link link; /* of a debug file that came late */
	int shared_fd;           /* what that leads to, once it has come too */
};

static void release_name(void *record)
{
	free(((struct native_name *)record)->sources);
}

static void native_names_destroy(struct native_names *names)
{
	cache_clear(&names->by_address);
	cache_clear(&names->sources);
	lines_destroy(names->lines);
	image_destroy(names->debug_file);
	close_guard(&names->root_fd);
	close_guard(&names->shared_fd);
	free(names);
}

/* Without parameters, as other profilers show them. */
static struct function *intern_symbol(struct functions *functions, const char *symbol,
				      const char *file, int first_line)
{
	AUTO(free) char *bare = xasprintf("%.*s", MANGLED_LENGTH_MAX, symbol);

	bare[strcspn(bare, "@")] = '\0'; /* a symbol version */

	AUTO(free)
	char *demangled = demangle(bare);
	return functions_intern(functions, &(struct function){
						   .kind = FUNCTION_NATIVE,
						   .name = demangled ? demangled : bare,
						   .mangled = demangled ? bare : NULL,
						   .file = file,
						   .first_line = first_line,
					   });
}

/* Stripping removes the name of the entry point, which is _start by convention. */
static bool is_entry_code(struct image *image, addr_t address)
{
	struct addr_range function;

	if (!image_entry(image) || address - image_entry(image) >= ENTRY_CODE_SIZE)
		return false;
	return !cfi_function_at(image, address, &function) ||
	       (function.start == image_entry(image) &&
		cfi_rule_at(image, address)->kind == CFI_ROOT);
}

static const char *symbol_in(struct image *image, addr_t address, addr_t function_start)
{
	struct symbol symbol;

	if (image_symbol_at(image, address, &symbol))
		return symbol.name;
	/* Hand-written assembly often has no size. */
	return image_symbol_at(image, function_start, &symbol) && !symbol.size ? symbol.name : NULL;
}

/* The binary's own symbols come first, since they are the names that people know. */
static const char *find_symbol(const struct binary *binary, addr_t address, addr_t function_start)
{
	const char *name = symbol_in(binary->image, address, function_start);

	if (!name && binary->names->debug_file)
		name = symbol_in(binary->names->debug_file, address, function_start);
	return !name && is_entry_code(binary->image, address) ? "_start" : name;
}

/* Appends the function that was really called.  `source` is what DWARF says of it. */
static void add_outermost(struct catalog *catalog, const struct binary *binary, addr_t address,
			  const struct source_frame *source, struct native_name *name)
{
	struct addr_range function = { address, address };

	cfi_function_at(binary->image, address, &function);

	const char *symbol = find_symbol(binary, address, function.start);
	AUTO(free)
	char *place =
		xasprintf("%s+0x%" PRIx64, path_base(image_path(binary->image)), function.start);
	struct function nameless = { .kind = FUNCTION_NATIVE, .name = place, .file = source->file };

	name->has_symbol = symbol;
	name->sources[name->count++] = (struct native_source){
		symbol ? intern_symbol(catalog->functions, symbol, source->file, source->first_line)
		       : functions_intern(catalog->functions, &nameless),
		source->line,
	};
}

static struct debug_search search_of(const struct catalog *catalog, int root_fd)
{
	return (struct debug_search){ root_fd, catalog->debug_dirs.items, catalog->debug_dirs.count,
				      .shared_fd = NULL };
}

static struct native_names *names_create(const struct catalog *catalog, struct image *image,
					 const char *root)
{
	struct native_names *names = xcalloc(1, sizeof *names);
	struct debug_search search =
		search_of(catalog, open(root, O_PATH | O_DIRECTORY | O_CLOEXEC));

	names->by_address = CACHE_OF(struct native_name, CACHED_NAMES_MAX, release_name);
	names->sources = CACHE_OF(struct native_name, CACHED_NAMES_MAX, release_name);
	names->debug_file = debug_file_open(image, &search);
	names->has_lines = lines_exist(image, names->debug_file);
	names->root_fd = names->shared_fd = -1;
	if (debug_file_shared_link(names->debug_file ? names->debug_file : image,
				   &(struct shared_link){ 0 }))
		names->root_fd = search.root_fd;
	else
		close_guard(&search.root_fd);
	return names;
}

const char *native_names_lacking_build_id(const struct binary *binary)
{
	const struct native_names *names = binary->names;
	const char *build_id = "";

	if (names && !names->is_adopted && !names->has_lines)
		build_id = image_build_id(binary->image);
	else if (names && names->shared_fd < 0)
		build_id = names->link.build_id;
	return *build_id ? build_id : NULL;
}

static void forget_names(struct native_names *names)
{
	cache_clear(&names->by_address);
	cache_clear(&names->sources);
	lines_destroy(TAKE(names->lines));
	names->lines_opened = false;
}

static bool adopt_debug_file(struct binary *binary, int fd)
{
	struct native_names *names = binary->names;
	struct err ignored;
	AUTO(image_destroy)
	struct image *file = image_open_fd(fd, image_path(binary->image), &ignored);

	if (!file || strcmp(image_build_id(file), image_build_id(binary->image)) != 0)
		return false;
	forget_names(names);
	image_destroy(names->debug_file);
	names->debug_file = TAKE(file);
	names->has_lines = lines_exist(binary->image, names->debug_file);
	names->is_adopted = true;
	debug_file_shared_link(names->debug_file, &names->link);
	return true;
}

static bool adopt_shared_file(struct native_names *names, int fd)
{
	if (!debug_file_has_build_id(fd, names->link.build_id))
		return false;
	forget_names(names);
	names->shared_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return names->shared_fd >= 0;
}

bool native_names_adopt(struct binary *binary, int fd)
{
	return binary->names->is_adopted ? adopt_shared_file(binary->names, fd)
					 : adopt_debug_file(binary, fd);
}

const struct native_name *native_name_at(struct catalog *catalog, const struct module *module,
					 const char *root, addr_t address)
{
	struct binary *binary = module->binary;
	addr_t file_address = address - module->bias;

	if (!binary->names) {
		binary->names = names_create(catalog, binary->image, root);
		catalog->binaries.forget_names = native_names_destroy;
	}
	binary->awaits_lines = binary->names->has_lines;

	struct native_name *name = cache_get(&binary->names->by_address, ~file_address);
	if (!name) {
		name = cache_put(&binary->names->by_address, ~file_address);
		name->sources = xcalloc(1, sizeof *name->sources);
		add_outermost(catalog, binary, file_address, &(struct source_frame){ 0 }, name);
	}
	return name;
}

static void find_sources(struct catalog *catalog, const struct binary *binary, addr_t address,
			 struct native_name *name)
{
	struct source_frame frames[LINES_MAX_FRAMES];
	size_t count = binary->names->lines ? lines_at(binary->names->lines, address, frames) : 0;

	if (!count && !binary->names->is_adopted)
		return;
	if (!count)
		frames[count++] = (struct source_frame){ 0 };
	name->sources = xcalloc(count, sizeof *name->sources);
	for (const struct source_frame *frame = frames; frame < frames + count - 1; frame++)
		if (frame->name)
			name->sources[name->count++] = (struct native_source){
				intern_symbol(catalog->functions, frame->name, frame->file,
					      frame->first_line),
				frame->line,
			};
	add_outermost(catalog, binary, address, &frames[count - 1], name);
}

static void open_lines(struct catalog *catalog, struct binary *binary)
{
	struct native_names *names = binary->names;
	struct debug_search search = search_of(catalog, names->root_fd);
	struct err err = { 0 };

	search.has_room = memory_guard_has_room;
	if (names->shared_fd >= 0)
		search.shared_fd = &names->shared_fd;
	for (size_t i = 0; names->debug_file && i < catalog->binaries.all.count; i++)
		debug_file_make_room(catalog->binaries.all.items[i]->image);
	names->lines = lines_open(binary->image, names->debug_file, &search, &err);
	if (err.kind)
		notices_add(&catalog->notices,
			    "%s has no source lines, since its DWARF cannot be read: %s",
			    image_path(binary->image), err.cause);
	names->lines_opened = true;
}

const struct native_name *native_sources_at(struct catalog *catalog, struct binary *binary,
					    addr_t file_address)
{
	struct native_names *names = binary->names;

	/* A full table would give markers, in place of names that are good already. */
	if (!names || functions_overflowed(catalog->functions))
		return NULL;
	if (!names->lines_opened)
		open_lines(catalog, binary);
	if (!names->lines && !names->is_adopted)
		return NULL;

	struct native_name *name = cache_get(&names->sources, ~file_address);
	if (!name) {
		name = cache_put(&names->sources, ~file_address);
		find_sources(catalog, binary, file_address, name);
	}
	return name->count && !functions_overflowed(catalog->functions) ? name : NULL;
}
