/* fallback.h - steps for when CFI is missing, or needs a register that is.
 *
 * None of them trusts what it finds: a caller counts only if its address lies
 * just behind a call instruction. */
#pragma once

#include "extract/code/lift.h"
#include "extract/elf/cfi.h"
#include "remote/walk.h"

/* A signal handler returns to code that nothing called, and that may have no CFI. */
bool fallback_is_sigreturn(const struct walk *walk, addr_t address);

/* The rule that a module's own code implies.  Cached; valid until the next call. */
const struct cfi_rule *fallback_derived_rule(struct lifter *lifter,
					     const struct native_frame *frame);

/* At a root, caller->pc is 0. */
enum walk_status fallback_without_cfi(struct lifter *lifter, const struct walk *walk,
				      const struct native_frame *frame, struct regs *caller);

/* For a frame at an address that has no code.  The call that led there has only just been made. */
enum walk_status fallback_after_wild_call(struct lifter *lifter, const struct walk *walk,
					  const struct native_frame *frame, struct regs *caller);

/* For a sleeper's frame whose CFI is based on the frame pointer. */
enum walk_status fallback_without_fp(struct lifter *lifter, const struct walk *walk,
				     const struct native_frame *frame, struct regs *caller);

/* For a sleeper's leaf that keeps its return address in the link register, as every cancellable
 * call does since glibc 2.41.  Its CFI is based on sp. */
enum walk_status fallback_without_link(struct lifter *lifter, const struct walk *walk,
				       const struct native_frame *frame, struct regs *caller);
