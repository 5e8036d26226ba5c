/* libunwind_step.h - one step up the stack by libunwind, for CFI that is not plain.
 *
 * Its stock ptrace accessors read a word per system call, and cannot find the
 * tables of lld-linked, static, deleted or vDSO code.  These take memory from
 * the walk, registers from the frame, and tables from our own modules. */
#pragma once

#include "remote/sample/walk.h"

struct libunwind;

struct libunwind *libunwind_create(void);
void libunwind_destroy(struct libunwind *libunwind);

/* `frame` must have CFI, since libunwind's guess without it is unsound.  Behind
 * a signal frame, all registers are restored.  At a root, caller->pc is 0. */
enum walk_status libunwind_step(struct libunwind *libunwind, const struct walk *walk,
				const struct native_frame *frame, bool is_signal,
				struct regs *caller);
