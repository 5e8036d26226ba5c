/* No exported function gives an owner away, and its place differs between versions.  So a word
 * counts as the owner only if it leads to a thread whose context leads back to it. */
#include "remote/ruby/locks.h"

#include "remote/ruby/context.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/threads.h"

enum {
	MUTEX_DATA = 32, /* offset */

	/* A thread in Ruby 2, then a fiber.  From 4.0, a serial number and then the thread. */
	MUTEX_OWNER_WORDS = 2,

	/* The owner stands this near before the queue, with only a pthread mutex or flags between.
	 * The list of all threads ends just beyond. */
	GVL_OWNER_WORDS = 8,
};

/* The GVL comes first: a thread that has been given a Mutex still has to wait for that. */
struct lock_wait ruby_locks_read_wait(const struct ruby_vm *vm, struct memory *memory,
				      addr_t thread)
{
	if (!ruby_threads_waits_for_gvl(vm, memory, thread))
		return (struct lock_wait){ thread, .lock = ruby_member(vm, memory, thread,
								       RUBY_THREAD_AWAITED_MUTEX) };

	addr_t ractor = ruby_member(vm, memory, thread, RUBY_THREAD_RACTOR);
	return (struct lock_wait){ thread,
				   (ractor ? ractor : vm->address) + ruby_field(vm, RUBY_GVL_QUEUE),
				   true };
}

/* A lock changes hands among the same few threads, so each is proved only once. */
static bool is_thread(struct ruby_vm *vm, struct memory *memory, addr_t address)
{
	struct context context;

	if (cache_get(&vm->proven_threads, address))
		return true;
	if (!ruby_context_of_thread(vm, memory, address, &context))
		return false;
	cache_put(&vm->proven_threads, address);
	return true;
}

static addr_t thread_of_fiber(const struct ruby_vm *vm, struct memory *memory, addr_t fiber)
{
	addr_t context = fiber + ruby_field(vm, RUBY_FIBER_EC);

	if (!fiber || ruby_member(vm, memory, context, RUBY_EC_FIBER) != fiber)
		return 0;
	return ruby_member(vm, memory, context, RUBY_EC_THREAD);
}

static addr_t mutex_owner(struct ruby_vm *vm, struct memory *memory, addr_t mutex)
{
	addr_t words[MUTEX_OWNER_WORDS];

	if (ruby_object_type(memory, &mutex) != TYPE_DATA ||
	    !mem_read(memory, mem_pointer(memory, mutex + MUTEX_DATA), words, sizeof words))
		return 0;
	for (size_t i = 0; i < MUTEX_OWNER_WORDS; i++) {
		addr_t of_fiber = thread_of_fiber(vm, memory, words[i]);
		addr_t thread = of_fiber ? of_fiber : words[i];

		if (is_thread(vm, memory, thread))
			return thread;
	}
	return 0;
}

static addr_t gvl_owner(struct ruby_vm *vm, struct memory *memory, addr_t queue)
{
	addr_t words[GVL_OWNER_WORDS];

	if (!mem_read(memory, queue - sizeof words, words, sizeof words))
		return 0;
	for (size_t i = GVL_OWNER_WORDS; i--;)
		if (is_thread(vm, memory, words[i]))
			return words[i];
	return 0;
}

addr_t ruby_locks_find_holder(struct vm *base, const struct lock_wait *wait)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct memory *memory = vm->recent;

	if (!vm->ready)
		return 0;
	ruby_objects_refresh(vm);
	if (wait->is_global)
		return gvl_owner(vm, memory, wait->lock);
	if (ruby_member(vm, memory, wait->thread, RUBY_THREAD_AWAITED_MUTEX) != wait->lock)
		return 0;
	return mutex_owner(vm, memory, wait->lock);
}
