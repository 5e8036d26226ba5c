#include "extract/elf/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "extract/elf/fde_index.h"

enum {
	CACHED_RULES_MAX = 8192,
	CACHED_FUNCTIONS_MAX = 2048,
};

struct cfi {
	Dwarf_CFI *rows;
	struct fde_index index;
	struct cache rules;     /* by exact address: libdw's ranges can start too early */
	struct cache functions; /* A search of the index waits for memory at most of its steps. */
};

static void cfi_destroy(struct cfi *cfi)
{
	dwarf_cfi_end(cfi->rows);
	free(cfi->index.entries.items);
	cache_clear(&cfi->rules);
	cache_clear(&cfi->functions);
	free(cfi);
}

void cfi_load(struct image *image)
{
	if (image->cfi)
		return;
	image->cfi = xcalloc(1, sizeof *image->cfi);
	image->free_cfi = cfi_destroy;
	image->cfi->rows = dwarf_getcfi_elf(image->elf);
	image->cfi->rules = CACHE_OF(struct cfi_rule, CACHED_RULES_MAX, NULL);
	image->cfi->functions = CACHE_OF(struct addr_range, CACHED_FUNCTIONS_MAX, NULL);
	fde_index_build(&image->cfi->index, image);

	/* libdw sets itself up at its first look-up. */
	if (cfi_function_count(image))
		cfi_rule_at(image, cfi_function(image, 0).start);
}

bool cfi_is_loaded(const struct image *image)
{
	return image->cfi;
}

static const struct fde_index *index_of(struct image *image)
{
	cfi_load(image);
	return &image->cfi->index;
}

size_t cfi_function_count(struct image *image)
{
	return index_of(image)->entries.count;
}

static struct addr_range range_of(const struct fde *fde)
{
	return (struct addr_range){ fde->start, fde->start + fde->size };
}

struct addr_range cfi_function(struct image *image, size_t index)
{
	return range_of(&index_of(image)->entries.items[index]);
}

bool cfi_function_at(struct image *image, addr_t address, struct addr_range *function)
{
	const struct fde_index *index = index_of(image);
	struct addr_range *known = cache_get(&image->cfi->functions, address);

	if (!known) {
		const struct fde *fde = fde_index_find(index, address);

		if (!fde)
			return false;
		known = cache_put(&image->cfi->functions, address);
		*known = range_of(fde);
	}
	*function = *known;
	return true;
}

addr_t cfi_fde_at(struct image *image, addr_t address)
{
	const struct fde *fde = fde_index_find(index_of(image), address);

	return fde ? image->cfi->index.eh_frame + fde->offset : 0;
}

/* Notes where register `number` is saved, and returns what that makes of the rule. */
static enum cfi_kind add_register(struct cfi_rule *rule, Dwarf_Frame *row, int number,
				  bool is_return)
{
	Dwarf_Op storage[3], *ops;
	size_t count;

	if (dwarf_frame_register(row, number, storage, &ops, &count))
		return CFI_COMPLEX;
	/* libdw calls an untouched rbx undefined, so that counts only for the return address. */
	if (!count)
		return is_return && ops ? CFI_ROOT : CFI_PLAIN;
	if (ops[0].atom != DW_OP_call_frame_cfa || count > 2 ||
	    (count == 2 && ops[1].atom != DW_OP_plus_uconst))
		return CFI_COMPLEX;

	int64_t offset = count == 2 ? (int64_t)ops[1].number : 0;
	if (offset < INT16_MIN || offset > INT16_MAX || rule->saved_count == CFI_SAVED_MAX)
		return CFI_COMPLEX;
	rule->saved_register[rule->saved_count] = (uint8_t)number;
	rule->saved_offset[rule->saved_count++] = (int16_t)offset;
	return CFI_PLAIN;
}

static enum cfi_kind read_row(struct cfi_rule *rule, Dwarf_Frame *row, const struct cpu *cpu)
{
	Dwarf_Op *cfa;
	size_t count;
	bool signal;

	if (dwarf_frame_info(row, NULL, NULL, &signal) != cpu->return_address)
		return CFI_COMPLEX;
	if (signal)
		return CFI_SIGNAL;

	bool is_simple =
		!dwarf_frame_cfa(row, &cfa, &count) && count == 1 && cfa->atom == DW_OP_bregx;
	if (is_simple && cfa->number == cpu->arguments[0] && !cfa->number2)
		return CFI_SWITCH;

	enum cfi_kind kind = add_register(rule, row, cpu->return_address, true);
	for (int number = 0; number < REG_COUNT && kind == CFI_PLAIN; number++)
		if (cpu->callee_saved >> number & 1)
			kind = add_register(rule, row, number, false);
	if (kind != CFI_PLAIN)
		return kind;

	if (!is_simple || cfa->number >= REG_COUNT ||
	    (int64_t)cfa->number2 != (int32_t)cfa->number2)
		return CFI_COMPLEX;
	rule->cfa_register = (uint8_t)cfa->number;
	rule->cfa_offset = (int32_t)cfa->number2;
	return CFI_PLAIN;
}

const struct cfi_rule *cfi_rule_at(struct image *image, addr_t address)
{
	static const struct cfi_rule none = { .kind = CFI_NONE };
	const struct fde_index *index = index_of(image);
	struct cfi_rule *rule = cache_get(&image->cfi->rules, address);
	AUTO(free) Dwarf_Frame *row = NULL;

	if (rule)
		return rule;
	if (!address || !fde_index_find(index, address) ||
	    dwarf_cfi_addrframe(image->cfi->rows, address, &row))
		return &none;
	rule = cache_put(&image->cfi->rules, address);
	rule->kind = read_row(rule, row, image->cpu);
	return rule;
}
