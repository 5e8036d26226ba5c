/* probe.c - completing the layout from a live VM, and checking it there. */
#include <string.h>
#include <sys/param.h>

#include "remote/luajit/bytecode.h"
#include "remote/luajit/vm.h"

enum {
	STRING_HEADER_MAX = 40,
	STATE_COUNT_MAX = 16,
	TRACE_NUMBER_MAX = 65535,
	STACK_SEARCH_MAX = 256 << 10,
	WITNESS_INSTRUCTIONS_MAX = 32,
	REFUSALS_MAX = 3, /* a VM that is closing fails the checks too, but not for long */
};

static bool mismatch(const struct layout *layout, enum luajit_field field, struct err *err)
{
	return err_set(err, "%s does not fit the running LuaJIT", layout->names[field]);
}

/* The main thread stands just before the global state. */
static bool probe_main_thread(struct lj_heap heap, addr_t g, struct layout *layout)
{
	struct lj_thread main;

	for (addr_t size = lj_offset(heap, LJ_L_CFRAME); size <= LJ_THREAD_SIZE_MAX; size += 8) {
		if (lj_read_thread(heap, g - size, &main) && main.g == g) {
			layout_set(layout, LJ_G_MAIN_THREAD, -(int64_t)size, ORIGIN_PROBE);
			return true;
		}
	}
	return false;
}

/* Finds where the text of "__index" starts, and its length, in the last field before that. */
static bool probe_string(struct lj_heap heap, addr_t string, struct layout *layout)
{
	static const char known[] = "__index";
	const uint32_t length = sizeof known - 1;
	uint8_t bytes[STRING_HEADER_MAX + sizeof known];

	if (!lj_read_header(heap, string, LJ_STRING, bytes, sizeof bytes))
		return false;

	const uint8_t *text = memmem(bytes, sizeof bytes, known, sizeof known);
	for (ptrdiff_t field = text ? text - bytes - 4 : 0; field > 0; field -= 4) {
		if (!memcmp(bytes + field, &length, sizeof length)) {
			layout_set(layout, LJ_STRING_LENGTH, field, ORIGIN_PROBE);
			layout_set(layout, LJ_STRING_TEXT, text - bytes, ORIGIN_PROBE);
			return true;
		}
	}
	return false;
}

/* Every global state points at the names of the metamethods. */
static bool probe_strings(struct lj_heap heap, addr_t g, struct layout *layout)
{
	for (addr_t field = lj_offset(heap, LJ_G_VMSTATE) & -(addr_t)8;
	     field < lj_offset(heap, LJ_G_DISPATCH); field += lj_offset(heap, LJ_REF_SIZE))
		if (probe_string(heap, lj_read_ref(heap, g + field), layout))
			return true;
	return false;
}

static bool check_jit_fields(struct lj_heap heap, addr_t g, struct err *err)
{
	addr_t base = lj_read_ref(heap, g + lj_offset(heap, LJ_G_JIT_BASE)), table, word;

	if (base % LJ_SLOT || (base && !mem_u64(heap.memory, base, &word)))
		return mismatch(heap.layout, LJ_G_JIT_BASE, err);

	/* There is no trace number 0. */
	if (!mem_u64(heap.memory, g + lj_offset(heap, LJ_G_TRACES), &table) ||
	    (table && (!mem_uint(heap.memory, table, lj_offset(heap, LJ_REF_SIZE), &word) || word)))
		return mismatch(heap.layout, LJ_G_TRACES, err);
	return true;
}

/* The library of tables has a function in C, and one in bytecode.  False if a sandbox lacks it. */
static bool find_witness(struct lj_heap heap, addr_t g, const char *name, addr_t *closure,
			 struct lj_function *function)
{
	addr_t library = lj_find_table(heap, lj_main_globals(heap, g), "table");

	*closure = lj_value_pointer(heap, lj_find_field(heap, library, name));
	return lj_read_function(heap, *closure, function);
}

static bool check_functions(const struct luajit *lj, struct lj_heap heap, addr_t g, struct err *err)
{
	struct lj_function function;
	struct lj_proto proto;
	addr_t closure, code;

	if (find_witness(heap, g, "concat", &closure, &function) && function.ffid > LJ_FFID_C &&
	    mem_u64(heap.memory, closure + lj_offset(heap, LJ_FUNC_C), &code) &&
	    !range_contains(lj->vm.module->range, code))
		return mismatch(heap.layout, LJ_FUNC_C, err);
	if (find_witness(heap, g, "foreachi", &closure, &function) && function.proto &&
	    !lj_read_proto(heap, function.proto, &proto))
		return mismatch(heap.layout, LJ_PROTO_K, err);
	return true;
}

/* These opcodes of table.foreachi are spread over the whole list, and compiling changes none. */
static bool has_known_opcodes(const struct luajit *lj)
{
	static const enum bc_op expected[] = { BC_ISTYPE, BC_LEN, BC_TGETR, BC_CALL, BC_JMP };
	struct lj_heap heap = lj_heap_in(lj, lj->vm.space->memory);
	uint32_t code[WITNESS_INSTRUCTIONS_MAX];
	struct lj_function function;
	struct lj_proto proto;
	size_t cursor = 0, met = 0;
	addr_t closure;

	if (!find_witness(heap, lj_next_state(lj, &cursor), "foreachi", &closure, &function) ||
	    !lj_read_proto(heap, function.proto, &proto) || proto.first_line != LJ_LINE_BUILTIN)
		return true;

	size_t size = MIN(range_size(proto.bytecode), sizeof code);
	if (!mem_read(heap.memory, proto.bytecode.start, code, size))
		return true;
	for (size_t i = 0; i < size / LJ_INSTRUCTION && met < ARRAY_SIZE(expected); i++)
		met += bc_op(code[i]) == expected[met];
	return met == ARRAY_SIZE(expected);
}

bool lj_opcodes_fit(struct luajit *lj)
{
	/* LuaJIT 2.0, which has no cur_L, has no function in bytecode, and other numbers. */
	return layout_has(&lj->vm.layout, LJ_G_CUR_L) &&
	       CHECKS_PASS(&lj->vm, CHECK_LUAJIT_OPCODES, has_known_opcodes(lj));
}

static bool validate(struct luajit *lj, const struct lj_thread *thread, struct err *err)
{
	struct layout *layout = &lj->vm.layout;
	struct lj_heap heap = lj_heap_in(lj, lj->vm.space->memory);
	struct lj_table globals;
	uint32_t vmstate;

	if (!lj_is_global_state(lj, heap.memory, thread->g))
		return mismatch(layout, LJ_G_DISPATCH, err);
	if (!probe_main_thread(heap, thread->g, layout))
		return mismatch(layout, LJ_G_MAIN_THREAD, err);
	if (thread->base <= thread->stack || thread->base > thread->stack_end)
		return mismatch(layout, LJ_L_BASE, err);
	if (thread->top <= thread->stack || thread->top > thread->stack_end)
		return mismatch(layout, LJ_L_TOP, err);
	if (!lj_read_table(heap, thread->globals, &globals))
		return mismatch(layout, LJ_L_ENV, err);
	if (globals.node_count & (globals.node_count - 1))
		return mismatch(layout, LJ_TABLE_HASH_MASK, err);
	if (!mem_u32(heap.memory, thread->g + lj_offset(heap, LJ_G_VMSTATE), &vmstate) ||
	    (int32_t)vmstate < -STATE_COUNT_MAX || (int32_t)vmstate > TRACE_NUMBER_MAX)
		return mismatch(layout, LJ_G_VMSTATE, err);
	if (!probe_strings(heap, thread->g, layout))
		return mismatch(layout, LJ_STRING_TEXT, err);
	if (!check_functions(lj, heap, thread->g, err))
		return false;
	return !layout_has(layout, LJ_G_TRACES) || check_jit_fields(heap, thread->g, err);
}

static const struct mapping *main_stack(const struct space *space)
{
	for (size_t i = space->mappings.count; i--;)
		if (!strcmp(space->mappings.items[i].name, "[stack]"))
			return &space->mappings.items[i];
	return NULL;
}

/* Without a walk to go by: C frames on the main stack, even stale ones, name a thread. */
static bool find_thread_on_stack(struct luajit *lj, struct lj_thread *thread)
{
	const struct mapping *stack = main_stack(lj->vm.space);
	struct lj_heap live = lj_heap_in(lj, lj->vm.space->memory);

	if (!stack)
		return false;

	size_t size = MIN(range_size(stack->range), (addr_t)STACK_SEARCH_MAX);
	AUTO(free) void *bytes = xmalloc(size);
	struct buffer_memory copy = buffer_memory(stack->range.end - size, bytes, size);
	if (!mem_read(live.memory, copy.base, bytes, size))
		return false;
	for (addr_t cframe = stack->range.end - 16; cframe > copy.base; cframe -= 16) {
		struct lj_heap heap = lj_heap_in(lj, &copy.memory);

		if (range_contains(lj->vm.module->range,
				   lj_cframe_return_address(lj, &copy.memory, cframe)) &&
		    lj_read_thread(live, lj_read_ref(heap, cframe + lj_offset(heap, LJ_CFRAME_L)),
				   thread) &&
		    lj_is_global_state(lj, live.memory, thread->g))
			return true;
	}
	return false;
}

enum vm_readiness lj_probe(struct luajit *lj, struct err *err)
{
	struct lj_heap live = lj_heap_in(lj, lj->vm.space->memory);
	struct lj_thread thread;
	bool running = lj_read_thread(live, lj->unproven, &thread);

	lj->unproven = 0;
	if (!lj->ready && (running || find_thread_on_stack(lj, &thread))) {
		lj->ready = validate(lj, &thread, err);
		if (lj->ready) {
			lj_universe_of(lj, live.memory, thread.g);
			lj_probe_collector(lj, thread.g);
		} else if (running && ++lj->refusals >= REFUSALS_MAX) {
			return VM_REFUSED;
		}
	}
	return lj->ready ? VM_READY : VM_STARTING;
}
