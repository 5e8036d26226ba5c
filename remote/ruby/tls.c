#include "remote/ruby/tls.h"

#include "remote/ruby/context.h"

enum {
	STATIC_TLS_MAX = 1 << 24,
	DESCRIPTOR_ARGUMENT = sizeof(addr_t), /* behind its function */
};

enum {
	GLIBC,
	MUSL,
	LIBC_COUNT,
};

/* Both are tried: only the right one leads to a context. */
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

bool ruby_tls_current_context(const struct ruby_vm *vm, const struct walk *walk,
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

bool ruby_tls_pthread_has_tid(const struct ruby_vm *vm, struct memory *memory, addr_t pthread,
			      int tid)
{
	uint32_t stored;

	for (size_t i = 0; pthread && i < LIBC_COUNT; i++)
		if (mem_u32(memory, pthread + libcs[vm->base.space->cpu->id][i].tid, &stored) &&
		    stored == (uint32_t)tid)
			return true;
	return false;
}
