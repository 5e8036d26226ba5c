/* cfi.h - an image's call frame information: function bounds and unwind rules. */
#pragma once

#include "extract/elf/image.h"

enum cfi_kind {
	CFI_NONE,    /* no FDE covers the address */
	CFI_PLAIN,   /* the fields below say everything */
	CFI_ROOT,    /* the return address is undefined: a thread starts here */
	CFI_SIGNAL,  /* a signal trampoline */
	CFI_SWITCH,  /* as in longjmp: the rule tells where the thread is going, not who called */
	CFI_COMPLEX, /* needs DWARF expressions */
};

enum {
	CFI_SAVED_MAX = 12
};

/* CFA = cfa_register + cfa_offset.  Callee-saved registers and the return
 * address are at CFA + offset if listed, and otherwise unchanged. */
struct cfi_rule {
	uint8_t kind;
	uint8_t cfa_register;
	uint8_t saved_count;
	uint8_t saved_register[CFI_SAVED_MAX];
	int32_t cfa_offset;
	int16_t saved_offset[CFI_SAVED_MAX];
};

/* The rule in force at `address`.  Cached; valid until the next call. */
const struct cfi_rule *cfi_rule_at(struct image *image, addr_t address);

/* The functions that have an FDE, by rising address. */
size_t cfi_function_count(struct image *image);
struct addr_range cfi_function(struct image *image, size_t index);
bool cfi_function_at(struct image *image, addr_t address, struct addr_range *function);

/* Reads the tables now, so that later look-ups touch no file. */
void cfi_load(struct image *image);
bool cfi_is_loaded(const struct image *image);

/* Where the FDE that covers `address` is; 0 if there is none. */
addr_t cfi_fde_at(struct image *image, addr_t address);
