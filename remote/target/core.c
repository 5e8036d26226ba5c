#include "remote/target/core.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* A core leaves out what cannot have changed since it was mapped from a file. */
static bool read_from_module(const struct core *core, addr_t address, void *buffer, size_t size)
{
	const struct mapping *mapping = core->space ? space_mapping_at(core->space, address) : NULL;
	if (!mapping || !mapping->module || mapping->writable)
		return false;

	/* A segment's last page is padded. */
	struct memory *file = image_memory(mapping->module->image);
	address -= mapping->module->bias;
	if (!mem_read(file, address, buffer, size))
		for (size_t i = 0; i < size; i++)
			if (!mem_u8(file, address + i, (uint8_t *)buffer + i))
				((uint8_t *)buffer)[i] = 0;
	return true;
}

/* Reads as many of the bytes as come from one place, and returns how many: 0 on failure. */
static size_t read_piece(const struct core *core, addr_t address, void *buffer, size_t size)
{
	const struct segment *segment = VEC_SEARCH(core->segments, &address, compare_with_range);
	uint64_t offset = segment ? address - segment->range.start : 0;

	if (!segment || offset >= segment->file_size) {
		size = MIN(size, PAGE - address % PAGE);
		return read_from_module(core, address, buffer, size) ? size : 0;
	}
	size = MIN(size, MIN(segment->file_size, range_size(segment->range)) - offset);

	ssize_t count = pread(core->fd, buffer, size, (off_t)(segment->file_offset + offset));
	return count > 0 ? (size_t)count : 0;
}

static bool read_span(struct memory *memory, struct memory_span span)
{
	const struct core *core = CONTAINER_OF(memory, struct core, memory);

	for (size_t done = 0, size; done < span.size; done += size) {
		size = read_piece(core, span.address + done, (char *)span.buffer + done,
				  span.size - done);
		if (!size)
			return false;
	}
	return true;
}

/* count, page size, count * (start, end, offset in pages), count * path */
static void read_file_note(struct core *core, const char *note, size_t size)
{
	uint64_t header[2], entry[3];

	if (size < sizeof header)
		return;
	memcpy(header, note, sizeof header);
	if (header[0] > (size - sizeof header) / sizeof entry)
		return;

	const char *path = note + sizeof header + header[0] * sizeof entry, *end = note + size;
	for (size_t i = 0; i < header[0] && memchr(path, '\0', end - path);
	     i++, path += strlen(path) + 1) {
		AUTO(free) char *name = xstrdup(path);

		memcpy(entry, note + sizeof header + i * sizeof entry, sizeof entry);

		/* gcore leaves out the headers of unchanged mappings, and so their permissions. */
		const struct segment *segment =
			VEC_SEARCH(core->segments, &entry[0], compare_with_range);
		proc_cut_deleted(name);
		*VEC_PUSH(core->maps.entries) = (struct map_entry){
			.range = { entry[0], entry[1] },
			.offset = entry[2] * header[1],
			.readable = true,
			.writable = segment && segment->writable,
			.executable = !segment || segment->executable,
			.name = strpool_intern(&core->paths, name),
		};
	}
}

static void read_note(struct core *core, uint32_t type, const char *note, size_t size, addr_t *vdso)
{
	struct elf_prstatus status;
	struct elf_prpsinfo info;
	Elf64_auxv_t pair;

	if (type == NT_PRSTATUS && size >= sizeof status) {
		memcpy(&status, note, sizeof status);
		*VEC_PUSH(core->threads) =
			(struct core_thread){ status.pr_pid, THREAD_STATE_UNKNOWN };
		core->signal = core->signal ? core->signal : status.pr_cursig;
	} else if (type == NT_PRPSINFO && size >= sizeof info) {
		memcpy(&info, note, sizeof info);
		memcpy(core->name, info.pr_fname, sizeof info.pr_fname);
		core->pid = info.pr_pid;
	} else if (type == NT_FILE) {
		read_file_note(core, note, size);
	}
	for (size_t at = 0; type == NT_AUXV && at + sizeof pair <= size; at += sizeof pair) {
		memcpy(&pair, note + at, sizeof pair);
		if (pair.a_type == AT_SYSINFO_EHDR)
			*vdso = pair.a_un.a_val;
		if (pair.a_type == AT_ENTRY)
			core->entry = pair.a_un.a_val;
	}
	if (core->threads.count)
		registers_from_note(&core->threads.items[core->threads.count - 1].state, type, note,
				    size);
}

static void read_notes(struct core *core, const GElf_Phdr *header, addr_t *vdso)
{
	Elf_Data *notes = elf_getdata_rawchunk(core->elf, (int64_t)header->p_offset,
					       header->p_filesz, ELF_T_NHDR);
	size_t next = 0, name, description;
	GElf_Nhdr note;

	while (notes && (next = gelf_getnote(notes, next, &note, &name, &description)))
		read_note(core, note.n_type, (const char *)notes->d_buf + description,
			  note.n_descsz, vdso);
}

static void add_anonymous_mappings(struct core *core, addr_t vdso)
{
	size_t files = core->maps.entries.count;

	VEC_RESERVE(core->maps.entries, files + core->segments.count);
	VEC_SORT(core->maps.entries, compare_first_words);
	for (size_t i = 0; i < core->segments.count; i++) {
		const struct segment *segment = &core->segments.items[i];

		if (!bsearch(&segment->range, core->maps.entries.items, files,
			     sizeof(struct map_entry), compare_first_words))
			*VEC_PUSH(core->maps.entries) = (struct map_entry){
				.range = segment->range,
				.readable = segment->file_size,
				.writable = segment->writable,
				.executable = segment->executable,
				.name = segment->range.start == vdso ? "[vdso]" : "",
			};
	}
	VEC_SORT(core->maps.entries, compare_first_words);
}

/* Returns how long the file should be. */
static uint64_t read_segments(struct core *core, size_t count)
{
	uint64_t size = 0, notes_end = 0;
	addr_t vdso = 0;
	GElf_Phdr header;

	for (int i = 0; i < (int)count && gelf_getphdr(core->elf, i, &header); i++) {
		size = MAX(size, header.p_offset + header.p_filesz);
		if (header.p_type == PT_LOAD)
			*VEC_PUSH(core->segments) = segment_from_header(&header);
	}
	VEC_SORT(core->segments, compare_first_words);
	for (int i = 0; i < (int)count && gelf_getphdr(core->elf, i, &header); i++) {
		/* Headers that repeat the same notes would multiply the threads. */
		if (header.p_type == PT_NOTE && header.p_offset >= notes_end) {
			read_notes(core, &header, &vdso);
			notes_end = MAX(header.p_offset, header.p_offset + header.p_filesz);
		}
	}
	add_anonymous_mappings(core, vdso);
	return size;
}

static bool read_core(struct core *core, const char *path, struct err *err)
{
	struct stat status;
	GElf_Ehdr header;
	size_t count = 0;

	core->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (core->fd < 0 || fstat(core->fd, &status))
		return err_errno(err, "cannot open %s", path);
	elf_version(EV_CURRENT);
	core->elf = S_ISREG(status.st_mode) ? elf_begin(core->fd, ELF_C_READ, NULL) : NULL;
	if (!core->elf || !gelf_getehdr(core->elf, &header) || header.e_type != ET_CORE) {
		err_set(err, "%s is not a core file", path);
		return err_hint(err, "unpack it if it is compressed; `gcore PID` or `coredumpctl "
				     "dump -o FILE` makes one");
	}
	if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    header.e_machine != cpu_of_host()->elf_machine) {
		err_set(err, "%s is not from an %s process", path, cpu_of_host()->name);
		return err_hint(err, "read it with an lspy built for the CPU that it ran on");
	}

	elf_getphdrnum(core->elf, &count);
	core->is_cut_short = read_segments(core, count) > (uint64_t)status.st_size;
	if (!core->threads.count) {
		err_set(err, "%s is cut short or damaged: it lists no threads", path);
		return err_hint(err, "check `ulimit -c` and the free space where it was written");
	}
	return true;
}

struct core *core_open(const char *path, struct err *err)
{
	AUTO(core_destroy) struct core *core = xcalloc(1, sizeof *core);

	core->memory = (struct memory){ mem_read_each, .read_one = read_span };
	return read_core(core, path, err) ? TAKE(core) : NULL;
}

void core_destroy(struct core *core)
{
	if (!core)
		return;
	elf_end(core->elf);
	close_guard(&core->fd);
	strpool_deinit(&core->paths);
	free(core->threads.items);
	free(core->maps.entries.items);
	free(core->segments.items);
	free(core);
}

bool core_reject_cut(const char *path, struct err *err)
{
	err_set(err, "%s is cut short, so it lacks a part of the process's memory", path);
	return err_hint(err, "check `ulimit -c` and the free space where it was written");
}
