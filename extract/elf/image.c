#include "extract/elf/image_private.h"

#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"

const uint8_t *image_file_bytes(const struct image *image, uint64_t offset, uint64_t size)
{
	if (offset > image->file_size || size > image->file_size - offset)
		return NULL;
	return image->file + offset;
}

const uint8_t *image_bytes_from(const struct image *image, addr_t address, size_t *size)
{
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct segment *segment = &image->segments.items[i];
		uint64_t offset = address - segment->range.start;

		if (offset < segment->file_size) {
			*size = segment->file_size - offset;
			return image->file + segment->file_offset + offset;
		}
	}
	*size = 0;
	return NULL;
}

const uint8_t *image_bytes(const struct image *image, addr_t address, size_t size)
{
	size_t available;
	const uint8_t *bytes = image_bytes_from(image, address, &available);

	return size <= available ? bytes : NULL;
}

static bool read_segment(struct memory *memory, struct memory_span span)
{
	const struct image *image = CONTAINER_OF(memory, struct image, memory);
	const uint8_t *bytes = image_bytes(image, span.address, span.size);

	if (bytes)
		memcpy(span.buffer, bytes, span.size);
	return bytes;
}

uint64_t image_dynamic(const struct image *image, int64_t tag)
{
	Elf64_Dyn entry;

	for (addr_t at = image->dynamic.start; at < image->dynamic.end; at += sizeof entry) {
		const uint8_t *bytes = image_bytes(image, at, sizeof entry);

		if (!bytes)
			break;
		memcpy(&entry, bytes, sizeof entry);
		if (entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	}
	return 0;
}

Elf_Scn *section_named(Elf *elf, const char *name)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *found = gelf_getshdr(section, &header)
					    ? elf_strptr(elf, names, header.sh_name)
					    : NULL;

		if (found && header.sh_type != SHT_NOBITS && !strcmp(found, name))
			return section;
	}
	return NULL;
}

static void read_build_id(struct image *image, const GElf_Phdr *header)
{
	Elf_Data *notes =
		elf_getdata_rawchunk(image->elf, (int64_t)header->p_offset, header->p_filesz,
				     header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	size_t next = 0, name, description;
	GElf_Nhdr note;

	while (notes && (next = gelf_getnote(notes, next, &note, &name, &description))) {
		const uint8_t *bytes = notes->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof ELF_NOTE_GNU ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0 ||
		    note.n_descsz > sizeof image->build_id / 2)
			continue;
		text_hex(image->build_id, bytes + description, note.n_descsz);
	}
}

struct segment segment_from_header(const Elf64_Phdr *header)
{
	return (struct segment){
		.range = { header->p_vaddr, header->p_vaddr + header->p_memsz },
		.file_offset = header->p_offset,
		.file_size = header->p_filesz,
		.executable = header->p_flags & PF_X,
		.writable = header->p_flags & PF_W,
	};
}

static void add_segment(struct image *image, GElf_Phdr header)
{
	/* A separate debug file keeps the headers but not the bytes. */
	if (!image_file_bytes(image, header.p_offset, header.p_filesz))
		header.p_filesz = 0;
	*VEC_PUSH(image->segments) = segment_from_header(&header);
}

static bool read_headers(struct image *image, struct err *err)
{
	GElf_Ehdr file_header;
	size_t count;

	if (image->file_size < EI_NIDENT || memcmp(image->file, ELFMAG, SELFMAG) != 0)
		return err_set(err, "not an ELF binary");
	if (image->file[EI_CLASS] != ELFCLASS64 || image->file[EI_DATA] != ELFDATA2LSB)
		return err_set(err, "a 32-bit or big-endian binary: lspy reads x86-64 and arm64");

	elf_version(EV_CURRENT);
	image->elf = elf_memory((char *)image->file, image->file_size);
	if (!image->elf || !gelf_getehdr(image->elf, &file_header) ||
	    elf_getphdrnum(image->elf, &count))
		return err_set(err, "damaged ELF headers (%s)", elf_errmsg(-1));
	image->entry = file_header.e_entry;
	image->cpu = cpu_for_elf_machine(file_header.e_machine);
	if (!image->cpu)
		return err_set(err, "built for another CPU: lspy reads x86-64 and arm64");

	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;

		if (!gelf_getphdr(image->elf, (int)i, &header))
			return err_set(err, "damaged ELF headers (%s)", elf_errmsg(-1));
		if (header.p_type == PT_LOAD)
			add_segment(image, header);
		else if (header.p_type == PT_DYNAMIC)
			image->dynamic = (struct addr_range){ header.p_vaddr,
							      header.p_vaddr + header.p_filesz };
		else if (header.p_type == PT_GNU_EH_FRAME)
			image->eh_frame_hdr = header.p_vaddr;
		else if (header.p_type == PT_NOTE)
			read_build_id(image, &header);
	}
	return true;
}

static struct image *image_create(uint8_t *file, size_t size, bool mapped, const char *path,
				  struct err *err)
{
	AUTO(image_destroy) struct image *image = xcalloc(1, sizeof *image);

	image->path = xstrdup(path);
	image->file = file;
	image->file_size = size;
	image->mapped = mapped;
	image->memory = (struct memory){ mem_read_each, .read_one = read_segment };
	if (!read_headers(image, err)) {
		err_prefix(err, "%s", path);
		return NULL;
	}
	return TAKE(image);
}

struct image *image_open_buffer(uint8_t *file, size_t size, const char *path, struct err *err)
{
	return image_create(file, size, false, path, err);
}

/* A binary that is overwritten in place loses its pages.  They then read as
 * zeroes, which all readers must expect anyway, and the profile is not lost. */
static void replace_lost_page(int number, siginfo_t *info, void *context)
{
	uintptr_t size = (uintptr_t)getauxval(AT_PAGESZ);
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % size;

	(void)context;
	if (info->si_code != BUS_ADRERR ||
	    mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

struct image *image_open_fd(int fd, const char *path, struct err *err)
{
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || !status.st_size) {
		err_set(err, "%s: not an ELF binary", path);
		return NULL;
	}
	/* Writable, though private, because libelf may unpack a section in place. */
	void *file = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
			  fd, 0);
	if (file == MAP_FAILED) {
		err_errno(err, "cannot read %s", path);
		return NULL;
	}
	sigaction(SIGBUS,
		  &(struct sigaction){ .sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO },
		  NULL);
	return image_create(file, status.st_size, true, path, err);
}

struct image *image_open(const char *path, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0) {
		err_errno(err, "cannot open %s", path);
		return NULL;
	}
	return image_open_fd(fd, path, err);
}

void image_destroy(struct image *image)
{
	if (!image)
		return;
	if (image->cfi)
		image->free_cfi(image->cfi);
	free(image->relocations.items);
	if (image->symbols)
		image->free_symbols(image->symbols);
	elf_end(image->elf);
	if (image->mapped)
		munmap(image->file, image->file_size);
	else
		free(image->file);
	free(image->segments.items);
	free(image->path);
	free(image);
}

const char *image_path(const struct image *image)
{
	return image->path;
}

const struct cpu *image_cpu(const struct image *image)
{
	return image->cpu;
}

Elf *image_elf(const struct image *image)
{
	return image->elf;
}

addr_t image_entry(const struct image *image)
{
	return image->entry;
}

const char *image_build_id(const struct image *image)
{
	return image->build_id;
}

const struct segment *image_segment_at(const struct image *image, addr_t address)
{
	for (size_t i = 0; i < image->segments.count; i++)
		if (range_contains(image->segments.items[i].range, address))
			return &image->segments.items[i];
	return NULL;
}

const struct segment *image_segments(const struct image *image, size_t *count)
{
	*count = image->segments.count;
	return image->segments.items;
}

struct memory *image_memory(struct image *image)
{
	return &image->memory;
}
