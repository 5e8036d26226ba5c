/* probe.c - completing PUC Lua's layout, and validating it against a live lua_State. */
#include "remote/puc/vm.h"

enum {
	/* A call may be half made, so one failure proves nothing. */
	FAILURES_MAX = 60,
	CALLS_MAX = 8,
	VALID = LUA_FIELD_COUNT,
};

static bool has_string_keys(struct puc_heap heap, addr_t address)
{
	enum {
		NODES_MAX = 256
	};
	struct puc_value key, value;
	struct puc_table table;
	size_t strings = 0;

	if (!puc_read_table(heap, address, &table))
		return false;
	for (size_t i = 0; i < table.node_count && i < NODES_MAX; i++) {
		if (!puc_read_node(heap, &table, i, &key, &value))
			return false;
		if (!puc_value_is(key, PUC_STRING) || puc_value_is(value, PUC_NIL))
			continue;
		if (!puc_is_object(heap, key.payload, PUC_STRING))
			return false;
		strings++;
	}
	return strings;
}

/* Tables changed within 5.2, and Redis adds a field.  They are needed only for names. */
void puc_probe_tables(struct puc *puc, addr_t registry)
{
	struct puc_heap heap = puc_heap_in(puc, puc->vm.space->memory);
	struct layout *layout = &puc->vm.layout;
	static const struct {
		uint8_t log_size, nodes;
	} shapes[] = { { 11, 24 }, { 11, 32 }, { 16, 40 } };

	/* In rising order, since the field behind the right one also points at nodes. */
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		layout_set(layout, LUA_TABLE_LOG_SIZE, shapes[i].log_size, ORIGIN_PROBE);
		layout_set(layout, LUA_TABLE_NODES, shapes[i].nodes, ORIGIN_PROBE);
		if (has_string_keys(heap, registry) &&
		    puc_value_is(puc_find_field(heap, registry, "_LOADED"), PUC_TABLE))
			return;
	}
	layout_set(layout, LUA_TABLE_LOG_SIZE, 0, ORIGIN_UNKNOWN);
	layout_set(layout, LUA_TABLE_NODES, 0, ORIGIN_UNKNOWN);
}

static int check_lua_call(struct puc_heap heap, const struct script_frame *frame)
{
	struct puc_proto proto;
	char chunk[LUA_CHUNK_MAX];

	if (!puc_read_proto(heap, frame->code, &proto))
		return LUA_CLOSURE_CODE;
	if (!puc_proto_holds(&proto, frame->position))
		return LUA_CI_SAVEDPC;
	if (!puc_proto_key(heap, &proto, chunk))
		return LUA_PROTO_SOURCE;
	if (puc_pointer(heap, proto.address, LUA_PROTO_LINES) &&
	    puc_line(heap, &proto, proto.code.end) < proto.first_line)
		return LUA_PROTO_LINES;
	if (puc_minor(heap) == 1 && !puc_ends_in_return(heap, &proto))
		return LUA_OP_CALL;
	return VALID;
}

/* The first field that contradicts the state. */
static int check_state(struct puc_heap heap, addr_t state)
{
	int verdict = LUA_L_CI;
	struct puc_call call;

	if (!puc_registry(heap, state))
		return LUA_L_G;

	addr_t address = puc_first_call(heap, state);
	for (int i = 0; address && verdict != VALID && i < CALLS_MAX; i++, address = call.caller) {
		if (!puc_read_call(heap, state, address, &call))
			return LUA_CI_FUNC;
		if (call.frame.kind == PUC_FRAME_LUA)
			verdict = check_lua_call(heap, &call.frame);
	}
	return verdict;
}

void puc_examine(struct puc *puc, struct memory *memory, addr_t state)
{
	struct puc_heap heap = puc_heap_in(puc, memory);

	puc->verdict = check_state(heap, state);
	puc->registry = puc_registry(heap, state);
	puc->has_verdict = true;
}

enum vm_readiness puc_prepare(struct vm *vm, struct err *err)
{
	struct puc *puc = puc_of(vm);

	if (puc->validated || !puc->has_verdict)
		return puc->validated ? VM_READY : VM_STARTING;
	puc->has_verdict = false;
	if (puc->verdict != VALID) {
		err_set(err, "%s does not fit the running Lua", vm->layout.names[puc->verdict]);
		return ++puc->failures < FAILURES_MAX ? VM_STARTING : VM_REFUSED;
	}
	puc_probe_tables(puc, puc->registry);
	puc_names_init(puc);
	puc->validated = true;
	return VM_READY;
}
