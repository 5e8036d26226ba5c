/* rule_step.h - one step up the stack by a plain rule: the fast path. */
#pragma once

#include "extract/elf/cfi.h"
#include "remote/walk.h"

enum walk_status rule_step(const struct walk *walk, const struct cfi_rule *rule,
			   const struct regs *callee, struct regs *caller);
