/* core.c - `lspy dump --core`, with damage to the headers and notes of a real core file. */
#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "src/snapshots/thread_dump.h"
#include "tests/fuzz/damage.h"
#include "tests/fuzz/target.h"

static struct buffer_memory file;
static struct catalog catalog;
static uint8_t *copy; /* the mapping of the file at `path` */
static char path[32];

static size_t dump(void)
{
	const struct sample_options options = { .capture.max_depth = 4096 };
	struct err err = { 0 };
	AUTO(dump) struct dump taken = { 0 };

	thread_dump_core(&taken, &catalog, &options, path, "", &err);
	assert(taken.processes.count || err.cause[0]);
	return taken.processes.count;
}

static void mark_notes(const Elf64_Phdr *segment)
{
	enum {
		PIECE = 128
	};
	Elf64_Nhdr note;

	for (addr_t at = segment->p_offset; at < segment->p_offset + segment->p_filesz;) {
		assert(mem_read(&file.memory, at, &note, sizeof note));
		damage_add_site(at, sizeof note);
		at += sizeof note + roundup(note.n_namesz, 4);
		for (size_t done = 0;
		     done < MIN(note.n_descsz, note.n_type == NT_FILE ? 4096 : 512); done += PIECE)
			damage_add_site(at + done, MIN(PIECE, note.n_descsz - done));
		at += roundup(note.n_descsz, 4);
	}
}

static void load_core(const char *name)
{
	size_t size;
	const uint8_t *bytes = fuzz_read_file(name, &size);
	int fd = memfd_create("core", MFD_CLOEXEC);
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	file = buffer_memory(0, bytes, size);
	assert(write(fd, bytes, size) == (ssize_t)size);
	copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

	assert(mem_read(&file.memory, 0, &header, sizeof header));
	for (size_t at = 0; at < sizeof header; at += 16)
		damage_add_site(at, 16);
	for (size_t i = 0; i < header.e_phnum; i++) {
		addr_t at = header.e_phoff + i * sizeof segment;

		assert(mem_read(&file.memory, at, &segment, sizeof segment));
		damage_add_site(at, sizeof segment);
		if (segment.p_type == PT_NOTE)
			mark_notes(&segment);
		else if (segment.p_filesz >= BINARY_HEAD_SIZE &&
			 !memcmp(bytes + segment.p_offset, ELFMAG, SELFMAG))
			damage_add_site(segment.p_offset, BINARY_HEAD_SIZE);
	}
	damage_begin(&file.memory);
	catalog_init(&catalog);
	assert(dump());
}

static void run_core(const uint8_t *bytes, size_t size)
{
	damage_choose(bytes, size);
	damage_apply(0, copy, file.size);
	dump();
	damage_undo(0, copy, file.size);
}

const struct fuzz_target fuzz_core = { "core", load_core, run_core };
