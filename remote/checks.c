#include "remote/checks.h"

#include "remote/runtime.h"

static const struct {
	const char *constants, *loss;
	uint8_t tolerated; /* failures before the notice, where the VM may change under the check */
} rows[CHECK_COUNT] = {
	[CHECK_LUA_VALUES] = { "values", "variables are shown without their values", 0 },
	[CHECK_LUA_VARIABLES] = { "lists of variables", "frames have no locals", 0 },
	[CHECK_COLLECTOR] = { "collector's fields", "it has no counters, heap or allocations", 1 },
	[CHECK_LUAJIT_DEBUG_INFO] = { "tables of lines and names",
				      "frames have no lines and no locals", 0 },
	[CHECK_LUAJIT_OPCODES] = { "opcodes",
				   "`lspy jit` gives no reasons, and lines in traces are coarse",
				   0 },
	[CHECK_LUAJIT_TRACES] = { "traces", "functions that they have inlined are missing", 8 },
	[CHECK_RUBY_VALUES] = { "values", "variables are shown without their values", 0 },
	[CHECK_RUBY_HASHES] = { "hashes", "their entries are not shown", 1 },
	[CHECK_RUBY_PARAMETERS] = { "lists of parameters", "frames have no locals and no endpoint",
				    0 },
	[CHECK_RUBY_FIBERS] = { "fibers", "suspended fibers are missing", 0 },
	[CHECK_RUBY_PAGES] = { "heap's pages", "it has no counters, heap or allocations", 4 },
};

bool checks_note(struct vm *vm, enum check check, bool fits)
{
	struct check_state *state = &vm->checks[check];

	if (state->has_passed)
		return fits;
	if (fits) {
		state->has_passed = true;
		notices_withdraw(vm->notices, state->notice);
	} else if (state->failures < rows[check].tolerated) {
		state->failures++;
	} else if (!state->notice) {
		state->notice = notices_add(
			vm->notices, "%s: its %s are not as lspy expects, so %s",
			image_path(vm->module->image), rows[check].constants, rows[check].loss);
	}
	return fits;
}
