#include "extract/elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/clock.h"
#include "base/strpool.h"
#include "extract/elf/image_private.h"

#define MAX_NESTING 128

/* Entries can point at each other and share lists, so a small file can hold endless work.
 * The limits grow with .debug_info, and are far above what real DWARF needs. */
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define PATIENCE_NS_PER_BYTE 200
#define STEPS_PER_CLOCK_READ 256
#define SPANS_SLACK 65536
#define BYTES_PER_SPAN 8

/* A range of code, and the unit or function that it belongs to. */
struct span {
	struct addr_range range;
	Dwarf_Die die;
	size_t unit; /* for a unit's span: its index */
};

typedef VEC(struct span) span_list;

struct unit {
	Dwarf_Die die;
	span_list functions; /* made on first use */
	bool indexed;
	bool listed; /* in .debug_aranges */
};

struct lines {
	Dwarf *dwarf, *shared;
	struct image *shared_image;
	span_list spans; /* of the units */
	VEC(struct unit) units;
	struct strpool paths;

	size_t info_size, span_count;
	size_t steps;     /* in this look-up */
	int64_t deadline; /* for it, in CPU time */
	bool given_up;
};

static bool take_step(struct lines *lines)
{
	if (++lines->steps % STEPS_PER_CLOCK_READ == 0) {
		int64_t now = clock_read(CLOCK_THREAD_CPUTIME_ID);

		if (lines->steps == STEPS_PER_CLOCK_READ)
			lines->deadline = now + PATIENCE_NS +
					  PATIENCE_NS_PER_BYTE * (int64_t)lines->info_size;
		lines->given_up |= now > lines->deadline;
	}
	return !lines->given_up;
}

static void add_spans(struct lines *lines, span_list *spans, Dwarf_Die *die, size_t unit)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0;
	     take_step(lines) && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		/* Code that the linker dropped is left at address 0. */
		if (start && start < end)
			*VEC_PUSH(*spans) = (struct span){ { start, end }, *die, unit };
		lines->given_up |=
			++lines->span_count > SPANS_SLACK + lines->info_size / BYTES_PER_SPAN;
	}
}

/* libelf leaves a section packed if it lacks the method, as it does zstd before version 0.189. */
static bool check_unpacked(const struct image *image, struct err *err)
{
	enum {
		COMPRESSION_ZSTD = 2
	};
	Elf_Scn *section = debug_file_info_section(image);
	GElf_Shdr header;
	GElf_Chdr packing;

	if (!section || !gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
		return true;
	if (!gelf_getchdr(section, &packing) || packing.ch_type != COMPRESSION_ZSTD)
		return err_set(err, "it is damaged, or packed in an unknown way");
	return err_set(err, "it is packed with zstd, which this libelf cannot unpack; objcopy "
			    "--decompress-debug-sections can");
}

static bool unpack(struct image *image, const struct debug_search *search, struct err *err)
{
	if (search->has_room && !search->has_room(debug_file_unpacked_bytes(image)))
		return err_set(err, "too little memory is to spare");
	if (!debug_file_unpack(image))
		return err_set(err, "it claims to unpack to far more than any real DWARF does");
	return check_unpacked(image, err);
}

/* Left to itself, libdw would open whatever is at that path here, be it of another build. */
static bool open_shared(struct lines *lines, struct image *image, const struct debug_search *search,
			struct err *err)
{
	struct shared_link link;
	bool is_linked = debug_file_shared_link(image, &link);

	if (!is_linked)
		return true;

	AUTO(close) int fd = debug_file_open_shared(image, &link, search);
	lines->shared_image = fd < 0 ? NULL : image_open_fd(fd, link.path, &(struct err){ 0 });
	if (!lines->shared_image)
		return err_set(err,
			       "a part of it is in %s, which was not found; name its folder with "
			       "--debug-dir",
			       link.path);
	if (!unpack(lines->shared_image, search, err))
		return false;
	lines->shared = dwarf_begin_elf(image_elf(lines->shared_image), DWARF_C_READ, NULL);
	if (!lines->shared)
		return err_set(err, "%s: %s", link.path, dwarf_errmsg(-1));
	dwarf_setalt(lines->dwarf, lines->shared);
	return true;
}

/* libdw unpacks every section that it knows, needed or not. */
static void hide_unused_sections(struct image *image)
{
	static const char *const unused[] = { ".debug_loc", ".debug_loclists", ".debug_macinfo",
					      ".debug_macro", ".debug_pubnames" };
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(unused); i++) {
		Elf_Scn *section = section_named(image->elf, unused[i]);

		if (section && gelf_getshdr(section, &header)) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}
}

static int compare_offset(const void *key, const void *element)
{
	Dwarf_Die die = ((const struct unit *)element)->die;
	Dwarf_Off offset = *(const Dwarf_Off *)key;

	return (offset > dwarf_dieoffset(&die)) - (offset < dwarf_dieoffset(&die));
}

static void add_listed_spans(struct lines *lines)
{
	Dwarf_Aranges *listed;
	size_t count;

	if (!lines->units.count || dwarf_getaranges(lines->dwarf, &listed, &count))
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off offset;

		if (dwarf_getarangeinfo(dwarf_onearange(listed, i), &start, &size, &offset))
			continue;

		struct unit *unit = VEC_SEARCH(lines->units, &offset, compare_offset);
		if (!unit || !start || !size)
			continue;
		unit->listed = true;
		*VEC_PUSH(lines->spans) = (struct span){ { start, start + size },
							 unit->die,
							 unit - lines->units.items };
	}
}

/* Looking into a unit costs kilobytes, so only those that .debug_aranges leaves out, such as
 * clang's, are asked for their ranges. */
static void index_units(struct lines *lines)
{
	Dwarf_Die die;
	uint8_t type;

	for (Dwarf_CU *unit = NULL;
	     !dwarf_get_units(lines->dwarf, unit, &unit, NULL, &type, &die, NULL);)
		if (die.addr && (type == DW_UT_compile || type == DW_UT_skeleton))
			*VEC_PUSH(lines->units) = (struct unit){ .die = die };
	add_listed_spans(lines);
	for (size_t i = 0; i < lines->units.count; i++)
		if (!lines->units.items[i].listed)
			add_spans(lines, &lines->spans, &lines->units.items[i].die, i);
	VEC_SORT(lines->spans, compare_first_words);
}

bool lines_exist(struct image *image, struct image *debug_file)
{
	return debug_file_info_section(image) || debug_file_info_section(debug_file);
}

struct lines *lines_open(struct image *image, struct image *debug_file,
			 const struct debug_search *search, struct err *err)
{
	struct image *source = debug_file_info_section(image) ? image : debug_file;

	if (!debug_file_info_section(source))
		return NULL;

	AUTO(lines_destroy) struct lines *lines = xcalloc(1, sizeof *lines);
	hide_unused_sections(source);
	if (!unpack(source, search, err))
		return NULL;
	lines->dwarf = dwarf_begin_elf(image_elf(source), DWARF_C_READ, NULL);
	if (!lines->dwarf)
		err_set(err, "%s", dwarf_errmsg(-1));
	if (!lines->dwarf || !open_shared(lines, source, search, err))
		return NULL;

	const Elf_Data *info = elf_getdata(debug_file_info_section(source), NULL);
	lines->info_size = info ? info->d_size : 0;
	index_units(lines);
	return TAKE(lines);
}

void lines_destroy(struct lines *lines)
{
	if (!lines)
		return;
	dwarf_end(lines->dwarf);
	dwarf_end(lines->shared);
	image_destroy(lines->shared_image);
	for (size_t i = 0; i < lines->units.count; i++)
		free(lines->units.items[i].functions.items);
	free(lines->units.items);
	free(lines->spans.items);
	strpool_deinit(&lines->paths);
	free(lines);
}

/* Code may be described inside a namespace, a type or, for a lambda, another function. */
static void index_functions(struct lines *lines, span_list *functions, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_spans(lines, functions, &die, 0);
		if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace ||
		    tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
		    tag == DW_TAG_lexical_block)
			index_functions(lines, functions, &die, depth + 1);
	} while (take_step(lines) && !dwarf_siblingof(&die, &die));
}

/* Moves from `scope` to the block or inlined call directly within it that holds `address`. */
static bool enter_scope(struct lines *lines, Dwarf_Die *scope, addr_t address)
{
	if (dwarf_child(scope, scope))
		return false;
	do {
		int tag = dwarf_tag(scope);

		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(scope, address) > 0)
			return true;
	} while (take_step(lines) && !dwarf_siblingof(scope, scope));
	return false;
}

/* Outermost first. */
static size_t functions_at(struct lines *lines, struct unit *unit, Dwarf_Die *unit_die,
			   addr_t address, Dwarf_Die chain[LINES_MAX_FRAMES])
{
	if (!unit->indexed) {
		index_functions(lines, &unit->functions, unit_die, 0);
		VEC_SORT(unit->functions, compare_first_words);
		unit->indexed = true;
	}

	const struct span *function = VEC_SEARCH(unit->functions, &address, compare_with_range);
	if (!function)
		return 0;

	Dwarf_Die scope = chain[0] = function->die;
	size_t count = 1;
	while (count < LINES_MAX_FRAMES && take_step(lines) && enter_scope(lines, &scope, address))
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			chain[count++] = scope;
	return count;
}

/* As dwarf_attr_integrate().  Some versions of libdw follow DWARF 5's references to a shared file
 * into the wrong one, so those are presented as the GNU form, which has the same bytes. */
static Dwarf_Attribute *find_attribute(const Dwarf_Die *start, unsigned name,
				       Dwarf_Attribute *attribute)
{
	Dwarf_Die die = *start;

	for (int links = 0; links < MAX_NESTING; links++) {
		if (dwarf_attr(&die, name, attribute))
			return attribute;
		if (!dwarf_attr(&die, DW_AT_abstract_origin, attribute) &&
		    !dwarf_attr(&die, DW_AT_specification, attribute))
			break;
		if (attribute->form == DW_FORM_ref_sup4)
			attribute->form = DW_FORM_GNU_ref_alt;
		if (!dwarf_formref_die(attribute, &die))
			break;
	}
	return NULL;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(find_attribute(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(find_attribute(die, name, &attribute), &number) ? 0 : number;
}

static const char *name_of(Dwarf_Die *function)
{
	const char *mangled = text_of(function, DW_AT_linkage_name);

	/* In C the linkage name is an alias, such as glibc's __GI_abort. */
	return mangled && (!strncmp(mangled, "_Z", 2) || !strncmp(mangled, "_R", 2))
		       ? mangled
		       : text_of(function, DW_AT_name);
}

/* Distributions give the build folder as "." or "./malloc", which libdw has applied already. */
static const char *full_path(struct lines *lines, Dwarf_Die *unit, const char *file)
{
	const char *folder = text_of(unit, DW_AT_comp_dir);

	if (!file || *file == '/' || !folder || *folder != '/')
		return file;

	AUTO(free) char *path = xasprintf("%s/%s", folder, file);
	return strpool_intern(&lines->paths, path);
}

static const char *call_file_of(Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Files *files;
	size_t count;

	if (!dwarf_hasattr(call, DW_AT_call_file) || dwarf_getsrcfiles(unit, &files, &count))
		return NULL;
	return dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
}

size_t lines_at(struct lines *lines, addr_t address, struct source_frame frames[LINES_MAX_FRAMES])
{
	struct span *span = VEC_SEARCH(lines->spans, &address, compare_with_range);
	Dwarf_Die chain[LINES_MAX_FRAMES];

	if (!span || lines->given_up)
		return 0;
	lines->steps = 0;

	Dwarf_Die *unit = &span->die;
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	size_t count = functions_at(lines, &lines->units.items[span->unit], unit, address, chain);

	if (lines->given_up)
		return 0;
	frames[0] = (struct source_frame){ 0 };
	if (row && !dwarf_lineno(row, &frames[0].line))
		frames[0].file = full_path(lines, unit, dwarf_linesrc(row, NULL, NULL));
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *function = &chain[count - 1 - i];

		frames[i].name = name_of(function);
		frames[i].first_line = (int)number_of(function, DW_AT_decl_line);
		if (i + 1 < count)
			frames[i + 1] = (struct source_frame){
				.file = full_path(lines, unit, call_file_of(unit, function)),
				.line = (int)number_of(function, DW_AT_call_line),
			};
	}
	return count ? count : row != NULL;
}
