/* calls.c - a lua_State's chain of CallInfos. */
#include "remote/puc/vm.h"

/* The first CallInfo of a state belongs to no function. */
static addr_t unless_base(struct puc_heap heap, addr_t state, addr_t call)
{
	if (puc_minor(heap) == 1)
		return call > puc_pointer(heap, state, LUA_L_BASE_CI) ? call : 0;
	return call && puc_pointer(heap, call, LUA_CI_PREVIOUS) ? call : 0;
}

addr_t puc_first_call(struct puc_heap heap, addr_t state)
{
	return unless_base(heap, state, puc_pointer(heap, state, LUA_L_CI));
}

addr_t puc_stack_start(struct puc_heap heap, addr_t state)
{
	enum {
		CALLS_MAX = 1 << 20
	};
	addr_t call = puc_pointer(heap, state, puc_minor(heap) == 1 ? LUA_L_BASE_CI : LUA_L_CI);

	for (int i = 0; puc_minor(heap) > 1 && unless_base(heap, state, call) && i < CALLS_MAX;
	     i++) {
		addr_t caller = puc_pointer(heap, call, LUA_CI_PREVIOUS);

		/* The calls of a thread that has been freed do not lead back, and may go in a
		 * circle. */
		if (puc_pointer(heap, caller + WORD, LUA_CI_PREVIOUS) != call)
			return 0;
		call = caller;
	}
	return puc_pointer(heap, call, LUA_CI_FUNC);
}

/* In 5.2 and 5.3 a call that yields points at its results, and keeps its function's offset. */
static addr_t function_slot(struct puc_heap heap, addr_t state, addr_t call)
{
	bool has_yielded = layout_has(heap.layout, LUA_CI_EXTRA) &&
			   call == puc_pointer(heap, state, LUA_L_CI) &&
			   puc_is_suspended(heap, state);

	if (has_yielded)
		return puc_stack_start(heap, state) + puc_pointer(heap, call, LUA_CI_EXTRA);
	return puc_pointer(heap, call, LUA_CI_FUNC);
}

bool puc_read_call(struct puc_heap heap, addr_t state, addr_t address, struct puc_call *call)
{
	addr_t slot = function_slot(heap, state, address);
	struct puc_value value = puc_read_value(heap, slot);
	struct puc_function function;
	bool is_array = puc_minor(heap) == 1;

	if (!puc_read_function(heap, value, &function))
		return false;
	*call = (struct puc_call){
		.frame = { .kind = function.is_lua ? PUC_FRAME_LUA : PUC_FRAME_C,
			   .code = function.code,
			   .detail = { value.payload, slot + PUC_SLOT, address } },
		.caller = unless_base(heap, state,
				      is_array ? address - heap.layout->value[LUA_CI_SIZE]
					       : puc_pointer(heap, address, LUA_CI_PREVIOUS)),
	};
	if (!function.is_lua)
		return true;

	bool saves_in_state = is_array && address == puc_pointer(heap, state, LUA_L_CI);
	call->frame.position = saves_in_state ? puc_pointer(heap, state, LUA_L_SAVEDPC)
					      : puc_pointer(heap, address, LUA_CI_SAVEDPC);
	if (layout_has(heap.layout, LUA_CI_BASE))
		call->frame.detail[LUA_DETAIL_BASE] = puc_pointer(heap, address, LUA_CI_BASE);
	return true;
}

/* Their opcodes follow each other. */
enum call_kind {
	PLAIN_CALL,
	TAIL_CALL,
	RETURN,
};

/* The instruction before `position`, for versions before 5.4. */
static bool is_at(struct puc_heap heap, addr_t position, enum call_kind kind)
{
	enum {
		OPCODE_MASK = 63
	};
	uint32_t instruction;

	return mem_u32(heap.memory, position - PUC_INSTRUCTION, &instruction) &&
	       (instruction & OPCODE_MASK) == heap.layout->value[LUA_OP_CALL] + kind;
}

bool puc_call_is_entry(struct puc_heap heap, addr_t address, const struct puc_call *caller)
{
	uint8_t status;

	if (!caller || caller->frame.kind == PUC_FRAME_C)
		return true;
	/* 5.1 has no flag, but its loop goes on into a callee only for a call instruction. */
	if (puc_minor(heap) == 1)
		return !is_at(heap, caller->frame.position, PLAIN_CALL);

	/* In 5.2 the bit means the opposite. */
	bool is_set = mem_u8(heap.memory, address + heap.layout->value[LUA_CI_STATUS], &status) &&
		      status & heap.layout->value[LUA_CI_ENTRY_BIT];
	return is_set != (puc_minor(heap) == 2);
}

bool puc_call_is_moving(struct puc_heap heap, addr_t state, const struct puc_call *call)
{
	struct puc_call caller;
	struct puc_proto proto;

	if (puc_minor(heap) >= 4 || !call->caller ||
	    !puc_read_call(heap, state, call->caller, &caller) || caller.frame.kind == PUC_FRAME_C)
		return false;
	return !puc_read_proto(heap, caller.frame.code, &proto) ||
	       caller.frame.position == proto.code.start ||
	       is_at(heap, caller.frame.position, TAIL_CALL);
}

bool puc_ends_in_return(struct puc_heap heap, const struct puc_proto *proto)
{
	return is_at(heap, proto->code.end, RETURN);
}
