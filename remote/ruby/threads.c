/* A ractor's threads, or before Ruby 3 the VM's, form a circle through their
 * first word.  One node of it is the list's head, and no thread. */
#include "remote/ruby/threads.h"

#include "base/clock.h"
#include "remote/ruby/context.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/tls.h"

enum {
	THREADS_MAX = 1 << 16,
	QUEUE_MAX = 1024,
	LIST_PREVIOUS = 8, /* offset */
	LIST_NODE_SIZE = 16,
	QUEUE_NODE_REACH = 192, /* a thread's scheduling nodes lie this near its start */
	PTHREAD_AFTER_EC = 40,  /* until 3.2 moved it into the native thread */
};

static bool is_thread(const struct ruby_vm *vm, struct memory *memory, addr_t node)
{
	addr_t ec = ruby_member(vm, memory, node, RUBY_THREAD_EC);

	return ruby_member(vm, memory, ec, RUBY_EC_THREAD) == node;
}

addr_t ruby_threads_list_head(const struct ruby_vm *vm, addr_t thread)
{
	struct memory *memory = vm->base.space->memory;
	addr_t node = thread;

	/* Backward, since the main thread comes first. */
	for (size_t i = 0; i < THREADS_MAX && node && is_thread(vm, memory, node); i++)
		node = mem_pointer(memory, node + LIST_PREVIOUS);
	return node == thread ? 0 : node;
}

static void list_circle(struct ruby_vm *vm, addr_t first, size_t *budget)
{
	struct memory *memory = vm->base.space->memory;
	struct context context;
	addr_t node = first;
	unsigned non_threads = 0;

	/* A thread that is unlinked under us leads to a circle that `first` is not in. */
	while (node && *budget && non_threads < 3) {
		--*budget;
		if (ruby_context_of_thread(vm, memory, node, &context))
			*VEC_PUSH(vm->threads) =
				(struct ruby_thread){ node, context.machine_stack };
		else
			non_threads += !is_thread(vm, memory, node);

		addr_t next = mem_pointer(memory, node);
		node = next == first || next == node ? 0 : next;
	}
}

static void list_threads(struct ruby_vm *vm)
{
	struct memory *memory = vm->base.space->memory;
	int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
	size_t budget = THREADS_MAX;

	vm->threads.count = 0;
	list_circle(vm, ruby_member(vm, memory, vm->address, RUBY_VM_MAIN_THREAD), &budget);
	if (ruby_has(vm, RUBY_RACTOR_NODE)) {
		addr_t head = vm->address + ruby_field(vm, RUBY_VM_RACTORS);
		addr_t node = mem_pointer(memory, head); /* the main ractor's */

		while (budget && (node = mem_pointer(memory, node)) && node != head) {
			budget--;
			list_circle(vm,
				    ruby_member(vm, memory, node - ruby_field(vm, RUBY_RACTOR_NODE),
						RUBY_RACTOR_MAIN_THREAD),
				    &budget);
		}
	}
	budget_spend(&vm->listings, clock_now(), clock_read(CLOCK_THREAD_CPUTIME_ID) - start);
}

static bool has_tid(const struct ruby_vm *vm, struct memory *memory, addr_t thread, int tid)
{
	if (!ruby_has(vm, RUBY_THREAD_NATIVE))
		return ruby_tls_pthread_has_tid(
			vm, memory,
			mem_pointer(memory,
				    thread + ruby_field(vm, RUBY_THREAD_EC) + PTHREAD_AFTER_EC),
			tid);

	/* It is the second word in 3.2, and the third since. */
	addr_t native = ruby_member(vm, memory, thread, RUBY_THREAD_NATIVE);
	return native &&
	       (ruby_tls_pthread_has_tid(vm, memory, mem_pointer(memory, native + 16), tid) ||
		ruby_tls_pthread_has_tid(vm, memory, mem_pointer(memory, native + 8), tid));
}

/* Contexts are told apart by their machine stacks, which also holds across fork(),
 * fiber switches and M:N scheduling.  The innermost tag is a local variable there. */
static bool is_running(const struct ruby_vm *vm, const struct walk *walk,
		       const struct context *context)
{
	if (!walk->native.count)
		return has_tid(vm, walk->in.memory, context->thread, walk->in.tid);

	addr_t leaf = walk->native.items[0].sp,
	       root = walk->native.items[walk->native.count - 1].sp;
	return range_contains(context->machine_stack, leaf) ||
	       (range_contains((struct addr_range){ leaf, root }, context->tag) &&
		space_mapping_at(walk->in.space, context->tag) ==
			space_mapping_at(walk->in.space, root));
}

static bool search_listed(const struct ruby_vm *vm, const struct walk *walk,
			  struct context *context)
{
	for (size_t i = 0; i < vm->threads.count; i++) {
		const struct ruby_thread *thread = &vm->threads.items[i];
		bool likely = walk->native.count ? range_contains(thread->machine_stack,
								  walk->native.items[0].sp)
						 : has_tid(vm, walk->in.later.unchecked,
							   thread->address, walk->in.tid);

		if (likely &&
		    ruby_context_of_thread(vm, walk->in.memory, thread->address, context) &&
		    is_running(vm, walk, context))
			return true;
	}
	return false;
}

static bool executes_ruby(const struct ruby_vm *vm, const struct walk *walk)
{
	for (size_t i = 0; i < walk->native.count; i++)
		if (ruby_in(vm, RUBY_EXEC_START, native_frame_address(&walk->native.items[i])))
			return true;
	return false;
}

static enum finding search(struct ruby_vm *vm, const struct walk *walk, struct context *context)
{
	bool has_context = ruby_tls_current_context(vm, walk, context);

	if (has_context && is_running(vm, walk, context))
		return FOUND;

	bool certain = executes_ruby(vm, walk);
	if (!certain && walk->native_status == WALK_OK)
		return NOT_RUBY;
	if (has_context && !ruby_has(vm, RUBY_EC_GLOBAL))
		return SWITCHING;
	if (search_listed(vm, walk, context))
		return FOUND;
	if (certain || budget_allows(&vm->listings, clock_now())) {
		list_threads(vm);
		if (search_listed(vm, walk, context))
			return FOUND;
	}
	return certain ? SWITCHING : NOT_RUBY;
}

bool ruby_threads_guess_context(const struct ruby_vm *vm, const struct walk *walk,
				struct context *context)
{
	const addr_t *last = cache_get(&vm->thread_of_tid, (uint64_t)walk->in.tid);

	return last && ruby_context_of_thread(vm, walk->in.memory, *last, context);
}

enum finding ruby_threads_find_context(struct ruby_vm *vm, const struct walk *walk,
				       struct context *context)
{
	if (ruby_threads_guess_context(vm, walk, context) && is_running(vm, walk, context))
		return FOUND;

	enum finding finding = search(vm, walk, context);
	if (finding == FOUND)
		*(addr_t *)cache_put(&vm->thread_of_tid, (uint64_t)walk->in.tid) = context->thread;
	return finding;
}

bool ruby_threads_waits_for_gvl(const struct ruby_vm *vm, struct memory *memory, addr_t thread)
{
	addr_t owner = ruby_has(vm, RUBY_THREAD_RACTOR)
			       ? ruby_member(vm, memory, thread, RUBY_THREAD_RACTOR)
			       : vm->address;
	addr_t head = owner + ruby_field(vm, RUBY_GVL_QUEUE), node = head;

	/* Backward, since a thread is looked at soon after it has joined the queue. */
	for (size_t i = 0; ruby_has(vm, RUBY_GVL_QUEUE) && i < QUEUE_MAX; i++) {
		/* The queue is another at each look, so no copy should try to foresee it. */
		mem_prefetch(memory, (struct addr_range){ node, node + LIST_NODE_SIZE });
		node = mem_pointer(memory, node + LIST_PREVIOUS);
		if (!node || node == head)
			break;
		if (node - thread < QUEUE_NODE_REACH)
			return true;
	}
	return false;
}

void ruby_threads_list_parked(struct ruby_vm *vm, struct task_listing *listing)
{
	struct memory *memory = vm->base.space->memory;

	if (!ruby_has(vm, RUBY_THREAD_NATIVE))
		return;
	if (budget_allows(&vm->listings, clock_now()))
		list_threads(vm);
	for (size_t i = 0; i < vm->threads.count; i++) {
		addr_t thread = vm->threads.items[i].address;

		if (!ruby_member(vm, memory, thread, RUBY_THREAD_NATIVE))
			listing->visit(listing,
				       &(struct vm_task){ TASK_PARKED, thread, .vm = &vm->base });
	}
}

void ruby_threads_label(const struct ruby_vm *vm, struct memory *memory, addr_t thread,
			struct labels *labels)
{
	addr_t string = ruby_member(vm, memory, thread, RUBY_THREAD_NAME);
	char name[LABEL_VALUE_SIZE];
	struct ruby_text text;

	if (!ruby_object_text(vm, memory, string, &text))
		return;
	snprintf(name, sizeof name, "%.*s", (int)text.size, text.bytes);
	labels_set(labels, LABEL_THREAD_NAME, name);
}
