/* locals.c - the arguments and locals of LuaJIT's frames. */
#include <string.h>

#include "remote/luajit/bytecode.h"
#include "remote/luajit/liveness.h"
#include "remote/luajit/vm.h"

/* The types that are no objects. */
enum {
	TYPE_FALSE = 1,
	TYPE_TRUE = 2,
	TYPE_LIGHT_USERDATA = 3,
	TYPE_INTEGER = 13, /* only in builds that keep integers apart */

	/* With 32-bit references, a light userdata spills into its tag. */
	NARROW_LIGHT_FIRST = 0x8000,
	NARROW_INTEGER = 0x10000,
};

enum {
	UPVALUE_SIZE_MAX = 48,
	LIVE_BITS = 64,
};

struct reader {
	struct lua_value_reader values;
	struct lj_heap heap;
	bool shows_values, knows_opcodes;
	addr_t g;
};

static uint32_t type_of(struct lj_heap heap, uint64_t slot)
{
	uint32_t type = lj_value_type(heap, slot);

	if (lj_is_gc64(heap) || type < NARROW_LIGHT_FIRST || type > NARROW_INTEGER)
		return type;
	return type == NARROW_INTEGER ? TYPE_INTEGER : TYPE_LIGHT_USERDATA;
}

static struct lua_value decode_object(struct lj_heap heap, addr_t object, enum lj_type type)
{
	uint8_t header[LJ_HEADER_MAX];

	if (!lj_read_header(heap, object, type, header, lj_offset(heap, LJ_STRING_TEXT)))
		return (struct lua_value){ .kind = LUA_VALUE_BROKEN };
	if (type == LJ_TABLE)
		return (struct lua_value){ LUA_VALUE_TABLE, .address = object };
	return (struct lua_value){ LUA_VALUE_STRING,
				   .address = object + lj_offset(heap, LJ_STRING_TEXT),
				   .length = lj_header_uint(heap, header, LJ_STRING_LENGTH, 4) };
}

struct lua_value lj_value_decode(struct lj_heap heap, uint64_t slot)
{
	static const char *const words[TYPE_INTEGER] = {
		[TYPE_FALSE] = "false",
		[TYPE_TRUE] = "true",
		[TYPE_LIGHT_USERDATA] = "userdata",
		[LJ_THREAD] = "thread",
		[LJ_CDATA] = "cdata",
		[LJ_FUNCTION] = "function",
		[LJ_USERDATA] = "userdata",
	};
	uint32_t type = type_of(heap, slot);
	struct lua_value value = { .kind = LUA_VALUE_FLOAT };

	if (type == LJ_NIL)
		return (struct lua_value){ .kind = LUA_VALUE_NIL };
	if (type == LJ_STRING || type == LJ_TABLE)
		return decode_object(heap, lj_value_pointer(heap, slot), type);
	if (type == TYPE_INTEGER)
		return (struct lua_value){ LUA_VALUE_INTEGER, .integer = (int32_t)slot };
	if (type < TYPE_INTEGER)
		return (struct lua_value){ words[type] ? LUA_VALUE_WORD : LUA_VALUE_BROKEN,
					   .word = words[type] };
	memcpy(&value.number, &slot, sizeof slot);
	return value;
}

static bool read_entry(const struct lua_value_reader *values, addr_t address, size_t index,
		       struct lua_value *key, struct lua_value *value)
{
	struct lj_heap heap = CONTAINER_OF(values, struct reader, values)->heap;
	struct lj_table table;
	struct lj_node node;

	if (!lj_read_table(heap, address, &table))
		return false;
	if (index < table.array_size) {
		if (!mem_u64(heap.memory, table.array + index * LJ_SLOT, &node.value))
			return false;
		*key = (struct lua_value){ LUA_VALUE_INTEGER, .integer = (int64_t)index };
		*value = lj_value_decode(heap, node.value);
		return true;
	}
	index -= table.array_size;
	if (index >= table.node_count ||
	    !mem_read(heap.memory, table.nodes + index * sizeof node, &node, sizeof node))
		return false;
	*value = lj_value_decode(heap, node.value);
	*key = value->kind == LUA_VALUE_NIL ? *value : lj_value_decode(heap, node.key);
	return true;
}

/* `certain` has a bit for each slot that is up to date. */
static void add_variables(const struct reader *reader, struct walk *walk,
			  const struct script_frame *frame, const struct lj_proto *proto,
			  uint64_t certain)
{
	struct lj_heap heap = reader->heap;
	uint64_t bits;

	for (struct lj_scope scope = lj_scope_at(proto, frame->position);
	     lj_next_in_scope(heap, &scope);) {
		addr_t address = frame->detail[LUA_DETAIL_BASE] + scope.slot * LJ_SLOT;

		if (!scope.local.name[0])
			continue;

		struct local *local = locals_add(
			&walk->locals, script_frame_key(frame), scope.local.name,
			scope.slot < proto->parameter_count ? LOCAL_ARGUMENT : LOCAL_PLAIN);
		if (!local)
			return;

		bool is_certain =
			scope.slot < LIVE_BITS ? certain >> scope.slot & 1 : certain == UINT64_MAX;
		local->is_known =
			is_certain && mem_u64(heap.memory, address, &bits) &&
			lua_value_show(&reader->values, lj_value_decode(heap, bits), &local->value);
	}
}

/* Such a function's frame is made again above its arguments, so the extra ones lie between. */
static void add_varargs(const struct reader *reader, struct walk *walk,
			const struct script_frame *frame, const struct lj_proto *proto)
{
	struct lj_heap heap = reader->heap;
	addr_t base = frame->detail[LUA_DETAIL_BASE],
	       header_size = 2 * lj_offset(heap, LJ_REF_SIZE);
	struct lua_value values[VALUE_ENTRIES_MAX];
	uint64_t link, bits;

	if (!mem_uint(heap.memory, base - header_size / 2, header_size / 2, &link) ||
	    link_type(link) != LINK_VARARG)
		return;

	addr_t first = base - link_distance(link) + (addr_t)proto->parameter_count * LJ_SLOT;
	size_t count = first < base - header_size ? (base - header_size - first) / LJ_SLOT : 0;
	for (size_t i = 0; i < count && i < VALUE_ENTRIES_MAX; i++) {
		if (!mem_u64(heap.memory, first + i * LJ_SLOT, &bits))
			return;
		values[i] = lj_value_decode(heap, bits);
	}
	lua_values_add_varargs(&reader->values, &walk->locals, script_frame_key(frame), values,
			       count);
}

/* One that is still on its owner's stack may be in the register of a running trace. */
static struct lua_value read_upvalue(const struct reader *reader, addr_t closure, unsigned index)
{
	struct lj_heap heap = reader->heap;
	addr_t upvalue = lj_read_ref(heap, closure + lj_offset(heap, LJ_FUNC_UPVALUES) +
						   index * lj_offset(heap, LJ_REF_SIZE));
	bool is_closed = lj_upvalue_slot(heap, closure, index) - upvalue < UPVALUE_SIZE_MAX;
	bool trace_runs = lj_read_ref(heap, reader->g + lj_offset(heap, LJ_G_JIT_BASE));
	uint64_t bits;

	if ((!is_closed && trace_runs) || !lj_read_upvalue(heap, closure, index, &bits))
		return (struct lua_value){ .kind = LUA_VALUE_BROKEN };
	return lj_value_decode(heap, bits);
}

static void add_upvalues(const struct reader *reader, struct walk *walk,
			 const struct script_frame *frame, const struct lj_proto *proto)
{
	addr_t closure = frame->detail[LUA_DETAIL_CLOSURE], names = proto->upvalue_names;
	struct lj_function function;
	char name[LJ_NAME_MAX];

	if (!lj_read_function(reader->heap, closure, &function) || function.proto != proto->address)
		return;
	for (unsigned i = 0; i < function.upvalue_count && lj_next_name(reader->heap, &names, name);
	     i++)
		lua_values_add_outer(&reader->values, &walk->locals, script_frame_key(frame), name,
				     read_upvalue(reader, closure, i));
}

static void add_frame(const struct reader *reader, struct walk *walk,
		      const struct script_frame *frame, bool is_under_trace)
{
	bool is_readable = reader->shows_values && !frame->compiled;
	uint64_t certain = is_readable ? UINT64_MAX : 0;
	struct lj_proto proto;

	if (!lj_read_proto(reader->heap, frame->code, &proto))
		return;
	if (is_readable && is_under_trace)
		certain = reader->knows_opcodes
				  ? lj_live_slots(reader->heap, reader->g, &proto, frame->position)
				  : 0;
	add_variables(reader, walk, frame, &proto, certain);
	if (!is_readable)
		return;
	add_varargs(reader, walk, frame, &proto);
	add_upvalues(reader, walk, frame, &proto);
}

/* A trace keeps its values in registers, and on its way out it stores only those that will be used
 * again.  How many callers it had inlined by then is not known, so in all of them only those are
 * certain. */
static void add_run(const struct reader *reader, struct walk *walk, const struct script_run *run)
{
	bool is_under_trace = false;

	for (size_t i = run->first; i < run->first + run->count; i++) {
		const struct script_frame *frame = &walk->script.items[i];

		if (frame->marker)
			continue;
		is_under_trace |= lj_has_continuation(reader->heap, frame);
		if (frame->kind == LJ_FRAME_LUA)
			add_frame(reader, walk, frame, is_under_trace);
	}
}

void luajit_read_locals(struct vm *vm, struct walk *walk)
{
	struct luajit *lj = luajit_of(vm);
	struct reader reader = { { walk->in.memory, .read_entry = read_entry },
				 .heap = lj_heap_in(lj, walk->in.memory) };

	lj_begin_walk(lj, walk);
	if (!lj->ready || !lj->entries.count)
		return;

	addr_t globals = lj_main_globals(reader.heap, lj->entries.items[0].thread.g);
	reader.shows_values = CHECKS_PASS(
		vm, CHECK_LUA_VALUES,
		lua_values_fit(&reader.values, lj_find_table(reader.heap, globals, "math")));
	reader.knows_opcodes = walk->in.view == VIEW_UNHELD
				       ? lj_opcodes_fit(lj)
				       : vm->checks[CHECK_LUAJIT_OPCODES].has_passed;
	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_entry *entry = &lj->entries.items[i];

		reader.g = entry->thread.g;
		/* The handler of a trace's exit is in the midst of rewriting the frames. */
		if (entry->has_run && !entry->exiting)
			add_run(&reader, walk, &walk->runs.items[entry->run]);
	}
}
