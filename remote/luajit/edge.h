/* edge.h - the instructions that build or remove a C frame, where its one unwind rule is wrong. */
#pragma once

#include "extract/elf/cfi.h"
#include "remote/luajit/vm.h"

struct lj_edge {
	addr_t cframe;    /* where it is, will be or was */
	uint32_t unsaved; /* a bit for each register that is yet to be stored in its slot */
};

/* For a frame of the interpreter whose C frame is in no thread's chain. */
struct lj_edge lj_edge_at(const struct luajit *lj, const struct native_frame *frame,
			  const struct cfi_rule *rule);
