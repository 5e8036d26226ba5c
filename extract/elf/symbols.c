/* symbols.c - .dynsym, found through the dynamic section, and .symtab. */
#include <gelf.h>
#include <string.h>
#include <sys/param.h>

#include "extract/elf/image_private.h"

struct symbol_table {
	const uint8_t *entries;
	size_t count;
	const char *names;
	size_t names_size; /* the last byte is NUL */
};

enum {
	DYNSYM,
	SYMTAB,
	TABLE_COUNT
};

struct symbols {
	struct symbol_table tables[TABLE_COUNT];
	VEC(struct symbol) functions; /* by address, one per address */
	bool sorted;
};

static void set_table(struct symbol_table *table, const uint8_t *entries, size_t count,
		      const uint8_t *names, size_t names_size)
{
	if (entries && names && names_size && !names[names_size - 1])
		*table = (struct symbol_table){ entries, count, (const char *)names, names_size };
}

/* A GNU hash table does not state the count: its last chain ends at the last symbol. */
static size_t count_by_gnu_hash(struct memory *memory, addr_t table)
{
	struct {
		uint32_t buckets, first_symbol, bloom_words, bloom_shift;
	} header;
	uint32_t last = 0, word;

	if (!mem_read(memory, table, &header, sizeof header))
		return 0;

	addr_t at = table + sizeof header + header.bloom_words * UINT64_C(8);
	for (uint32_t i = 0; i < header.buckets; i++, at += sizeof word) {
		if (!mem_u32(memory, at, &word))
			return 0;
		last = MAX(last, word);
	}
	if (last < header.first_symbol)
		return header.first_symbol;
	for (at += (last - header.first_symbol) * sizeof word; mem_u32(memory, at, &word);
	     at += sizeof word, last++)
		if (word & 1)
			return (size_t)last + 1;
	return 0;
}

static void find_dynsym(struct image *image, struct symbol_table *table)
{
	addr_t hash = image_dynamic(image, DT_HASH), gnu_hash = image_dynamic(image, DT_GNU_HASH);
	size_t names_size = image_dynamic(image, DT_STRSZ), count = 0;
	uint32_t chains;

	if (hash && mem_u32(&image->memory, hash + sizeof chains, &chains))
		count = chains;
	else if (gnu_hash)
		count = count_by_gnu_hash(&image->memory, gnu_hash);
	set_table(table,
		  image_bytes(image, image_dynamic(image, DT_SYMTAB), count * sizeof(Elf64_Sym)),
		  count, image_bytes(image, image_dynamic(image, DT_STRTAB), names_size),
		  names_size);
}

static void find_symtab(struct image *image, struct symbol_table *table)
{
	GElf_Shdr entries, names;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
		if (gelf_getshdr(section, &entries) && entries.sh_type == SHT_SYMTAB &&
		    gelf_getshdr(elf_getscn(image->elf, entries.sh_link), &names))
			set_table(table,
				  image_file_bytes(image, entries.sh_offset, entries.sh_size),
				  entries.sh_size / sizeof(Elf64_Sym),
				  image_file_bytes(image, names.sh_offset, names.sh_size),
				  names.sh_size);
}

static void symbols_destroy(struct symbols *symbols)
{
	free(symbols->functions.items);
	free(symbols);
}

static struct symbols *symbols_of(struct image *image)
{
	if (!image->symbols) {
		image->symbols = xcalloc(1, sizeof *image->symbols);
		image->free_symbols = symbols_destroy;
		find_dynsym(image, &image->symbols->tables[DYNSYM]);
		find_symtab(image, &image->symbols->tables[SYMTAB]);
	}
	return image->symbols;
}

static const char *read_entry(const struct symbol_table *table, size_t index, Elf64_Sym *entry)
{
	memcpy(entry, table->entries + index * sizeof *entry, sizeof *entry);
	return entry->st_name < table->names_size ? table->names + entry->st_name : "";
}

const char *symbols_dynamic(struct image *image, size_t index, Elf64_Sym *entry)
{
	/* An executable that exports nothing has a hash table that counts no imports. */
	struct symbol_table imports = symbols_of(image)->tables[DYNSYM];

	imports.entries =
		image_bytes(image, image_dynamic(image, DT_SYMTAB), (index + 1) * sizeof *entry);
	return imports.entries && imports.names ? read_entry(&imports, index, entry) : NULL;
}

bool image_find_symbol(struct image *image, const char *name, struct symbol *symbol)
{
	const struct symbol_table *tables = symbols_of(image)->tables;
	Elf64_Sym entry;

	for (const struct symbol_table *table = tables; table < tables + TABLE_COUNT; table++) {
		for (size_t i = 0; i < table->count; i++) {
			const char *candidate = read_entry(table, i, &entry);

			if (entry.st_shndx != SHN_UNDEF && strcmp(candidate, name) == 0) {
				*symbol =
					(struct symbol){ candidate, entry.st_value, entry.st_size };
				return true;
			}
		}
	}
	return false;
}

/* By address; among aliases the one that people know comes first: `read`, not `__read`. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->size != b->size)
		return a->size > b->size ? -1 : 1;

	int underscores = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");
	int length = (int)strcspn(a->name, "@") - (int)strcspn(b->name, "@");
	return underscores ? underscores : length ? length : strcmp(a->name, b->name);
}

static void sort_functions(struct symbols *symbols)
{
	Elf64_Sym entry;
	size_t kept = 0;

	for (const struct symbol_table *table = symbols->tables;
	     table < symbols->tables + TABLE_COUNT; table++) {
		for (size_t i = 0; i < table->count; i++) {
			const char *name = read_entry(table, i, &entry);
			int type = ELF64_ST_TYPE(entry.st_info);

			if (entry.st_shndx != SHN_UNDEF &&
			    (type == STT_FUNC || type == STT_GNU_IFUNC) && *name)
				*VEC_PUSH(symbols->functions) =
					(struct symbol){ name, entry.st_value, entry.st_size };
		}
	}

	struct symbol *items = symbols->functions.items;
	VEC_SORT(symbols->functions, compare_symbols);
	for (size_t i = 0; items && i < symbols->functions.count; i++)
		if (!kept || items[i].address != items[kept - 1].address)
			items[kept++] = items[i];
	symbols->functions.count = kept;
	symbols->sorted = true;
}

static int compare_address(const void *key, const void *element)
{
	const struct symbol *symbol = element;
	addr_t address = *(const addr_t *)key;

	if (address < symbol->address)
		return -1;
	return address - symbol->address >= MAX(symbol->size, 1);
}

bool image_symbol_at(struct image *image, addr_t address, struct symbol *symbol)
{
	struct symbols *symbols = symbols_of(image);

	if (!symbols->sorted)
		sort_functions(symbols);

	const struct symbol *found = VEC_SEARCH(symbols->functions, &address, compare_address);
	if (found)
		*symbol = *found;
	return found;
}
