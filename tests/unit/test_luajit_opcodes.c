/* The opcodes of function headers differ between builds, of which packages have only the first. */
#include "remote/luajit/bytecode.h"
#include "remote/luajit/survey/compiler.h"
#include "tests/unit/unit.h"

enum {
	STATE = 0x10000,
	STATE_SIZE = 1024,
	C_HEADERS = 0x160,
	MINIMAL_STACK = 20,
};

static void the_first_header_is_found_in_any_numbering(void **state)
{
	static const struct {
		uint32_t c_header, wrapped, first_header;
	} builds[] = {
		{ 95, 0, 89 },  /* until July 2026 */
		{ 102, 0, 96 }, /* with seven bit operators */
		{ 102, 1, 96 }, /* a host that wraps its calls of C */
		{ 7, 0, 0 },    /* no header at all, so nothing may be assumed */
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
		uint32_t words[STATE_SIZE / sizeof(uint32_t)] = { 0 };
		uint32_t *headers = &words[C_HEADERS / sizeof(uint32_t)];
		struct buffer_memory memory = buffer_memory(STATE, words, sizeof words);
		struct space space = { .memory = &memory.memory };
		struct luajit lj = { .vm.space = &space };
		struct lj_compiler compiler;

		headers[0] = MINIMAL_STACK << 8 | builds[i].c_header;
		headers[1] = headers[0] + builds[i].wrapped;
		layout_set(&lj.vm.layout, LJ_REF_SIZE, sizeof(addr_t), ORIGIN_CONSTANT);
		layout_set(&lj.vm.layout, LJ_G_TRACES, STATE_SIZE / 2, ORIGIN_CONSTANT);
		layout_set(&lj.vm.layout, LJ_G_DISPATCH, STATE_SIZE, ORIGIN_CONSTANT);
		lj_read_compiler(&lj, STATE, &compiler);

		assert_int_equal(layout_has(&lj.vm.layout, LJ_OP_FUNCF),
				 builds[i].first_header != 0);
		assert_int_equal(lj.vm.layout.value[LJ_OP_FUNCF], builds[i].first_header);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_header_is_found_in_any_numbering),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
