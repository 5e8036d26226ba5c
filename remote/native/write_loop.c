#include "remote/native/write_loop.h"

#include <string.h>

#include "extract/code/eval.h"
#include "remote/process/syscalls.h"

enum {
	INSTRUCTIONS_MAX = 600,
	CALLS_MAX = 8,
	OWN_MEMORY_REACH = 4096, /* around the stack pointer, and the thread pointer */
};

static const uint8_t argument_registers[] = REGISTERS_SYSCALL_ARGUMENTS;

struct search {
	const struct thread_state *cut;
	struct transfer_rest rest;
	struct memory *memory;
	size_t events_seen;
	bool has_found_rest;
};

static bool is_near(struct value address, addr_t middle)
{
	return !address.expr &&
	       address.constant - (middle - OWN_MEMORY_REACH) < 2 * OWN_MEMORY_REACH;
}

/* A program that counts or logs short writes would be able to tell. */
static bool has_left_a_trace(struct search *search, const struct eval *eval)
{
	addr_t sp = search->cut->regs.value[eval_cpu(eval)->sp];
	size_t count;
	const struct event *events = eval_events(eval, &count);
	bool has_left = false;

	for (; search->events_seen < count; search->events_seen++) {
		const struct event *event = &events[search->events_seen];

		if (event->kind == EVENT_STORE)
			has_left |= !is_near(event->a, sp) &&
				    !is_near(event->a, search->cut->thread_pointer);
	}
	return has_left;
}

static bool is_syscall(struct memory *memory, addr_t address)
{
	char code[REGISTERS_SYSCALL_SIZE];

	return mem_read(memory, address, code, sizeof code) &&
	       memcmp(code, REGISTERS_SYSCALL_CODE, sizeof code) == 0;
}

static bool asks_for_rest(const struct search *search, struct eval *eval)
{
	const struct transfer_shape *shape = &syscall_find(search->cut->syscall)->transfer;
	struct value number = eval_get(eval, REGISTERS_SYSCALL_NUMBER);
	struct value start = eval_get(eval, argument_registers[shape->data]);
	struct value length = eval_get(eval, argument_registers[shape->data + 1]);

	if (shape->layout == LAYOUT_VECTORS && !start.expr) {
		length = eval_peek(eval, start.constant + offsetof(struct iovec, iov_len));
		start = eval_peek(eval, start.constant + offsetof(struct iovec, iov_base));
	}
	return value_equal(number, value_of((uint64_t)search->cut->syscall)) &&
	       value_equal(start, value_of(search->rest.start)) &&
	       value_equal(length, value_of((uint64_t)search->rest.length));
}

static bool visit(void *context, struct eval *eval, const struct instruction *instruction)
{
	struct search *search = context;
	bool has_syscall_size = instruction->next - instruction->address == REGISTERS_SYSCALL_SIZE;

	if (search->has_found_rest || has_left_a_trace(search, eval))
		return false;
	if (!has_syscall_size || !is_syscall(search->memory, instruction->address))
		return true;
	search->has_found_rest = asks_for_rest(search, eval);
	return false;
}

bool write_loop_sends_rest(pid_t tid, const struct transfer *transfer, struct memory *memory)
{
	const struct thread_state *cut = &transfer->cut;
	struct search search = { cut, .memory = memory };

	if (syscall_find(cut->syscall)->transfer.kind != TRANSFER_WRITE ||
	    !transfer_find_rest(tid, transfer, &search.rest))
		return false;

	AUTO(eval_destroy) struct eval *eval = eval_create(cpu_of_host(), memory, memory);
	if (!eval)
		return false;
	for (unsigned number = 0; number < REG_COUNT; number++)
		if (cut->regs.known >> number & 1)
			eval_set(eval, number, cut->regs.value[number]);
	eval_set(eval, SLOT_THREAD, cut->thread_pointer);
	eval_explore(eval, cut->regs.pc,
		     &(struct eval_options){ .budget = INSTRUCTIONS_MAX,
					     .call_depth = CALLS_MAX,
					     .return_mask = cut->pointer_mask,
					     .visit = visit,
					     .context = &search });
	return search.has_found_rest;
}
