#include "extract/runtimes/ruby_layout.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "extract/code/pattern.h"
#include "extract/elf/cfi.h"

static const char *const field_names[] = {
#define FIELD(id, name) name,
	RUBY_FIELDS(FIELD)
#undef FIELD
};

struct extraction {
	struct image *image;
	struct eval *eval;
	struct layout *layout;
};

/* Unchanged from 2.6 to 4.0.  remote/ruby/probe.c checks them against the live VM. */
static const struct {
	enum ruby_field field;
	int value;
} constants[] = {
	{ RUBY_EC_VM_STACK, 0 },    { RUBY_EC_VM_STACK_SIZE, 8 },
	{ RUBY_EC_CFP, 16 },        { RUBY_EC_TAG, 24 },
	{ RUBY_FRAME_PC, 0 },       { RUBY_FRAME_ISEQ, 16 },
	{ RUBY_FRAME_EP, 32 },      { RUBY_BODY_SIZE, 4 },
	{ RUBY_BODY_CODE, 8 },      { RUBY_METHOD_DEFINITION, 16 },
	{ RUBY_METHOD_OWNER, 32 },  { RUBY_DEFINITION_FUNCTION, 8 },
	{ RUBY_DEFINITION_ID, 32 }, { RUBY_FRAME_SELF, 24 },
};

/* Fields that hold the address of a symbol.  The first that is exported counts. */
static const struct {
	enum ruby_field field;
	const char *symbol;
} exported[] = {
	{ RUBY_ID_TO_STRING, "rb_id2str" },        { RUBY_CLASS_PATH, "rb_class_path_cached" },
	{ RUBY_ATTRIBUTE_GET, "rb_attr_get" },     { RUBY_CLASS_REAL, "rb_class_real" },
	{ RUBY_OBJECT_SIZE, "rb_obj_memsize_of" }, { RUBY_LATE_CLASS, "rb_cComplex" },
	{ RUBY_LATE_CLASS, "rb_cRational" },       { RUBY_IVAR_FOREACH, "rb_ivar_foreach" },
};

/* For a field whose own rule has failed.  The first row whose neighbour is known counts, and the
 * live VM has the last word. */
static const struct {
	enum ruby_field field, neighbour;
	int distance;
} neighbours[] = {
	{ RUBY_EC_FIBER, RUBY_EC_THREAD, -8 },
	{ RUBY_EC_THREAD, RUBY_EC_FIBER, 8 },
	{ RUBY_THREAD_AWAITED_MUTEX, RUBY_THREAD_HELD_MUTEXES, -8 },
	{ RUBY_BODY_LABEL, RUBY_BODY_FIRST_LINE, -8 },
	{ RUBY_BODY_LABEL, RUBY_BODY_BASE_LABEL, 8 },
	{ RUBY_BODY_PATH, RUBY_BODY_BASE_LABEL, -8 },
	{ RUBY_BODY_PATH, RUBY_BODY_LABEL, -8 }, /* Ruby 4.1 has no base label between them. */
};

/* Each has at least two ways to it. */
static const enum ruby_field required[] = {
	RUBY_EC_THREAD,  RUBY_EC_FIBER,   RUBY_VM_POINTER, RUBY_BODY_PATH,
	RUBY_BODY_LABEL, RUBY_EXEC_START, RUBY_LATE_CLASS,
};

static const struct {
	enum ruby_field field;
	const char *loss;
} optional[] = {
	{ RUBY_GC_RUNNING, "collections are not marked as [gc], and samples cost more" },
	{ RUBY_THREAD_AWAITED_MUTEX, "a wait for a Mutex is shown as sleep or I/O" },
	{ RUBY_GC_COUNT, "samples cost more" },
	{ RUBY_SINGLETON_FLAG, "class methods are shown without their class" },
	{ RUBY_BODY_LOCALS, "frames have no locals and no endpoint" },
	{ RUBY_BODY_LOCAL_COUNT, "frames have no locals and no endpoint" },
	{ RUBY_HASH_EMBEDS, "hashes cannot be read for locals, jobs or paths" },
};

#define THREAD_POINTER REG(SLOT_THREAD)
#define SELF_OF(thread) RETURNS(LOAD(thread, HOLE(RUBY_THREAD_SELF)))
#define THREAD_OF(ec) LOAD(ec, HOLE(RUBY_EC_THREAD))
#define CURRENT_SELF(ec)                                                     \
	{                                                                    \
		"rb_thread_current", SELF_OF(THREAD_OF(ec)), .call_depth = 1 \
	}
#define BODY LOAD(ARG(0), HOLE(RUBY_ISEQ_BODY))
#define OBJSPACE LOAD(GLOBAL(HOLE(RUBY_VM_POINTER)), HOLE(RUBY_VM_OBJSPACE))
#define RACTORS_OBJSPACE LOAD(GLOBAL(HOLE(RUBY_SINGLE_RACTOR)), HOLE(RUBY_RACTOR_OBJSPACE))
#define FIBER LOAD(ANY, HOLE(RUBY_EC_FIBER))

/* Many are alternatives, so a rule may fail.  What counts is the list of required fields. */
static const struct rule rules[] = {
	/* The EC is a global before Ruby 3, and then thread-local in any of the four TLS models. */
	CURRENT_SELF(GLOBAL(HOLE(RUBY_EC_GLOBAL))),
	CURRENT_SELF(LOAD(RESULT_OF(ANY, HOLE(RUBY_TLS_INDEX)), HOLE(RUBY_TLS_EC))),
	CURRENT_SELF(LOAD(ADD(THREAD_POINTER, RESULT_OF(GLOBAL(HOLE(RUBY_TLS_DESCRIPTOR)), ANY)),
			  HOLE(RUBY_TLS_EC))),
	CURRENT_SELF(LOAD(ADD(THREAD_POINTER, GLOBAL(HOLE(RUBY_TLS_DISTANCE))), HOLE(RUBY_TLS_EC))),
	CURRENT_SELF(LOAD(THREAD_POINTER, HOLE(RUBY_TLS_EC))),

	/* Ruby 3 keeps the main thread in the ractor, which a global names while there is just one.
	 */
	{ "rb_thread_main",
	  SELF_OF(LOAD(GLOBAL(HOLE(RUBY_SINGLE_RACTOR)), HOLE(RUBY_RACTOR_MAIN_THREAD))),
	  .call_depth = 1 },
	{ "ruby_thread_has_gvl_p",
	  COMPARES(LOAD(LOAD(ANY, ANY), HOLE(RUBY_THREAD_BLOCKING)), CONST(0)), .call_depth = 1 },
	{ "ruby_thread_has_gvl_p",
	  COMPARES(LOAD_SIZED(RESULT_OF(ANY, GLOBAL(ANY)), HOLE(RUBY_THREAD_BLOCKING), CONST(8)),
		   CONST(0)),
	  .call_depth = 1 },

	/* A mutex that is taken goes to the head of its thread's list. */
	{ "rb_mutex_trylock",
	  STORES_SIZED(LOAD(ANY, ANY), HOLE(RUBY_THREAD_HELD_MUTEXES),
		       EITHER(RESULT_OF(ANY, ARG(0)), LOAD(ARG(0), ANY)), CONST(8)),
	  .call_depth = 0 },

	/* A fiber has no table of locals until it needs one. */
	{ "rb_thread_local_aref",
	  COMPARES(LOAD_SIZED(LOAD(RESULT_OF(ANY, ARG(0)), ANY), HOLE(RUBY_EC_LOCALS), CONST(8)),
		   CONST(0)),
	  .first = true },
	{ "rb_thread_local_aref",
	  COMPARES(LOAD_SIZED(LOAD(LOAD(ARG(0), ANY), ANY), HOLE(RUBY_EC_LOCALS), CONST(8)),
		   CONST(0)),
	  .first = true },

	{ "rb_fiber_current", RETURNS(LOAD(FIBER, ANY)), .call_depth = 1, .first = true },
	/* To yield, a fiber forgets its resumer.  A callee may clear other fields before that. */
	{ "rb_fiber_yield", STORES_SIZED(FIBER, HOLE(RUBY_FIBER_RESUMER), CONST(0), CONST(8)),
	  .first = true },
	{ "rb_fiber_yield", STORES_SIZED(FIBER, HOLE(RUBY_FIBER_RESUMER), CONST(0), CONST(8)),
	  .call_depth = 1, .first = true },

	{ "rb_gc_count", RETURNS(LOAD(RACTORS_OBJSPACE, HOLE(RUBY_GC_COUNT))), .call_depth = 2 },
	{ "rb_during_gc", LOADS(RACTORS_OBJSPACE, HOLE(RUBY_GC_FLAGS)), .call_depth = 2 },
	{ "rb_gc_count", RETURNS(LOAD(OBJSPACE, HOLE(RUBY_GC_COUNT))), .call_depth = 2 },
	{ "rb_during_gc", LOADS(OBJSPACE, HOLE(RUBY_GC_FLAGS)), .call_depth = 2 },
	{ "ruby_vm_at_exit", STORES(GLOBAL(HOLE(RUBY_VM_POINTER)), ANY, RESULT_OF(ANY, ANY)),
	  .first = true },

	{ "rb_iseq_label", RETURNS(LOAD(BODY, HOLE(RUBY_BODY_LABEL))), .call_depth = 1 },
	{ "rb_iseq_base_label", RETURNS(LOAD(BODY, HOLE(RUBY_BODY_BASE_LABEL))), .call_depth = 1 },
	{ "rb_iseq_path", LOADS(BODY, HOLE(RUBY_BODY_PATH)), .call_depth = 1 },
	{ "rb_iseq_first_lineno",
	  LOADS_SIZED(BODY, HOLE(RUBY_BODY_FIRST_LINE), HOLE(RUBY_FIRST_LINE_SIZE)),
	  .call_depth = 1 },
	/* It looks at the number of locals, and then at the first of them. */
	{ "rb_iseq_local_variables", LOADS_SIZED(BODY, HOLE(RUBY_BODY_LOCAL_COUNT), CONST(4)),
	  .call_depth = 1, .first = true },
	{ "rb_iseq_local_variables", LOADS(LOAD(BODY, HOLE(RUBY_BODY_LOCALS)), CONST(0)),
	  .call_depth = 1, .first = true },
	/* A table of one entry needs no search. */
	{ "rb_iseq_line_no",
	  COMPARES(LOAD_SIZED(BODY, HOLE(RUBY_BODY_LINE_COUNT), CONST(4)), CONST(1)),
	  .call_depth = 3 },
};

/* Where experiments put the objects that they make up. */
enum {
	MOCK_OBJECT = 0x70000000,
	MOCK_BODY = 0x70010000,
	MOCK_LINES = 0x70020000,
	MOCK_RANKS = 0x70030000,
	MOCK_RACTOR = 0x70040000,
	MOCK_BUDGET = 500,
};

static addr_t address_of(struct image *image, const char *name)
{
	struct symbol symbol;

	return image_find_symbol(image, name, &symbol) ? symbol.address : 0;
}

/* Asks for the line of an instruction of rank 2, in a table whose ints hold their own offsets. */
static void find_line_size(const struct extraction *x, int ranks_distance)
{
	const int64_t *at = x->layout->value;
	uint64_t offset;

	layout_set(x->layout, RUBY_BODY_LINES, at[RUBY_BODY_LINE_COUNT] - RUBY_LINES_BEFORE_COUNT,
		   ORIGIN_DERIVED);
	layout_set(x->layout, RUBY_BODY_LINE_RANKS, at[RUBY_BODY_LINE_COUNT] + ranks_distance,
		   ORIGIN_DERIVED);
	eval_reset(x->eval);
	eval_poke(x->eval, MOCK_OBJECT + at[RUBY_ISEQ_BODY], MOCK_BODY);
	eval_poke(x->eval, MOCK_BODY + at[RUBY_BODY_LINES], MOCK_LINES);
	eval_poke(x->eval, MOCK_BODY + at[RUBY_BODY_LINE_COUNT], 3);
	eval_poke(x->eval, MOCK_BODY + at[RUBY_BODY_LINE_RANKS], MOCK_RANKS);
	eval_poke(x->eval, MOCK_RANKS, 2 | 2 << 7 | 2 << 14);
	for (uint64_t i = 0; i < 64; i += 8)
		eval_poke(x->eval, MOCK_LINES + i, i | (i + 4) << 32);
	eval_set_argument(x->eval, 0, MOCK_OBJECT);
	eval_set_argument(x->eval, 1, 2);
	if (eval_call(x->eval, address_of(x->image, "rb_iseq_line_no"), MOCK_BUDGET, &offset) &&
	    offset)
		layout_set(x->layout, RUBY_LINE_SIZE, (int64_t)offset, ORIGIN_DISASSEMBLY);
}

/* Asks for the size of a hash that has one table inside it and another behind a pointer. */
static void find_hash_shape(const struct extraction *x)
{
	enum {
		LARGE_HASH = 0x8008,
		TABLE_POINTER = 16,
		EMBEDDED_TABLE = 24,
		TABLE_COUNT = 16,
		FIXNUM_OF_ONE = 3,
		PAIR_SIZE = 16,
		PAIR_WITH_HASH_SIZE = 24,
	};
	uint64_t size;

	eval_reset(x->eval);
	eval_poke(x->eval, MOCK_OBJECT, LARGE_HASH);
	eval_poke(x->eval, MOCK_OBJECT + TABLE_POINTER, MOCK_BODY);
	eval_poke(x->eval, MOCK_OBJECT + EMBEDDED_TABLE + TABLE_COUNT, 1);
	eval_poke(x->eval, MOCK_BODY + TABLE_COUNT, 2);
	eval_set_argument(x->eval, 0, MOCK_OBJECT);
	if (!eval_call(x->eval, address_of(x->image, "rb_hash_size"), MOCK_BUDGET, &size))
		return;
	layout_set(x->layout, RUBY_HASH_EMBEDS, size == FIXNUM_OF_ONE, ORIGIN_DISASSEMBLY);

	/* Small hashes stopped keeping each key's hash in the release that began to move objects.
	 */
	bool moves_objects = address_of(x->image, "rb_gc_location");
	layout_set(x->layout, RUBY_HASH_PAIR_SIZE, moves_objects ? PAIR_SIZE : PAIR_WITH_HASH_SIZE,
		   ORIGIN_DERIVED);
}

/* On any path, since from Ruby 4.1 the function first tests a global that has no name here. */
static bool may_return_true(const struct extraction *x, const char *function)
{
	size_t count;

	eval_explore(x->eval, address_of(x->image, function),
		     &(struct eval_options){ .budget = MOCK_BUDGET, .call_depth = 2 });

	const struct event *events = eval_events(x->eval, &count);
	for (size_t i = 0; i < count; i++)
		if (events[i].kind == EVENT_RETURN && !events[i].a.expr &&
		    (uint32_t)events[i].a.constant)
			return true;
	return false;
}

/* Tries each bit on rb_during_gc(). */
static void find_gc_bit(const struct extraction *x)
{
	const int64_t *at = x->layout->value;

	for (int bit = 0; bit < 32; bit++) {
		eval_reset(x->eval);
		eval_poke(x->eval, at[RUBY_VM_POINTER], MOCK_OBJECT);
		if (layout_has(x->layout, RUBY_RACTOR_OBJSPACE)) {
			eval_poke(x->eval, at[RUBY_SINGLE_RACTOR], MOCK_RACTOR);
			eval_poke(x->eval, MOCK_RACTOR + at[RUBY_RACTOR_OBJSPACE], MOCK_BODY);
		} else {
			eval_poke(x->eval, MOCK_OBJECT + at[RUBY_VM_OBJSPACE], MOCK_BODY);
		}
		eval_poke(x->eval, MOCK_BODY + at[RUBY_GC_FLAGS], UINT64_C(1) << bit);
		if (may_return_true(x, "rb_during_gc")) {
			layout_set(x->layout, RUBY_GC_RUNNING, INT64_C(1) << bit,
				   ORIGIN_DISASSEMBLY);
			return;
		}
	}
}

/* Whether the event stores the second argument in the mock class, or sets an ivar of it to that. */
static bool note_attaching(const struct extraction *x, const struct event *event)
{
	struct match match = { 0 };

	if (event->kind == EVENT_STORE && !event->a.expr &&
	    event->a.constant - MOCK_OBJECT < 1024 &&
	    pattern_match_value(x->eval, ARG(1), event->b, &match)) {
		layout_set(x->layout, RUBY_CLASS_ATTACHED, (int64_t)event->a.constant - MOCK_OBJECT,
			   ORIGIN_DISASSEMBLY);
		return true;
	}
	if ((event->kind != EVENT_CALL && event->kind != EVENT_JUMP) ||
	    !pattern_match_value(x->eval, HOLE(RUBY_ATTACHED_ID), event->arguments[1], &match) ||
	    !pattern_match_value(x->eval, ARG(1), event->arguments[2], &match))
		return false;
	match_store(&match, x->layout);
	return true;
}

/* rb_singleton_class_attached(class, object) acts only on a class with the singleton flag. */
static void find_singleton(const struct extraction *x)
{
	enum {
		TYPE_CLASS = 2,
		FIRST_USER_FLAG = 12
	};

	for (int bit = FIRST_USER_FLAG; bit < 32; bit++) {
		size_t count;

		eval_reset(x->eval);
		eval_poke(x->eval, MOCK_OBJECT, TYPE_CLASS | UINT64_C(1) << bit);
		eval_set_argument(x->eval, 0, MOCK_OBJECT);
		eval_explore(x->eval, address_of(x->image, "rb_singleton_class_attached"),
			     &(struct eval_options){ .budget = MOCK_BUDGET, .call_depth = 2 });

		const struct event *events = eval_events(x->eval, &count);
		for (size_t i = 0; i < count; i++) {
			if (note_attaching(x, &events[i])) {
				layout_set(x->layout, RUBY_SINGLETON_FLAG, INT64_C(1) << bit,
					   ORIGIN_DISASSEMBLY);
				return;
			}
		}
	}
}

static bool stays_within(void *function, struct eval *eval, const struct instruction *instruction)
{
	(void)eval;
	return range_contains(*(const struct addr_range *)function, instruction->address);
}

/* The function pushes a frame, and returns what vm_exec() makes of it. */
static bool find_exec(const struct extraction *x, const char *function, struct addr_range *exec)
{
	const struct pattern *context = EITHER(LOAD(ANY, ANY), RESULT_OF(ANY, ANY));
	const struct pattern *last_call = EITHER(RETURNS(RESULT_OF(HOLE(RUBY_EXEC_START), ANY)),
						 JUMPS(HOLE(RUBY_EXEC_START), context));
	const struct event *event = NULL;
	struct addr_range caller;

	if (!cfi_function_at(x->image, address_of(x->image, function), &caller))
		return false;
	eval_reset(x->eval);
	eval_explore(x->eval, caller.start,
		     &(struct eval_options){ .visit = stays_within, .context = &caller });
	for (;;) {
		struct match match = { 0 };

		event = pattern_find(x->eval, last_call, event, &match);
		if (!event)
			return false;

		addr_t target = (addr_t)match_hole(&match, RUBY_EXEC_START);
		if (cfi_function_at(x->image, target, exec) && exec->start == target)
			return true;
	}
}

static struct addr_range largest_callee(const struct extraction *x, struct addr_range caller)
{
	struct addr_range largest = { 0 }, callee;
	size_t count;

	eval_sweep(x->eval, caller);

	const struct event *events = eval_events(x->eval, &count);
	for (size_t i = 0; i < count; i++)
		if (events[i].kind == EVENT_CALL && !events[i].a.expr &&
		    cfi_function_at(x->image, events[i].a.constant, &callee) &&
		    callee.end - callee.start > largest.end - largest.start)
			largest = callee;
	return largest;
}

static void find_interpreter(const struct extraction *x)
{
	struct addr_range exec;

	if (!cfi_function_at(x->image, address_of(x->image, "rb_vm_exec"), &exec) &&
	    !find_exec(x, "rb_iseq_eval", &exec) && !find_exec(x, "rb_iseq_eval_main", &exec))
		return;

	struct addr_range loop = largest_callee(x, exec);
	layout_set(x->layout, RUBY_EXEC_START, (int64_t)exec.start, ORIGIN_DISASSEMBLY);
	layout_set(x->layout, RUBY_EXEC_END, (int64_t)exec.end, ORIGIN_DISASSEMBLY);
	layout_set(x->layout, RUBY_LOOP_START, (int64_t)loop.start, ORIGIN_DISASSEMBLY);
	layout_set(x->layout, RUBY_LOOP_END, (int64_t)loop.end, ORIGIN_DISASSEMBLY);
}

/* The JITs are Rust, which is linked in one piece: what lies between its exports is theirs. */
static void find_compiler(const struct extraction *x)
{
	static const char *const names[] = { "rb_yjit_iseq_gen_entry_point",
					     "rb_zjit_iseq_gen_entry_point", "rb_yjit_iseq_free",
					     "rb_yjit_collect_binding_alloc" };
	struct addr_range span = { UINT64_MAX, 0 };
	struct symbol symbol;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (image_find_symbol(x->image, names[i], &symbol)) {
			span.start = MIN(span.start, symbol.address);
			span.end = MAX(span.end, symbol.address + symbol.size);
		}
	}
	if (span.end) {
		layout_set(x->layout, RUBY_COMPILER_START, (int64_t)span.start, ORIGIN_DERIVED);
		layout_set(x->layout, RUBY_COMPILER_END, (int64_t)span.end, ORIGIN_DERIVED);
	}
}

static void read_version(struct image *image, struct layout *layout)
{
	char number[32];

	if (!mem_cstring(image_memory(image), address_of(image, "ruby_version"), number,
			 sizeof number))
		number[0] = '\0';
	number[strspn(number, "0123456789.")] = '\0';
	snprintf(layout->version, sizeof layout->version, "Ruby %s", number);
}

static void fill_from_neighbours(struct layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(neighbours); i++) {
		enum ruby_field field = neighbours[i].field, neighbour = neighbours[i].neighbour;

		if (!layout_has(layout, field) && layout_has(layout, neighbour))
			layout_set(layout, field, layout->value[neighbour] + neighbours[i].distance,
				   ORIGIN_DERIVED);
	}
}

/* Where no rule has named the ractor's global, as before Ruby 3, the rules for its objspace match
 * the VM's. */
static void forget_false_ractor(struct layout *layout)
{
	if (layout->value[RUBY_SINGLE_RACTOR] != layout->value[RUBY_VM_POINTER])
		return;
	layout_set(layout, RUBY_SINGLE_RACTOR, 0, ORIGIN_UNKNOWN);
	layout_set(layout, RUBY_RACTOR_OBJSPACE, 0, ORIGIN_UNKNOWN);
}

static void fill(const struct extraction *x)
{
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
		layout_set(x->layout, constants[i].field, constants[i].value, ORIGIN_CONSTANT);
	for (size_t i = 0; i < ARRAY_SIZE(exported); i++) {
		addr_t address = address_of(x->image, exported[i].symbol);

		if (address && !layout_has(x->layout, exported[i].field))
			layout_set(x->layout, exported[i].field, (int64_t)address,
				   ORIGIN_DISASSEMBLY);
	}
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		rule_apply(&rules[i], x->eval, x->image, x->layout);
	forget_false_ractor(x->layout);
	for (size_t i = 0; i < ARRAY_SIZE(ruby_ranks_distances); i++)
		if (layout_has(x->layout, RUBY_BODY_LINE_COUNT) &&
		    !layout_has(x->layout, RUBY_LINE_SIZE))
			find_line_size(x, ruby_ranks_distances[i]);
	fill_from_neighbours(x->layout);
	if (layout_has(x->layout, RUBY_GC_FLAGS))
		find_gc_bit(x);
	find_singleton(x);
	find_hash_shape(x);
	find_interpreter(x);
	find_compiler(x);
}

enum extract_result ruby_extract(struct image *image, struct layout *layout, struct err *err)
{
	if (!address_of(image, "rb_thread_current") || !address_of(image, "rb_iseq_eval"))
		return EXTRACT_ABSENT;

	*layout = (struct layout){ .cpu = image_cpu(image),
				   .names = field_names,
				   .count = RUBY_FIELD_COUNT };
	read_version(image, layout);

	AUTO(eval_destroy) struct eval *eval = eval_create_for_image(image);
	if (!eval) {
		err_set(err, "cannot read %s code", layout->cpu->name);
		return EXTRACT_FAILED;
	}
	fill(&(struct extraction){ image, eval, layout });
	for (size_t i = 0; i < ARRAY_SIZE(required); i++) {
		if (!layout_has(layout, required[i])) {
			err_set(err, "cannot find %s in the code of %s", field_names[required[i]],
				layout->version);
			return EXTRACT_FAILED;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(optional) && !err->cause[0]; i++)
		if (!layout_has(layout, optional[i].field))
			err_set(err, "cannot find %s in the code of %s, so %s",
				field_names[optional[i].field], layout->version, optional[i].loss);
	return EXTRACT_DONE;
}
