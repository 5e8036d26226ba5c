/* relocations.c - what the dynamic linker writes where. */
#include <string.h>

#include "extract/elf/image_private.h"

static void add_table(struct image *image, int64_t address_tag, int64_t size_tag)
{
	size_t size = image_dynamic(image, size_tag);
	const uint8_t *table = image_bytes(image, image_dynamic(image, address_tag), size);

	for (size_t at = 0; table && at + sizeof(Elf64_Rela) <= size; at += sizeof(Elf64_Rela))
		memcpy(VEC_PUSH(image->relocations), table + at, sizeof(Elf64_Rela));
}

static const Elf64_Rela *find_entry(struct image *image, addr_t slot)
{
	if (!image->relocations.items) {
		VEC_RESERVE(image->relocations, 1);
		add_table(image, DT_RELA, DT_RELASZ);
		add_table(image, DT_JMPREL, DT_PLTRELSZ);
		VEC_SORT(image->relocations, compare_first_words);
	}
	return VEC_SEARCH(image->relocations, &slot, compare_first_words);
}

bool image_relocation_at(struct image *image, addr_t slot, struct relocation *relocation)
{
	const Elf64_Rela *entry = find_entry(image, slot);
	Elf64_Sym symbol;

	if (!entry)
		return false;
	*relocation = (struct relocation){
		.type = ELF64_R_TYPE(entry->r_info),
		.defined = true,
		.value = entry->r_addend,
	};
	if (!ELF64_R_SYM(entry->r_info))
		return true;
	relocation->symbol = symbols_dynamic(image, ELF64_R_SYM(entry->r_info), &symbol);
	if (!relocation->symbol)
		return false;
	relocation->defined = symbol.st_shndx != SHN_UNDEF;
	relocation->value += symbol.st_value;
	return true;
}
