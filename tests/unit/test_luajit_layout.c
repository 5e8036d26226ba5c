/* Extraction, from stand-ins for the interpreter that are assembled here with chosen offsets. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "extract/code/eval.h"
#include "extract/elf/cfi.h"
#include "extract/runtimes/luajit_layout.h"

enum {
	CODE_BASE = 0x10000,
	DISPATCH_SIZE = 7,
};

/* As instructions encode them. */
enum reg {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R14 = 14,
	R15,
};

struct build {
	bool gc64, has_compiler;
	int32_t frame_size, previous, saved_thread, saved_pc, nres;
	int32_t glref, cframe, vmstate, cur_l, jit_base, traces, dispatch, mcode, exit_state;
};

/* Tarantool's fork keeps a field between cur_L and jit_base, saves vmstate in a larger
 * C frame, and has two more states. */
static const struct build tarantool = {
	.gc64 = true,
	.has_compiler = true,
	.frame_size = 96,
	.previous = 0x30,
	.saved_thread = 0x10,
	.saved_pc = 0x18,
	.nres = 8,
	.glref = 0x10,
	.cframe = 0x50,
	.vmstate = 0x198,
	.cur_l = 0x1c0,
	.jit_base = 0x1d0,
	.traces = 0x4b0,
	.dispatch = 0xff0,
	.mcode = 0x58,
	.exit_state = 5,
};

struct code {
	uint8_t bytes[1024];
	size_t size;
};

static void emit(struct code *code, const void *bytes, size_t size)
{
	memcpy(code->bytes + code->size, bytes, size);
	code->size += size;
}

#define EMIT(code, text) emit(code, text, sizeof(text) - 1)

static void emit_memory(struct code *code, bool wide, uint8_t opcode, enum reg reg, enum reg base,
			int32_t offset)
{
	const uint8_t head[] = { (uint8_t)(0x40 | wide << 3 | (reg >> 3) << 2 | base >> 3), opcode,
				 (uint8_t)(0x80 | (reg & 7) << 3 | (base & 7)), 0x24 };

	emit(code, head, base == RSP ? 4 : 3);
	emit(code, &offset, sizeof offset);
}

static void load(struct code *code, bool wide, enum reg to, enum reg base, int32_t offset)
{
	emit_memory(code, wide, 0x8b, to, base, offset);
}

static void store(struct code *code, bool wide, enum reg base, int32_t offset, enum reg from)
{
	emit_memory(code, wide, 0x89, from, base, offset);
}

static void set_state(struct code *code, const struct build *build, int32_t state)
{
	int32_t stored = ~state;

	emit_memory(code, false, 0xc7, RAX, R14, build->vmstate - build->dispatch);
	emit(code, &stored, sizeof stored);
}

static void dispatch(struct code *code)
{
	EMIT(code, "\x0f\xb6\x2b\x41\xff\x24\xee"); /* movzx ebp, [rbx]; jmp [r14 + rbp * 8] */
}

static void push_frame(struct code *code, const struct build *build)
{
	EMIT(code, "\x55\x53\x41\x57\x41\x56\x48\x83\xec"); /* four pushes; sub rsp, ... */
	emit(code, &(uint8_t){ (uint8_t)(build->frame_size - 40) }, 1);
}

static void emit_entries(struct code *code, const struct build *build)
{
	push_frame(code, build);
	store(code, false, RSP, build->nres + 4, RCX);
	dispatch(code);

	push_frame(code, build);
	store(code, false, RSP, build->nres, RDX);
	store(code, build->gc64, RSP, build->saved_thread, RDI);
	load(code, build->gc64, R14, RDI, build->glref);
	load(code, true, R15, RDI, build->cframe);
	store(code, true, RSP, build->previous, R15);
	store(code, build->gc64, RSP, build->saved_pc, RDI);
	emit_memory(code, true, 0x8d, R14, R14, build->dispatch);
	store(code, true, RDI, build->cframe, RSP);
	store(code, build->gc64, R14, build->cur_l - build->dispatch, RDI);
	set_state(code, build, 0);
	dispatch(code);
}

static void emit_compiler_parts(struct code *code, const struct build *build)
{
	load(code, true, RCX, R14, build->traces - build->dispatch);
	EMIT(code, "\x48\x8b\x04\xc1"); /* mov rax, [rcx + rax * 8] */
	load(code, true, RAX, RAX, build->mcode);
	store(code, build->gc64, R14, build->jit_base - build->dispatch, RDX);
	EMIT(code, "\xff\xe0"); /* jmp rax */

	set_state(code, build, build->exit_state);
	dispatch(code);
	dispatch(code);
}

static bool extract(const struct build *build, size_t cut, struct layout *layout, struct err *err)
{
	struct code code = { 0 };

	/* Outside any trace's entry, a fork also stores the base for its own profiler. */
	store(&code, true, R14, build->cur_l + 8 - build->dispatch, RDX);
	set_state(&code, build, 0);
	set_state(&code, build, build->exit_state - 2);
	dispatch(&code);
	emit_entries(&code, build);
	if (build->has_compiler)
		emit_compiler_parts(&code, build);
	code.size = cut < code.size ? code.size - cut : DISPATCH_SIZE;

	struct buffer_memory memory = buffer_memory(CODE_BASE, code.bytes, code.size);
	AUTO(eval_destroy) struct eval *eval = eval_create(&cpus[CPU_X86_64], &memory.memory, NULL);
	return luajit_read_interpreter(
		eval, (struct addr_range){ CODE_BASE, CODE_BASE + code.size }, layout, err);
}

static void assert_extracts(const struct build *build)
{
	struct layout layout;
	struct err err = { 0 };

	if (!extract(build, 0, &layout, &err))
		fail_msg("%s", err.cause);
	assert_int_equal(layout.value[LJ_REF_SIZE], build->gc64 ? 8 : 4);
	assert_int_equal(layout.value[LJ_CFRAME_PREVIOUS], build->previous);
	assert_int_equal(layout.value[LJ_CFRAME_L], build->saved_thread);
	assert_int_equal(layout.value[LJ_CFRAME_PC], build->saved_pc);
	assert_int_equal(layout.value[LJ_CFRAME_NRES], build->nres);
	assert_int_equal(layout.value[LJ_CFRAME_ERRFUNC], build->nres + 4);
	assert_int_equal(layout.value[LJ_L_GLREF], build->glref);
	assert_int_equal(layout.value[LJ_L_CFRAME], build->cframe);
	assert_int_equal(layout.value[LJ_G_VMSTATE], build->vmstate);
	assert_int_equal(layout.value[LJ_G_CUR_L], build->cur_l);
	assert_int_equal(layout.value[LJ_G_DISPATCH], build->dispatch);
	assert_int_equal(layout.value[LJ_STATE_GC], build->exit_state - 1);
	assert_int_equal(layout_has(&layout, LJ_G_TRACES), build->has_compiler);
	if (build->has_compiler) {
		assert_int_equal(layout.value[LJ_G_JIT_BASE], build->jit_base);
		assert_int_equal(layout.value[LJ_G_TRACES], build->traces);
		assert_int_equal(layout.value[LJ_TRACE_MCODE], build->mcode);
	}
}

static void the_traits_of_tarantools_fork(void **state)
{
	(void)state;
	assert_extracts(&tarantool);
}

static void no_offset_is_assumed(void **state)
{
	unsigned seed = 1;

	(void)state;
	for (int i = 0; i < 200; i++) {
		struct build build = tarantool;

		build.gc64 = rand_r(&seed) % 2;
		build.has_compiler = rand_r(&seed) % 4;
		build.frame_size = 96 + 16 * (rand_r(&seed) % 4);
		build.previous = 32 + 8 * (rand_r(&seed) % 3);
		build.glref = 8 + 8 * (rand_r(&seed) % 4);
		build.vmstate = 0x40 + 4 * (rand_r(&seed) % 64);
		build.jit_base = build.cur_l + 16 + 8 * (rand_r(&seed) % 8);
		build.traces += 8 * (rand_r(&seed) % 64);
		build.dispatch += 8 * (rand_r(&seed) % 64);
		build.exit_state = 3 + rand_r(&seed) % 4;
		assert_extracts(&build);
	}
}

static void a_missing_part_is_named_if_it_is_needed(void **state)
{
	struct layout layout;
	struct err err = { 0 };

	(void)state;
	assert_true(extract(&tarantool, DISPATCH_SIZE, &layout, &err));
	assert_false(layout_has(&layout, LJ_EXIT_HANDLER_START));

	assert_false(extract(&tarantool, SIZE_MAX, &layout, &err));
	assert_non_null(strstr(err.cause, "lua_State.cframe"));
}

/* Indexing the unwind tables of a library such as libLLVM would take seconds. */
static void a_library_without_lua_is_ruled_out_by_its_constants(void **state)
{
	struct layout layout;
	struct err err;
	Dl_info libc;

	(void)state;
	assert_true(dladdr(stdout, &libc));

	AUTO(image_destroy) struct image *image = image_open(libc.dli_fname, &err);
	assert_non_null(image);
	assert_int_equal(luajit_extract(image, &layout, &err), EXTRACT_ABSENT);
	assert_false(cfi_is_loaded(image));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_library_without_lua_is_ruled_out_by_its_constants),
		cmocka_unit_test(the_traits_of_tarantools_fork),
		cmocka_unit_test(no_offset_is_assumed),
		cmocka_unit_test(a_missing_part_is_named_if_it_is_needed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
