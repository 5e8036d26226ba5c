/* Nothing lists a process's fibers.  But each has its context inside it, and the context points
 * back at the fiber, so they are known by a word that holds its own address less a constant. */
#include "remote/ruby/tasks.h"

#include <string.h>

#include "remote/heap_scan.h"
#include "remote/ruby/context.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/threads.h"

enum {
	FIBER_OBJECT_REACH = 16, /* It names its Ruby object in its second or third word. */
	OBJECT_DATA = 32,        /* offset */
};

struct fiber_scan {
	struct heap_scan scan;
	struct ruby_vm *vm;
	struct task_listing *listing;
};

/* Those that have ended would take the place of live ones among the few that are read. */
static bool is_alive(const struct ruby_vm *vm, addr_t fiber)
{
	struct context context;

	return ruby_context_read(vm, vm->base.space->memory, fiber + ruby_field(vm, RUBY_FIBER_EC),
				 &context);
}

static void look_for_fibers(struct heap_scan *scan, addr_t address, const uint8_t *bytes,
			    size_t size)
{
	const struct fiber_scan *fibers = CONTAINER_OF(scan, struct fiber_scan, scan);
	struct task_listing *listing = fibers->listing;
	addr_t distance =
		ruby_field(fibers->vm, RUBY_FIBER_EC) + ruby_field(fibers->vm, RUBY_EC_FIBER);

	for (size_t at = 0; at < size; at += sizeof(addr_t)) {
		addr_t word;

		memcpy(&word, bytes + at, sizeof word);
		if (word + distance == address + at && is_alive(fibers->vm, word))
			listing->visit(listing, &(struct vm_task){ TASK_SUSPENDED, word,
								   .vm = &fibers->vm->base });
	}
}

static bool owns(struct memory *memory, addr_t object, addr_t data)
{
	return ruby_object_type(memory, &object) == TYPE_DATA &&
	       mem_pointer(memory, object + OBJECT_DATA) == data;
}

/* A Thread names its data where a Fiber does. */
static bool data_fits(const struct ruby_vm *vm)
{
	struct memory *memory = vm->base.space->memory;
	addr_t thread = ruby_member(vm, memory, vm->address, RUBY_VM_MAIN_THREAD);
	addr_t object = ruby_member(vm, memory, thread, RUBY_THREAD_SELF);

	return owns(memory, object, thread) || ruby_has_ended(vm);
}

void ruby_tasks_list(struct vm *base, struct task_listing *listing)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct fiber_scan fibers = { { look_for_fibers }, vm, listing };

	if (!vm->ready)
		return;
	ruby_threads_list_parked(vm, listing);
	if (listing->scope == TASKS_PARKED || !CHECKS_PASS(base, CHECK_RUBY_FIBERS, data_fits(vm)))
		return;
	heap_scan_run(base->space, &fibers.scan, listing);
}

/* A fiber that has been freed may look as it did, but its object is gone. */
static bool has_its_object(struct memory *memory, addr_t fiber)
{
	for (addr_t offset = WORD; offset <= FIBER_OBJECT_REACH; offset += WORD)
		if (owns(memory, mem_pointer(memory, fiber + offset), fiber))
			return true;
	return false;
}

/* Whether the fiber's thread is running it, or a fiber that it has resumed. */
static bool is_on_its_thread(const struct ruby_vm *vm, struct memory *memory,
			     const struct context *context)
{
	struct context running;
	bool has_more = ruby_context_of_thread(vm, memory, context->thread, &running);

	for (int i = 0; has_more && i < RESUMERS_MAX; i++) {
		if (running.address == context->address)
			return true;
		has_more = ruby_context_of_resumer(vm, memory, &running, &running);
	}
	return false;
}

/* From Ruby 3.1, the fiber that a fiber has resumed is named just behind its own resumer. */
static bool has_resumed_another(const struct ruby_vm *vm, struct memory *memory, addr_t fiber)
{
	addr_t resumed = ruby_member(vm, memory, fiber + sizeof(addr_t), RUBY_FIBER_RESUMER);

	return ruby_member(vm, memory, resumed, RUBY_FIBER_RESUMER) == fiber;
}

bool ruby_tasks_find_context(const struct ruby_vm *vm, const struct walk *walk,
			     struct context *context)
{
	struct memory *memory = walk->in.memory;
	addr_t address = walk->in.task->address;

	if (walk->in.task->kind == TASK_PARKED)
		return ruby_context_of_thread(vm, memory, address, context);

	/* A fiber has no VM stack before it starts and after it ends. */
	bool has_stack =
		ruby_context_read(vm, memory, address + ruby_field(vm, RUBY_FIBER_EC), context);
	return has_stack && context->fiber == address && has_its_object(memory, address) &&
	       !is_on_its_thread(vm, memory, context) && !has_resumed_another(vm, memory, address);
}
