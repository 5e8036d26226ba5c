/* binary.c - targets that damage a binary: all its tables, or the code that gives a VM's layout. */
#include <gelf.h>
#include <string.h>
#include <sys/param.h>

#include "base/demangle.h"
#include "extract/code/epilogue.h"
#include "extract/elf/image_private.h"
#include "extract/elf/lines.h"
#include "remote/runtime.h"
#include "tests/fuzz/damage.h"
#include "tests/fuzz/target.h"

static const char *path;
static struct buffer_memory file;
static VEC(addr_t) places; /* in the clean binary's functions */
static size_t detailed;    /* places that were given a source */

static struct image *open_damaged(void)
{
	uint8_t *copy = xmemdup(file.bytes, file.size);
	struct err err;

	damage_apply(0, copy, file.size);
	return image_open_buffer(copy, file.size, path, &err);
}

static struct image *open_clean(const char *name)
{
	size_t size;
	const uint8_t *bytes = fuzz_read_file(name, &size);

	path = name;
	file = buffer_memory(0, bytes, size);

	struct image *image = open_damaged();
	assert(image);
	return image;
}

/* The sanitizer sees only what is read. */
static void touch(const char *text)
{
	volatile size_t length = text ? strlen(text) : 0;

	(void)length;
}

static void use_tables(struct image *image)
{
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(image_cpu(image));
	struct relocation relocation;
	struct symbol symbol;

	if (image_find_symbol(image, "main", &symbol))
		touch(symbol.name);
	image_find_constant(image, "ready", 5);
	for (addr_t slot = image->dynamic.end, i = 0; i < 16; i++)
		if (image_relocation_at(image, slot + 8 * i, &relocation))
			touch(relocation.symbol);
	for (size_t i = 0; i < places.count; i++) {
		assert(cfi_rule_at(image, places.items[i])->saved_count <= CFI_SAVED_MAX);
		if (image_symbol_at(image, places.items[i], &symbol))
			free(demangle(symbol.name));
		if (lifter && i % 8 == 0)
			epilogue_rule(lifter, image, places.items[i], i % 16);
	}
}

static void use_sources(struct image *image)
{
	const struct debug_search search = { .root_fd = -1 };
	AUTO(image_destroy) struct image *debug_file = debug_file_open(image, &search);
	AUTO(lines_destroy)
	struct lines *lines = lines_open(image, debug_file, &search, &(struct err){ 0 });
	struct source_frame frames[LINES_MAX_FRAMES];
	struct symbol symbol;

	for (size_t i = 0; i < places.count; i++) {
		size_t count = lines ? lines_at(lines, places.items[i], frames) : 0;

		detailed += count ||
			    (debug_file && image_symbol_at(debug_file, places.items[i], &symbol));
		while (count--) {
			touch(frames[count].name);
			touch(frames[count].file);
		}
	}
}

static void run_elf(const uint8_t *bytes, size_t size)
{
	bool from_memory = damage_choose(bytes, size) % 4 == 1;
	AUTO(image_destroy) struct image *image = open_damaged();
	struct err err;

	if (image && from_memory) {
		AUTO(image_destroy) struct image *loaded = TAKE(image);

		image = image_open_memory(image_memory(loaded), 0, path, &err);
	}
	if (image) {
		use_tables(image);
		use_sources(image);
	}
}

static void add_sites(uint64_t offset, uint64_t size)
{
	enum {
		PIECE = 64
	};

	for (uint64_t at = 0; at < size; at += PIECE)
		damage_add_site(offset + at, MIN(PIECE, size - at));
}

static void load_elf(const char *name)
{
	AUTO(image_destroy) struct image *image = open_clean(name);
	GElf_Shdr section;
	GElf_Ehdr header;

	assert(gelf_getehdr(image->elf, &header));
	add_sites(0, header.e_phoff + (uint64_t)header.e_phnum * header.e_phentsize);
	add_sites(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize);
	for (Elf_Scn *at = NULL; (at = elf_nextscn(image->elf, at));)
		if (gelf_getshdr(at, &section) && section.sh_type != SHT_NOBITS)
			add_sites(section.sh_offset, section.sh_size);
	for (size_t i = 0; i < cfi_function_count(image); i++)
		for (addr_t at = cfi_function(image, i).start; at < cfi_function(image, i).end;
		     at += 8)
			*VEC_PUSH(places) = at;
	damage_begin(&file.memory);
	run_elf(NULL, 0);
	assert(detailed);
}

static const struct runtime *runtime;
static size_t (*read_segments)(struct memory *, const struct memory_span *, size_t);

static size_t read_and_mark(struct memory *memory, const struct memory_span *spans, size_t count)
{
	const struct image *image = CONTAINER_OF(memory, struct image, memory);
	size_t filled = read_segments(memory, spans, count);

	for (size_t i = 0; i < filled; i++)
		damage_add_site(image_bytes(image, spans[i].address, spans[i].size) - image->file,
				spans[i].size);
	return filled;
}

static enum extract_result extract(struct image *image)
{
	struct layout layout = { .cpu = image_cpu(image) };
	struct err err = { 0 };
	enum extract_result result = runtime->extract(image, &layout, &err);

	assert(result != EXTRACT_FAILED || err.cause[0]);
	assert(memchr(layout.version, '\0', sizeof layout.version));
	return result;
}

static void load_layout(const char *name)
{
	AUTO(image_destroy) struct image *image = open_clean(name);

	for (size_t i = 0; (runtime = runtimes[i]) && extract(image) != EXTRACT_DONE; i++)
		continue;
	assert(runtime);
	read_segments = image->memory.read;
	image->memory.read = read_and_mark;
	extract(image);
	damage_begin(&file.memory);
}

static void run_layout(const uint8_t *bytes, size_t size)
{
	damage_choose(bytes, size);

	AUTO(image_destroy) struct image *image = open_damaged();
	if (image)
		extract(image);
}

const struct fuzz_target fuzz_elf = { "elf", load_elf, run_elf };
const struct fuzz_target fuzz_layout = { "layout", load_layout, run_layout };
