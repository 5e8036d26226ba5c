/* A ractor's threads, or before Ruby 3 the VM's, form a circle through their
 * first word.  One node of it is the list's head, and no thread. */
#include "remote/ruby/threads.h"

#include "base/clock.h"
#include "remote/ruby/context.h"
#include "remote/ruby/objects.h"

enum {
	THREADS_MAX = 1 << 16,
	QUEUE_MAX = 1024,
	LIST_PREVIOUS = 8, /* offset */
	LIST_NODE_SIZE = 16,
	QUEUE_NODE_REACH = 192, /* a thread's scheduling nodes lie this near its start */
	PTHREAD_AFTER_EC = 40,  /* until 3.2 moved it into the native thread */
	STATIC_TLS_MAX = 1 << 24,
	DESCRIPTOR_ARGUMENT = sizeof(addr_t), /* behind its function */
};

enum {
	GLIBC,
	MUSL,
	LIBC_COUNT,
};

/* What the C library keeps per thread.  Both are tried: only the right one leads to a context. */
static const struct libc {
	int vector;      /* from the thread pointer to the address of the dynamic thread vector */
	unsigned stride; /* of its entries, which start with the address of a module's block */
	unsigned tid;    /* in struct pthread */
} libcs[CPU_COUNT][LIBC_COUNT] = {
	[CPU_X86_64][GLIBC] = { .vector = 8, .stride = 16, .tid = 720 },
	[CPU_X86_64][MUSL] = { .vector = 8, .stride = 8, .tid = 48 },
	[CPU_ARM64][GLIBC] = { .vector = 0, .stride = 16, .tid = 208 },
	[CPU_ARM64][MUSL] = { .vector = -8, .stride = 8, .tid = 32 },
};

/* `index` is the address of a module number and an offset. */
static addr_t dynamic_block(const struct libc *libc, const struct walk *walk, addr_t index)
{
	addr_t vector =
		mem_pointer(walk->in.memory, walk->in.thread_pointer + (addr_t)libc->vector);
	struct {
		uint64_t module, offset;
	} place;

	if (!vector || !mem_read(walk->in.memory, index, &place, sizeof place))
		return 0;
	return mem_pointer(walk->in.memory, vector + place.module * libc->stride) + place.offset;
}

static addr_t find_block(const struct ruby_vm *vm, const struct libc *libc, const struct walk *walk)
{
	if (ruby_has(vm, RUBY_TLS_INDEX))
		return dynamic_block(libc, walk, ruby_address(vm, RUBY_TLS_INDEX));
	if (ruby_has(vm, RUBY_TLS_DISTANCE))
		return walk->in.thread_pointer +
		       mem_pointer(walk->in.memory, ruby_address(vm, RUBY_TLS_DISTANCE));
	if (!ruby_has(vm, RUBY_TLS_DESCRIPTOR))
		return walk->in.thread_pointer;

	/* A descriptor's argument is a distance, or after dlopen() the address of an index. */
	uint64_t argument = mem_pointer(walk->in.memory, ruby_address(vm, RUBY_TLS_DESCRIPTOR) +
								 DESCRIPTOR_ARGUMENT);
	if (argument + STATIC_TLS_MAX < UINT64_C(2) * STATIC_TLS_MAX)
		return walk->in.thread_pointer + argument;
	return dynamic_block(libc, walk, argument);
}

/* The context that the thread is running according to Ruby's own variable.  Before
 * Ruby 3 that is one global, and so the context of whoever holds the GVL. */
static bool tls_current_context(const struct ruby_vm *vm, const struct walk *walk,
				struct context *context)
{
	struct memory *memory = walk->in.memory;

	if (ruby_has(vm, RUBY_EC_GLOBAL))
		return ruby_context_read(
			vm, memory, mem_pointer(memory, ruby_address(vm, RUBY_EC_GLOBAL)), context);
	for (size_t i = 0; walk->in.thread_pointer && i < LIBC_COUNT; i++) {
		addr_t block = find_block(vm, &libcs[walk->in.space->cpu->id][i], walk);

		if (ruby_context_read(vm, memory, ruby_member(vm, memory, block, RUBY_TLS_EC),
				      context) &&
		    ruby_member(vm, memory, context->thread, RUBY_THREAD_EC) == context->address)
			return true;
	}
	return false;
}

/* Whether `pthread` is the pthread_t of the thread `tid`. */
static bool pthread_has_tid(const struct ruby_vm *vm, struct memory *memory, addr_t pthread,
			    int tid)
{
	uint32_t stored;

	for (size_t i = 0; pthread && i < LIBC_COUNT; i++)
		if (mem_u32(memory, pthread + libcs[vm->base.space->cpu->id][i].tid, &stored) &&
		    stored == (uint32_t)tid)
			return true;
	return false;
}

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

void ruby_threads_list(struct ruby_vm *vm)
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
		return pthread_has_tid(vm, memory,
				       mem_pointer(memory, thread + ruby_field(vm, RUBY_THREAD_EC) +
								   PTHREAD_AFTER_EC),
				       tid);

	/* It is the second word in 3.2, and the third since. */
	addr_t native = ruby_member(vm, memory, thread, RUBY_THREAD_NATIVE);
	return native && (pthread_has_tid(vm, memory, mem_pointer(memory, native + 16), tid) ||
			  pthread_has_tid(vm, memory, mem_pointer(memory, native + 8), tid));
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
	bool has_context = tls_current_context(vm, walk, context);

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
		ruby_threads_list(vm);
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
		ruby_threads_list(vm);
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
