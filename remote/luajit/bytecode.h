/* bytecode.h - LuaJIT's instruction format and the links between its frames. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As in 2.1 and its forks, which agree up to JMP.  A name stands for the run up to the next. */
enum bc_op {
	BC_ISLT = 0,
	BC_ISEQV = 4,
	BC_ISTC = 12,
	BC_IST = 14,
	BC_ISTYPE = 16,
	BC_MOV = 18,
	BC_NOT,
	BC_UNM,
	BC_LEN,
	BC_ADDVN,
	BC_ADDNV = 27,
	BC_ADDVV = 32,
	BC_POW = 37,
	BC_CAT,
	BC_KSTR,
	BC_KNIL = 44,
	BC_UGET,
	BC_USETV,
	BC_UCLO = 50,
	BC_FNEW,
	BC_TNEW,
	BC_TDUP,
	BC_GGET,
	BC_GSET,
	BC_TGETV,
	BC_TGETS,
	BC_TGETB,
	BC_TGETR,
	BC_TSETV,
	BC_TSETS,
	BC_TSETB,
	BC_TSETM,
	BC_TSETR,
	BC_CALLM,
	BC_CALL,
	BC_CALLMT,
	BC_CALLT,
	BC_ITERC,
	BC_ITERN,
	BC_VARG,
	BC_ISNEXT,
	BC_RETM,
	BC_RET,
	BC_RET0,
	BC_RET1,
	BC_FORI,
	BC_JFORI,
	BC_FORL,
	BC_IFORL,
	BC_JFORL,
	BC_ITERL,
	BC_JITERL = 84,
	BC_LOOP,
	BC_JLOOP = 87,
	BC_JMP,

	/* No version rewrites an instruction below this as it compiles. */
	BC_NEVER_PATCHED = 61,
};

/* The headers of functions come last, after any operators that a version has added.  These count
 * from the first of them, which is LJ_OP_FUNCF in the layout. */
enum bc_header {
	BC_HEADER_FIXED = 0,
	BC_HEADER_VARARG = 3,
	BC_HEADER_C = 6,
};

static inline unsigned bc_op(uint32_t instruction)
{
	return instruction & 0xff;
}

static inline unsigned bc_a(uint32_t instruction)
{
	return instruction >> 8 & 0xff;
}

static inline unsigned bc_c(uint32_t instruction)
{
	return instruction >> 16 & 0xff;
}

static inline unsigned bc_d(uint32_t instruction)
{
	return instruction >> 16;
}

/* Below a frame's first slot stand its function and a link: the caller's next instruction,
 * or the distance in bytes to the frame below with one of these in its low bits. */
enum link_type {
	LINK_LUA,
	LINK_C,
	LINK_CONTINUATION, /* a metamethod or callback; the caller's PC stands below */
	LINK_VARARG,       /* the same call again, moved above its arguments */
	LINK_PROTECTED_C = 5,
	LINK_PCALL,
	LINK_PCALL_IN_HOOK,
};

static inline enum link_type link_type(uint64_t link)
{
	return link & 3 ? (enum link_type)(link & 7) : LINK_LUA;
}

static inline uint64_t link_distance(uint64_t link)
{
	return link & ~UINT64_C(7);
}
