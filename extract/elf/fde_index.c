#include "extract/elf/fde_index.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <string.h>
#include <sys/param.h>

/* libdw keeps a row for every register up to the highest named, and a copy per remembered state. */
enum {
	REGISTER_MAX = 255,
	REMEMBERED_MAX = 64
};

/* Bytes being decoded, and the address at which they stand. */
struct reader {
	const uint8_t *next, *end;
	addr_t address;
};

/* Linkers use only the fixed-size pointer encodings. */
static bool read_pointer(struct reader *reader, uint8_t encoding, uint64_t *value)
{
	static const uint8_t sizes[8] = {
		[DW_EH_PE_absptr] = 8,
		[DW_EH_PE_udata2] = 2,
		[DW_EH_PE_udata4] = 4,
		[DW_EH_PE_udata8] = 8,
	};
	size_t size = sizes[encoding & 7];

	if (!size || (size_t)(reader->end - reader->next) < size)
		return false;
	*value = 0;
	memcpy(value, reader->next, size);
	if (encoding & DW_EH_PE_signed) {
		uint64_t sign = UINT64_C(1) << (8 * size - 1);

		*value = (*value ^ sign) - sign;
	}
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		*value += reader->address;
	reader->next += size;
	reader->address += size;
	return true;
}

static uint64_t read_leb128(struct reader *reader)
{
	uint64_t value = 0;

	for (unsigned shift = 0; reader->next < reader->end; shift += 7) {
		uint8_t byte = *reader->next++;

		value = shift < 64 ? value | (uint64_t)(byte & 0x7f) << shift : UINT64_MAX;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

static void skip(struct reader *reader, uint64_t size)
{
	reader->next += MIN(size, (uint64_t)(reader->end - reader->next));
}

/* r: the register that gets a rule; n: another LEB128; b: a block; p: a pointer; a digit: bytes. */
static const char *operands_of(uint8_t opcode)
{
	static const char operands[DW_CFA_advance_loc][3] = {
		[DW_CFA_set_loc] = "p",
		[DW_CFA_advance_loc1] = "1",
		[DW_CFA_advance_loc2] = "2",
		[DW_CFA_advance_loc4] = "4",
		[DW_CFA_offset_extended] = "rn",
		[DW_CFA_restore_extended] = "r",
		[DW_CFA_undefined] = "r",
		[DW_CFA_same_value] = "r",
		[DW_CFA_register] = "rn",
		[DW_CFA_def_cfa] = "nn",
		[DW_CFA_def_cfa_register] = "n",
		[DW_CFA_def_cfa_offset] = "n",
		[DW_CFA_def_cfa_expression] = "b",
		[DW_CFA_expression] = "rb",
		[DW_CFA_offset_extended_sf] = "rn",
		[DW_CFA_def_cfa_sf] = "nn",
		[DW_CFA_def_cfa_offset_sf] = "n",
		[DW_CFA_val_offset] = "rn",
		[DW_CFA_val_offset_sf] = "rn",
		[DW_CFA_val_expression] = "rb",
		[DW_CFA_MIPS_advance_loc8] = "8",
		[DW_CFA_GNU_args_size] = "n",
		[DW_CFA_GNU_negative_offset_extended] = "rn",
	};

	if (opcode < ARRAY_SIZE(operands))
		return operands[opcode];
	return (opcode & 0xc0) == DW_CFA_offset ? "n" : "";
}

static bool read_operand(struct reader *program, char kind, uint8_t encoding)
{
	uint64_t pointer;

	if (kind == 'r')
		return read_leb128(program) <= REGISTER_MAX;
	if (kind == 'p')
		return read_pointer(program, encoding, &pointer);
	if (kind == 'n')
		read_leb128(program);
	else
		skip(program, kind == 'b' ? read_leb128(program) : (uint64_t)(kind - '0'));
	return true;
}

static bool is_modest(const uint8_t *start, const uint8_t *end, uint8_t encoding)
{
	struct reader program = { start, end, 0 };

	for (int remembered = 0; program.next < end;) {
		uint8_t opcode = *program.next++;

		remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
		if (remembered > REMEMBERED_MAX)
			return false;
		for (const char *kind = operands_of(opcode); *kind; kind++)
			if (!read_operand(&program, *kind, encoding))
				return false;
	}
	return true;
}

/* How the FDEs of this CIE encode their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *cie)
{
	if (cie->augmentation[0] != 'z' || !cie->augmentation_data)
		return DW_EH_PE_absptr;

	struct reader data = { cie->augmentation_data,
			       cie->augmentation_data + cie->augmentation_data_size, 0 };
	for (const char *letter = cie->augmentation + 1; *letter && data.next < data.end;
	     letter++) {
		uint64_t personality;

		if (!strchr("RPL", *letter))
			continue;
		uint8_t encoding = *data.next++;
		if (*letter == 'R')
			return encoding;
		if (*letter == 'P' && !read_pointer(&data, encoding, &personality))
			return DW_EH_PE_omit;
	}
	return DW_EH_PE_absptr;
}

static bool find_by_section(struct image *image, addr_t *address, size_t *size)
{
	GElf_Shdr header;

	if (!gelf_getshdr(section_named(image->elf, ".eh_frame"), &header))
		return false;
	*address = header.sh_addr;
	*size = header.sh_size;
	return true;
}

/* .eh_frame_hdr: a version, three encodings, then the address of .eh_frame. */
static bool find_by_segment(struct image *image, addr_t *address, size_t *size)
{
	enum {
		PREFIX = 4
	};
	const uint8_t *header = image_bytes_from(image, image->eh_frame_hdr, size);

	if (!image->eh_frame_hdr || *size < PREFIX)
		return false;

	struct reader reader = { header + PREFIX, header + *size, image->eh_frame_hdr + PREFIX };
	return read_pointer(&reader, header[1], address) && image_bytes_from(image, *address, size);
}

void fde_index_build(struct fde_index *index, struct image *image)
{
	Elf_Data data = { .d_type = ELF_T_BYTE, .d_version = EV_CURRENT };
	Dwarf_Off cie_offset = UINT64_MAX, next, after_cie;
	uint8_t encoding = DW_EH_PE_omit;
	bool has_augmentation = false;
	Dwarf_CFI_Entry entry, cie;

	if (!find_by_section(image, &index->eh_frame, &data.d_size) &&
	    !find_by_segment(image, &index->eh_frame, &data.d_size))
		return;

	const uint8_t *bytes = image_bytes(image, index->eh_frame, data.d_size);
	data.d_buf = (void *)bytes;
	for (Dwarf_Off at = 0;
	     bytes && !dwarf_next_cfi(image->file, &data, true, at, &next, &entry) && next > at;
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (entry.fde.CIE_pointer != cie_offset) {
			cie_offset = entry.fde.CIE_pointer;
			bool valid = cie_offset < data.d_size &&
				     !dwarf_next_cfi(image->file, &data, true, cie_offset,
						     &after_cie, &cie) &&
				     dwarf_cfi_cie_p(&cie);
			encoding = valid ? address_encoding(&cie.cie) : DW_EH_PE_omit;
			has_augmentation = valid && cie.cie.augmentation[0] == 'z';
			if (valid && !is_modest(cie.cie.initial_instructions,
						cie.cie.initial_instructions_end, encoding))
				encoding = DW_EH_PE_omit;
		}

		struct reader reader = { entry.fde.start, entry.fde.end,
					 index->eh_frame + (entry.fde.start - bytes) };
		uint64_t start, size;
		if (!read_pointer(&reader, encoding, &start) ||
		    !read_pointer(&reader, encoding & 0x0f, &size))
			continue;
		skip(&reader, has_augmentation ? read_leb128(&reader) : 0);
		if (size && size <= UINT32_MAX && is_modest(reader.next, reader.end, encoding))
			*VEC_PUSH(index->entries) =
				(struct fde){ start, (uint32_t)size, (uint32_t)at };
	}
	VEC_SORT(index->entries, compare_first_words);
}

static int compare_address(const void *key, const void *element)
{
	const struct fde *fde = element;
	addr_t address = *(const addr_t *)key;

	return address < fde->start ? -1 : address - fde->start >= fde->size;
}

const struct fde *fde_index_find(const struct fde_index *index, addr_t address)
{
	return VEC_SEARCH(index->entries, &address, compare_address);
}
