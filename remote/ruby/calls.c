#include "remote/ruby/calls.h"

#include <string.h>
#include <sys/param.h>

#include "remote/ruby/context.h"

/* A place for thread-local storage, above what any process maps. */
#define THREAD_POINTER (UINT64_C(1) << 60)

enum {
	THREAD_STORAGE_MAX = 1 << 20, /* on each side of that */

	/* In operations.  A freed object may lead the marker round in circles. */
	CALL_BUDGET = 4 << 20,
	RUNAWAYS_MAX = 50,
	WORK_IN_ANY_CASE = 1 << 28,
	WORK_FOR_EACH_BYTE = 128,

	COPY_MAX = 4096,
	STACK_RED_ZONE = 256,
};

static bool succeed(void *context, const uint64_t *arguments, uint64_t *result)
{
	(void)context, (void)arguments;
	*result = 0;
	return true;
}

static bool copy(void *context, const uint64_t *arguments, uint64_t *result)
{
	struct emulator *emulator = ((struct ruby_calls *)context)->emulator;
	uint64_t bytes[COPY_MAX], size = arguments[2];
	bool is_done = size <= COPY_MAX;

	for (size_t i = 0; is_done && i < size; i++)
		is_done = emulator_load(emulator, arguments[1] + i, 1, &bytes[i]);
	for (size_t i = 0; is_done && i < size; i++)
		is_done = emulator_store(emulator, arguments[0] + i, 1, bytes[i]);
	*result = arguments[0];
	return is_done;
}

static bool fill(void *context, const uint64_t *arguments, uint64_t *result)
{
	struct emulator *emulator = ((struct ruby_calls *)context)->emulator;
	bool is_done = arguments[2] <= COPY_MAX;

	for (size_t i = 0; is_done && i < arguments[2]; i++)
		is_done = emulator_store(emulator, arguments[0] + i, 1, arguments[1]);
	*result = arguments[0];
	return is_done;
}

/* The argument leads to the number of a module, and an offset into its storage. */
static bool find_thread_local(void *context, const uint64_t *arguments, uint64_t *result)
{
	*result = THREAD_POINTER +
		  mem_pointer(((struct ruby_calls *)context)->memory, arguments[0] + WORD);
	return true;
}

/* The C library's own would need vector instructions, or the kernel.  A class's marker frees
 * call caches that are out of date. */
static const struct {
	emulator_hook *hook;
	const char *names; /* each between spaces */
} stand_ins[RUBY_STAND_IN_COUNT] = {
	{ succeed, " pthread_mutex_lock pthread_mutex_unlock pthread_mutex_trylock"
		   " pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock"
		   " free setjmp _setjmp sigsetjmp __sigsetjmp " },
	{ copy, " memcpy memmove __memcpy_chk __memmove_chk " },
	{ fill, " memset __memset_chk " },
	{ find_thread_local, " __tls_get_addr " },
};

static addr_t find_stand_in(const struct ruby_calls *calls, const char *name)
{
	AUTO(free) char *word = xasprintf(" %s ", name);

	for (size_t i = 0; i < RUBY_STAND_IN_COUNT; i++)
		if (strstr(stand_ins[i].names, word))
			return calls->stand_ins[i];
	return 0;
}

/* What a word of a module is to hold, which has `value` now. */
static addr_t bind(const struct ruby_calls *calls, const struct module *module, addr_t slot,
		   addr_t value)
{
	struct relocation relocation;

	if (!image_relocation_at(module->image, slot - module->bias, &relocation) ||
	    !relocation.symbol)
		return value;
	return find_stand_in(calls, relocation.symbol)
		       ?: ruby_code_bind(calls->vm, module, &relocation, value);
}

/* A span is a whole block, and so is aligned. */
static void patch(const struct ruby_calls *calls, const struct memory_span *span)
{
	const struct mapping *mapping = space_mapping_at(calls->vm->base.space, span->address);
	bool may_have_slots = mapping && mapping->module && !mapping->executable;
	uint64_t *words = span->buffer;

	for (size_t i = 0; may_have_slots && i < span->size / WORD; i++)
		words[i] = bind(calls, mapping->module, span->address + i * WORD, words[i]);
	for (size_t i = 0; i < calls->patches.count; i++) {
		const struct ruby_patch *change = &calls->patches.items[i];
		uint64_t offset = change->address - span->address;

		if (offset >= span->size)
			continue;

		uint64_t word = 0;
		size_t size = MIN(sizeof word, span->size - offset);
		memcpy(&word, (char *)span->buffer + offset, size);
		word = (word & ~change->clears) | change->sets;
		memcpy((char *)span->buffer + offset, &word, size);
	}
}

static size_t read_patched(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct ruby_calls *calls = CONTAINER_OF(memory, struct ruby_calls, patched);
	struct memory *source = calls->vm->base.space->memory;
	bool is_thread_local = count && spans->address - (THREAD_POINTER - THREAD_STORAGE_MAX) <
						UINT64_C(2) * THREAD_STORAGE_MAX;
	size_t filled = is_thread_local ? count : source->read(source, spans, count);

	for (size_t i = 0; i < filled; i++) {
		if (is_thread_local)
			memset(spans[i].buffer, 0, spans[i].size);
		patch(calls, &spans[i]);
	}
	return filled;
}

static void add_patch(struct ruby_calls *calls, addr_t address, uint64_t clears, uint64_t sets)
{
	if (address)
		*VEC_PUSH(calls->patches) = (struct ruby_patch){ address, clears, sets };
}

static addr_t place_of_current_context(const struct ruby_vm *vm)
{
	static const struct {
		enum ruby_field field;
		size_t offset; /* from there to the distance of libruby's storage */
	} models[] = { { RUBY_TLS_INDEX, WORD },
		       { RUBY_TLS_DISTANCE, 0 },
		       { RUBY_TLS_DESCRIPTOR, WORD } };
	addr_t place = THREAD_POINTER + ruby_field(vm, RUBY_TLS_EC);

	if (ruby_has(vm, RUBY_EC_GLOBAL))
		return ruby_address(vm, RUBY_EC_GLOBAL);
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		if (ruby_has(vm, models[i].field))
			return place +
			       mem_pointer(vm->base.space->memory,
					   ruby_address(vm, models[i].field) + models[i].offset);
	return place;
}

static void add_patches(struct ruby_calls *calls, const struct context *main)
{
	const struct ruby_vm *vm = calls->vm;
	struct memory *memory = vm->base.space->memory;

	add_patch(calls, THREAD_POINTER, UINT64_MAX, THREAD_POINTER);
	add_patch(calls, place_of_current_context(vm), UINT64_MAX, main->address);
	/* During a collection, the marker would mark and not report. */
	if (ruby_has(vm, RUBY_GC_FLAGS))
		add_patch(calls, vm->objspace + ruby_field(vm, RUBY_GC_FLAGS),
			  ruby_field(vm, RUBY_GC_RUNNING), 0);
	/* With several ractors, it would take the VM's lock. */
	if (ruby_has(vm, RUBY_SINGLE_RACTOR))
		add_patch(calls, ruby_address(vm, RUBY_SINGLE_RACTOR), UINT64_MAX,
			  ruby_member(vm, memory, main->thread, RUBY_THREAD_RACTOR));
	/* The compilers' markers use vector instructions, and lead to none of the program's data.
	 */
	add_patch(calls, ruby_code_symbol(vm, "rb_yjit_enabled_p"), UINT8_MAX, 0);
	add_patch(calls, ruby_code_symbol(vm, "rb_zjit_enabled_p"), UINT8_MAX, 0);
}

/* The marker scans the stack from its own frame up, so the emulator's must continue the real one.
 */
static addr_t end_of_machine_stack(const struct ruby_vm *vm, const struct context *main)
{
	addr_t end = mem_pointer(vm->base.space->memory,
				 main->address + ruby_field(vm, RUBY_EC_MACHINE_STACK) + WORD);

	if (range_contains(main->machine_stack, end))
		return end - STACK_RED_ZONE;
	return main->machine_stack.end - STACK_RED_ZONE;
}

void ruby_calls_init(struct ruby_calls *calls, struct ruby_vm *vm)
{
	const struct space *space = vm->base.space;
	addr_t thread = ruby_member(vm, space->memory, vm->address, RUBY_VM_MAIN_THREAD);
	struct context main;

	*calls = (struct ruby_calls){
		vm,
		.work_max = WORK_IN_ANY_CASE + WORK_FOR_EACH_BYTE * space_writable_size(space),
		.patched.read = read_patched,
	};
	calls->blocks = block_cache_create(&calls->patched);
	calls->memory = block_cache_memory(calls->blocks);
	if (!ruby_context_of_thread(vm, space->memory, thread, &main))
		return;
	add_patches(calls, &main);
	calls->emulator = emulator_create(space->cpu, &vm->code, calls->blocks,
					  end_of_machine_stack(vm, &main), THREAD_POINTER);
	for (size_t i = 0; calls->emulator && i < RUBY_STAND_IN_COUNT; i++)
		calls->stand_ins[i] = emulator_add_hook(calls->emulator, stand_ins[i].hook, calls);
}

void ruby_calls_deinit(struct ruby_calls *calls)
{
	emulator_destroy(calls->emulator);
	block_cache_destroy(calls->blocks);
	free(calls->patches.items);
}

bool ruby_calls_are_spent(const struct ruby_calls *calls)
{
	return !calls->emulator || calls->runaways > RUNAWAYS_MAX ||
	       emulator_work(calls->emulator) > calls->work_max;
}

bool ruby_calls_make(struct ruby_calls *calls, struct emulator_call call)
{
	calls->call = call;
	calls->call.budget += CALL_BUDGET;

	bool is_done = !ruby_calls_are_spent(calls) && emulator_call(calls->emulator, &calls->call);
	calls->runaways += calls->call.budget <= 0;
	return is_done;
}

void ruby_calls_note_progress(struct ruby_calls *calls)
{
	if (calls->call.budget < CALL_BUDGET && !ruby_calls_are_spent(calls))
		calls->call.budget = CALL_BUDGET;
}

uint64_t ruby_calls_ask(struct ruby_calls *calls, enum ruby_field function, uint64_t argument)
{
	struct emulator_call call = { ruby_address(calls->vm, function),
				      .arguments = { argument } };

	if (!ruby_has(calls->vm, function) || !ruby_calls_make(calls, call))
		return 0;
	return calls->call.result;
}
