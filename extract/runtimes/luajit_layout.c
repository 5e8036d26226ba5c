#include "extract/runtimes/luajit_layout.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "extract/code/pattern.h"
#include "extract/elf/cfi.h"
#include "extract/runtimes/lua_layout.h"
#include "extract/runtimes/luajit_cpu.h"

enum {
	INTERPRETER_SIZE_MIN = 8 << 10,
	INTERPRETER_SIZE_MAX = 64 << 10,
	VMSTATE_COUNT_MAX = 16,
	VERSION_LENGTH_MAX = 40,
	INTERPRETER_SAVED_REGISTERS_MIN = 4,
	FOUND = LJ_FIELD_COUNT, /* a hole that is no field */
};

/* Sizes in bytes. */
enum {
	RETURN_ADDRESS_SIZE = 8,
	VMSTATE_SIZE = 4,
	NARROW_REF_SIZE = 4,
	WIDE_REF_SIZE = 8,
};

/* In every build, GCtrace has this run of fields, of which the code shows only mcode:
 *
 *   szmcode (4 bytes), mcode (8), mcloop (4), nchild (2), spadjust */
enum {
	MCODE_SIZE_BEFORE_MCODE = 4,
	SPADJUST_BEHIND_MCODE = 8 + 4 + 2,
};

/* The VM's states are numbered ... C, GC, EXIT, and are stored complemented. */
enum {
	STATE_C_TO_GC = 1,
	STATE_C_TO_EXIT = 2,
	STORED_STATE_INTERPRETING = ~0,
};

static const char *const names[] = {
#define X(field, name, wide, narrow) name,
	LUAJIT_FIELDS(X)
#undef X
};

/* The events of a sweep over the interpreter. */
struct reading {
	struct eval *eval;
	const struct luajit_cpu *registers;
	struct addr_range code;
	const struct event *first, *end;
	struct layout *layout;
	int64_t globals_bias; /* from the global state to where registers->globals points */
};

/* A field may show in several places.  The best is read first. */
static void found(struct reading *reading, enum luajit_field field, int64_t value)
{
	if (!layout_has(reading->layout, field))
		layout_set(reading->layout, field, value, ORIGIN_DISASSEMBLY);
}

static const struct event *block_start(const struct reading *reading, const struct event *event)
{
	while (event > reading->first && event[-1].block == event->block)
		event--;
	return event;
}

static const struct event *block_end(const struct reading *reading, const struct event *event)
{
	const struct event *end = event;

	while (end < reading->end && end->block == event->block)
		end++;
	return end;
}

/* The next match from `from` to the end of its block.  `hole` gets the value of FOUND. */
static const struct event *find_in_block(const struct reading *reading, const struct event *from,
					 const struct pattern *pattern, int64_t *hole)
{
	for (const struct event *end = block_end(reading, from); from < end; from++) {
		struct match match = { 0 };

		if (pattern_match(reading->eval, pattern, from, &match)) {
			*hole = match_hole(&match, FOUND);
			return from;
		}
	}
	return NULL;
}

/* Sets `field` to the hole of the block's first match, plus `bias`. */
static const struct event *read_field(struct reading *reading, const struct event *from,
				      enum luajit_field field, int64_t bias,
				      const struct pattern *pattern)
{
	int64_t hole;
	const struct event *event = find_in_block(reading, from, pattern, &hole);

	if (event)
		found(reading, field, hole + bias);
	return event;
}

/* For a field that the entry has not shown.  It goes by the first of them that is known. */
static void complete_c_frame(struct reading *reading)
{
	struct layout *layout = reading->layout;
	const struct luajit_cframe *usual = layout->value[LJ_REF_SIZE] == NARROW_REF_SIZE
						    ? &reading->registers->narrow_cframe
						    : &reading->registers->wide_cframe;
	const struct {
		enum luajit_field field;
		int distance;
	} fields[] = {
		{ LJ_CFRAME_NRES, usual->nres },       { LJ_CFRAME_PREVIOUS, usual->previous },
		{ LJ_CFRAME_ERRFUNC, usual->errfunc }, { LJ_CFRAME_L, 0 },
		{ LJ_CFRAME_PC, usual->pc },
	};
	size_t known = 0;

	while (known < ARRAY_SIZE(fields) && !layout_has(layout, fields[known].field))
		known++;
	for (size_t i = 0; known < ARRAY_SIZE(fields) && i < ARRAY_SIZE(fields); i++)
		if (!layout_has(layout, fields[i].field))
			layout_set(layout, fields[i].field,
				   layout->value[fields[known].field] - fields[known].distance +
					   fields[i].distance,
				   ORIGIN_DERIVED);
}

/* lj_vm_pcall stands just before lj_vm_call, and has a fourth argument to save. */
static void read_saved_errfunc(struct reading *reading, const struct event *block, int64_t frame)
{
	if (block > reading->first)
		read_field(reading, block_start(reading, block - 1), LJ_CFRAME_ERRFUNC, -frame,
			   STORES(REG(reading->layout->cpu->sp), HOLE(FOUND), ARG(3)));
}

/* An entry from C fills in a C frame at `frame` bytes from the sp that it was called with. */
static void read_c_frame(struct reading *reading, const struct event *block, int64_t frame)
{
	const struct layout *layout = reading->layout;
	const struct pattern *sp = REG(layout->cpu->sp);
	const struct pattern *saves_thread = STORES(sp, HOLE(FOUND), ARG(0));
	int64_t thread, pc;

	int64_t pushed_by_call = layout->cpu->has_link_register ? 0 : RETURN_ADDRESS_SIZE;
	found(reading, LJ_CFRAME_SIZE, pushed_by_call - frame);

	/* The saved PC starts as L too, which is in no function's bytecode.  One such store alone
	 * could be either. */
	const struct event *saved = find_in_block(reading, block, saves_thread, &thread);
	if (saved && find_in_block(reading, saved + 1, saves_thread, &pc)) {
		found(reading, LJ_CFRAME_L, thread - frame);
		found(reading, LJ_CFRAME_PC, pc - frame);
	}
	read_field(reading, block, LJ_CFRAME_PREVIOUS, -frame,
		   STORES(sp, HOLE(FOUND), LOAD(ARG(0), CONST(layout->value[LJ_L_CFRAME]))));

	/* Only lj_vm_call(L, base, nres) saves its third argument. */
	if (read_field(reading, block, LJ_CFRAME_NRES, -frame, STORES(sp, HOLE(FOUND), ARG(2))))
		read_saved_errfunc(reading, block, frame);
}

/* lj_vm_call and lj_vm_resume both mark the VM as interpreting L. */
static void read_global_state(struct reading *reading, const struct event *block)
{
	const struct pattern *interpreting = CONST(STORED_STATE_INTERPRETING);
	int64_t glref;

	if (!find_in_block(reading, block, STORES(LOAD(ARG(0), HOLE(FOUND)), ANY, interpreting),
			   &glref))
		return;
	found(reading, LJ_L_GLREF, glref);

	const struct pattern *g = LOAD(ARG(0), CONST(glref));
	read_field(reading, block, LJ_REF_SIZE, 0, LOADS_SIZED(ARG(0), CONST(glref), HOLE(FOUND)));
	read_field(reading, block, LJ_G_VMSTATE, 0, STORES(g, HOLE(FOUND), interpreting));
	read_field(reading, block, LJ_G_CUR_L, 0, STORES(g, HOLE(FOUND), ARG(0)));
}

/* The next entry from C: it links a C frame into L.  That of a resume is flagged in its low bit. */
static const struct event *next_entry(const struct reading *reading, const struct event *after,
				      struct match *match)
{
	const struct pattern *sp = REG(reading->layout->cpu->sp);
	const struct pattern *links = STORES(ARG(0), HOLE(LJ_L_CFRAME), PLUS(sp, HOLE(FOUND)));

	*match = (struct match){ 0 };
	return pattern_find(reading->eval, links, after, match);
}

/* Reads lj_vm_call, or else all the other entries. */
static void read_entries(struct reading *reading, bool wants_call)
{
	const struct pattern *saves_nres =
		STORES(REG(reading->layout->cpu->sp), HOLE(FOUND), ARG(2));
	struct match match;

	for (const struct event *event = next_entry(reading, NULL, &match); event;
	     event = next_entry(reading, event, &match)) {
		const struct event *block = block_start(reading, event);
		int64_t frame = match_hole(&match, FOUND), nres;
		bool is_call = find_in_block(reading, block, saves_nres, &nres);
		bool is_resume = frame % RETURN_ADDRESS_SIZE;

		if (is_call != wants_call)
			continue;
		found(reading, LJ_L_CFRAME, match_hole(&match, LJ_L_CFRAME));
		read_global_state(reading, block);
		if (!is_resume)
			read_c_frame(reading, block, frame);
	}
}

/* The one 32-bit field that is set to -1 through the globals register is vmstate. */
static bool read_globals_bias(struct reading *reading)
{
	const struct pattern *globals = REG(reading->registers->globals);
	const struct pattern *sets_state = STORES_SIZED(
		globals, HOLE(FOUND), CONST(STORED_STATE_INTERPRETING), CONST(VMSTATE_SIZE));
	struct match match = { 0 };

	if (!pattern_find(reading->eval, sets_state, NULL, &match))
		return false;
	reading->globals_bias = reading->layout->value[LJ_G_VMSTATE] - match_hole(&match, FOUND);
	return true;
}

/* Each instruction ends in a jump through the dispatch table. */
static void read_dispatch(struct reading *reading)
{
	const struct pattern *entry = LOAD(ADD(REG(reading->registers->globals), ANY), HOLE(FOUND));
	struct match match = { 0 };

	if (pattern_find(reading->eval, JUMPS(entry, NULL), NULL, &match))
		found(reading, LJ_G_DISPATCH, match_hole(&match, FOUND) + reading->globals_bias);
}

/* The JLOOP instruction notes its base and jumps to J.trace[number]->mcode. */
static void read_trace_entry(struct reading *reading)
{
	const struct pattern *globals = REG(reading->registers->globals);
	const struct pattern *trace = LOAD(ADD(LOAD(globals, HOLE(FOUND)), ANY), CONST(0));
	struct match match = { 0 };
	const struct event *jump = pattern_find(
		reading->eval, JUMPS(LOAD(trace, HOLE(LJ_TRACE_MCODE)), NULL), NULL, &match);

	if (!jump)
		return;
	found(reading, LJ_G_TRACES, match_hole(&match, FOUND) + reading->globals_bias);
	found(reading, LJ_TRACE_MCODE, match_hole(&match, LJ_TRACE_MCODE));
	layout_set(reading->layout, LJ_TRACE_MCODE_SIZE,
		   match_hole(&match, LJ_TRACE_MCODE) - MCODE_SIZE_BEFORE_MCODE, ORIGIN_DERIVED);
	layout_set(reading->layout, LJ_TRACE_SPADJUST,
		   match_hole(&match, LJ_TRACE_MCODE) + SPADJUST_BEHIND_MCODE, ORIGIN_DERIVED);
	read_field(reading, block_start(reading, jump), LJ_G_JIT_BASE, reading->globals_bias,
		   STORES(globals, HOLE(FOUND), REG(reading->registers->base)));
}

/* The handler's block, and the next, which brings sp back to the C frame. */
static void read_exit_handler(struct reading *reading, const struct event *inside)
{
	const struct event *start = block_start(reading, inside), *end = block_end(reading, inside);

	if (start == reading->first || end == reading->end)
		return;
	found(reading, LJ_EXIT_HANDLER_START, (int64_t)start[-1].address + 1);
	found(reading, LJ_EXIT_HANDLER_END, (int64_t)block_end(reading, end)[-1].address);

	/* It clears the base that the trace's entry has noted. */
	read_field(reading, inside, LJ_G_JIT_BASE, reading->globals_bias,
		   STORES(REG(reading->registers->globals), HOLE(FOUND), CONST(0)));
}

/* Forks add states in front, but all end ... C, GC, EXIT, then the compiler's.  The last
 * that the interpreter itself sets is EXIT, or C if there is no compiler.  It never sets GC. */
static void read_states(struct reading *reading)
{
	struct layout *layout = reading->layout;
	int64_t vmstate = layout->value[LJ_G_VMSTATE] - reading->globals_bias;
	const struct pattern *sets =
		STORES_SIZED(ANY, CONST(vmstate), HOLE(FOUND), CONST(VMSTATE_SIZE));
	const struct event *setter = NULL;
	int64_t last = 0;
	unsigned all_set = 0;

	for (const struct event *event = reading->first; event < reading->end; event++) {
		struct match match = { 0 };

		if (!pattern_match(reading->eval, sets, event, &match))
			continue;

		int64_t state = ~match_hole(&match, FOUND);
		if (state < 0 || state >= VMSTATE_COUNT_MAX)
			continue;
		all_set |= 1U << state;
		if (state > last) {
			last = state;
			setter = event;
		}
	}
	if (!setter)
		return;

	bool follows_gc = last > STATE_C_TO_EXIT && all_set >> (last - STATE_C_TO_EXIT) & 1 &&
			  !(all_set >> (last - STATE_C_TO_EXIT + STATE_C_TO_GC) & 1);
	if (follows_gc) {
		found(reading, LJ_STATE_EXIT, last);
		layout_set(layout, LJ_STATE_C, last - STATE_C_TO_EXIT, ORIGIN_DERIVED);
		read_exit_handler(reading, setter);
	} else {
		found(reading, LJ_STATE_C, last);
		if (layout_has(layout, LJ_G_TRACES))
			layout_set(layout, LJ_STATE_EXIT, last + STATE_C_TO_EXIT, ORIGIN_DERIVED);
	}
	layout_set(layout, LJ_STATE_GC, layout->value[LJ_STATE_C] + STATE_C_TO_GC, ORIGIN_DERIVED);
}

static bool calls_inside(const struct reading *reading, const struct event *event)
{
	return event->kind == EVENT_CALL && !event->a.expr &&
	       range_contains(reading->code, event->a.constant);
}

/* Rounding, modulo and the like have no frame.  They stand together behind the last call
 * out of the interpreter that precedes its last return. */
static void read_subroutines(struct reading *reading)
{
	addr_t call_out = 0, after = 0, end = 0;

	for (const struct event *event = reading->first; event < reading->end; event++) {
		if (event->kind == EVENT_CALL && !calls_inside(reading, event))
			call_out = event->address;
		if (event->kind == EVENT_RETURN) {
			after = call_out;
			end = event->address + 1;
		}
	}

	addr_t start = end;
	for (const struct event *event = reading->first; event < reading->end; event++)
		if (calls_inside(reading, event) && event->a.constant > after &&
		    event->a.constant < start)
			start = event->a.constant;
	found(reading, LJ_SUBROUTINES_START, (int64_t)start);
	found(reading, LJ_SUBROUTINES_END, (int64_t)end);
}

static void set_constants(struct layout *layout)
{
	static const int16_t constants[][2] = {
#define X(field, name, wide, narrow) { wide, narrow },
		LUAJIT_FIELDS(X)
#undef X
	};
	bool narrow = layout->value[LJ_REF_SIZE] == NARROW_REF_SIZE;

	for (size_t field = 0; field < LJ_FIELD_COUNT; field++)
		if (constants[field][narrow] >= 0)
			layout_set(layout, field, constants[field][narrow], ORIGIN_CONSTANT);
}

static bool require(const struct layout *layout, enum luajit_field field, struct err *err)
{
	return layout_has(layout, field) ||
	       err_set(err, "LuaJIT's interpreter does not show %s", names[field]);
}

static bool is_complete(const struct layout *layout, struct err *err)
{
	static const enum luajit_field required[] = {
		LJ_L_CFRAME,  LJ_L_GLREF,         LJ_REF_SIZE,       LJ_CFRAME_L,
		LJ_CFRAME_PC, LJ_CFRAME_PREVIOUS, LJ_CFRAME_ERRFUNC, LJ_CFRAME_NRES,
		LJ_G_VMSTATE, LJ_G_DISPATCH,      LJ_STATE_C,
	};

	for (size_t i = 0; i < ARRAY_SIZE(required); i++)
		if (!require(layout, required[i], err))
			return false;
	return !layout_has(layout, LJ_G_TRACES) || require(layout, LJ_G_JIT_BASE, err);
}

bool luajit_read_interpreter(struct eval *eval, struct addr_range code, struct layout *layout,
			     struct err *err)
{
	const struct cpu *cpu = eval_cpu(eval);
	struct reading reading = { eval, luajit_cpu_for(cpu), code, .layout = layout };
	size_t count;

	*layout = (struct layout){ .cpu = cpu, .names = names, .count = LJ_FIELD_COUNT };
	eval_sweep(eval, code);
	reading.first = eval_events(eval, &count);
	reading.end = reading.first + count;

	found(&reading, LJ_INTERPRETER_START, (int64_t)code.start);
	found(&reading, LJ_INTERPRETER_END, (int64_t)code.end);
	read_entries(&reading, true);
	read_entries(&reading, false);
	complete_c_frame(&reading);
	if (layout_has(layout, LJ_G_VMSTATE) && read_globals_bias(&reading)) {
		read_dispatch(&reading);
		read_trace_entry(&reading);
		read_states(&reading);
		read_subroutines(&reading);
	}
	set_constants(layout);
	return is_complete(layout, err);
}

static void describe(struct image *image, struct layout *layout)
{
	static const char prefix[] = "LuaJIT 2.";
	const char *version = "LuaJIT";
	size_t count, length = strlen(version);
	const struct segment *segments = image_segments(image, &count);

	/* Constant data follows the code, so going backwards reads the least. */
	while (count--) {
		size_t size = segments[count].file_size;
		const char *bytes =
			(const char *)image_bytes(image, segments[count].range.start, size);
		const char *text = bytes ? memmem(bytes, size, prefix, strlen(prefix)) : NULL;

		if (!text)
			continue;
		version = text;
		while (text + length < bytes + size && length < VERSION_LENGTH_MAX &&
		       (length < strlen(prefix) || (text[length] > ' ' && text[length] <= '~')))
			length++;
		break;
	}
	snprintf(layout->version, sizeof layout->version, "%.*s, %s", (int)length, version,
		 layout->value[LJ_REF_SIZE] == WIDE_REF_SIZE ? "GC64" : "32-bit references");
}

/* The interpreter has one unwind rule, so unlike a compiled function it claims a whole
 * frame at its first byte. */
static bool may_be_interpreter(struct image *image, struct addr_range code)
{
	if (range_size(code) < INTERPRETER_SIZE_MIN || range_size(code) > INTERPRETER_SIZE_MAX)
		return false;

	struct cfi_rule first = *cfi_rule_at(image, code.start);
	const struct cfi_rule *last = cfi_rule_at(image, code.end - 1);
	return first.kind == CFI_PLAIN && last->kind == CFI_PLAIN &&
	       first.cfa_offset == last->cfa_offset &&
	       first.saved_count >= INTERPRETER_SAVED_REGISTERS_MIN;
}

enum extract_result luajit_extract(struct image *image, struct layout *layout, struct err *err)
{
	AUTO(eval_destroy) struct eval *eval = NULL;
	struct symbol symbol;
	bool present = false;

	if (!lua_has_messages(image))
		return EXTRACT_ABSENT;
	for (size_t i = 0; !present && i < cfi_function_count(image); i++) {
		struct addr_range code = cfi_function(image, i);

		if (!may_be_interpreter(image, code) ||
		    (!eval && !(eval = eval_create_for_image(image))))
			continue;
		if (luajit_read_interpreter(eval, code, layout, err)) {
			describe(image, layout);
			*err = (struct err){ 0 }; /* An earlier candidate may have failed. */
			return EXTRACT_DONE;
		}
		present = layout_has(layout, LJ_G_VMSTATE);
	}
	if (present)
		return EXTRACT_FAILED;
	if (!image_find_symbol(image, "luaJIT_setmode", &symbol))
		return EXTRACT_ABSENT;
	err_set(err, "LuaJIT's interpreter is not in the unwind tables");
	err_hint(err, "build LuaJIT without LUAJIT_NO_UNWIND, and keep its .eh_frame");
	return EXTRACT_FAILED;
}
