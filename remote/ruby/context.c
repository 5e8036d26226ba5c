/* The VM stack, by rising address:
 *
 *	vm_stack                     cfp                            end
 *	| values and environments -> | leaf frame | ... | root frame |
 *
 * A frame's ep points at the last of three words, [entry][outer ep][flags].
 * They move to the heap once a Proc or Binding captures them. */
#include "remote/ruby/context.h"

#include <sys/param.h>

enum {
	VM_STACK_WORDS_MAX = 1 << 30,
	FRAME_WORDS = 5, /* up to ep */
	FRAME_SP = 8,
	GROWTH = 512,
	TOUCH_STRIDE = 512,
	VALUES_PREFETCH_MAX = 256 << 10,
};

bool context_read(const struct ruby_vm *vm, struct memory *memory, addr_t address,
		  struct context *context)
{
	uint64_t words[CONTEXT_WORDS_MAX];
	size_t machine = ruby_field(vm, RUBY_EC_MACHINE_STACK) / 8;
	size_t count = MAX(machine + 3, ruby_field(vm, RUBY_EC_THREAD) / 8 + 1);

	if (!address || count > ARRAY_SIZE(words) || !mem_read(memory, address, words, count * 8))
		return false;

	addr_t stack = ruby_word(vm, words, RUBY_EC_VM_STACK);
	uint64_t size = ruby_word(vm, words, RUBY_EC_VM_STACK_SIZE);
	*context = (struct context){
		.address = address,
		.vm_stack = { stack, stack + size * 8 },
		.cfp = ruby_word(vm, words, RUBY_EC_CFP),
		.tag = ruby_word(vm, words, RUBY_EC_TAG),
		.fiber = ruby_word(vm, words, RUBY_EC_FIBER),
		.thread = ruby_word(vm, words, RUBY_EC_THREAD),
	};
	/* stack_start, stack_end, stack_maxsize */
	if (machine)
		context->machine_stack = (struct addr_range){
			words[machine] - MIN(words[machine], words[machine + 2]), words[machine]
		};
	return stack && size < VM_STACK_WORDS_MAX && context->cfp > stack &&
	       context->cfp <= context->vm_stack.end;
}

bool context_of_thread(const struct ruby_vm *vm, struct memory *memory, addr_t thread,
		       struct context *context)
{
	return context_read(vm, memory, ruby_member(vm, memory, thread, RUBY_THREAD_EC), context) &&
	       context->thread == thread;
}

bool context_of_resumer(const struct ruby_vm *vm, struct memory *memory,
			const struct context *context, struct context *resumer)
{
	addr_t thread = context->thread;
	addr_t fiber = ruby_member(vm, memory, context->fiber, RUBY_FIBER_RESUMER);

	return fiber && context_read(vm, memory, fiber + ruby_field(vm, RUBY_FIBER_EC), resumer) &&
	       resumer->fiber == fiber && resumer->thread == thread;
}

static bool is_frame_kind(uint32_t flags)
{
	switch (flags & FRAME_KIND_MASK) {
	case FRAME_METHOD:
	case FRAME_BLOCK:
	case FRAME_CLASS:
	case FRAME_TOP:
	case FRAME_CFUNC:
	case FRAME_IFUNC:
	case FRAME_EVAL:
	case FRAME_RESCUE:
	case FRAME_DUMMY:
		return true;
	default:
		return false;
	}
}

bool context_read_frame(const struct ruby_vm *vm, struct memory *memory, addr_t cfp,
			struct script_frame *frame)
{
	uint64_t words[FRAME_WORDS], env[3];

	if (!mem_read(memory, cfp, words, sizeof words))
		return false;

	addr_t ep = ruby_word(vm, words, RUBY_FRAME_EP);
	if (ep < sizeof env || !mem_read(memory, ep - 16, env, sizeof env))
		return false;

	/* JIT code does not always write the pc and iseq of a C method's frame. */
	bool in_c = env[2] & FRAME_IN_C;
	*frame = (struct script_frame){
		.code = in_c ? 0 : ruby_word(vm, words, RUBY_FRAME_ISEQ),
		.position = in_c ? 0 : ruby_word(vm, words, RUBY_FRAME_PC),
		.detail = { [DETAIL_ENTRY] = env[0], [DETAIL_EP] = ep },
		.kind = (uint32_t)env[2],
	};
	return is_frame_kind(frame->kind);
}

/* Loading an extension pushes a top-level frame that has no code. */
static bool is_listed(const struct script_frame *frame)
{
	uint32_t kind = frame->kind & FRAME_KIND_MASK;

	if (kind == FRAME_DUMMY || kind == FRAME_IFUNC)
		return false;
	return kind == FRAME_CFUNC || (frame->code && (frame->position || kind != FRAME_TOP));
}

/* Reading a range, and not just asking for it, makes it part of the next walk's first request. */
static void keep_fetched(struct memory *memory, struct addr_range range)
{
	uint8_t byte;

	mem_prefetch(memory, range);
	for (addr_t address = range.start - range.start % TOUCH_STRIDE; address < range.end;
	     address += TOUCH_STRIDE)
		mem_u8(memory, address, &byte);
}

/* Both ends of the VM stack, with some room to grow before that costs a request. */
static void fetch_stack(const struct ruby_vm *vm, const struct walk *walk,
			const struct context *context)
{
	struct addr_range stack = context->vm_stack;
	addr_t cfp = context->cfp;
	uint64_t frames = MIN(stack.end - cfp, walk->max_depth * ruby_field(vm, RUBY_FRAME_SIZE));

	keep_fetched(walk->memory,
		     (struct addr_range){ cfp - MIN(cfp - stack.start, GROWTH), cfp + frames });

	addr_t top = ruby_pointer(walk->memory, cfp + FRAME_SP);
	if (range_contains(stack, top))
		keep_fetched(walk->memory,
			     (struct addr_range){ top - MIN(top - stack.start, VALUES_PREFETCH_MAX),
						  MIN(top + GROWTH, cfp) });
}

enum walk_status context_add_frames(const struct ruby_vm *vm, struct walk *walk,
				    const struct context *context, bool *leaf_is_listed)
{
	uint64_t size = ruby_field(vm, RUBY_FRAME_SIZE);
	size_t left = 2 * walk->max_depth;

	*leaf_is_listed = false;
	if ((context->vm_stack.end - context->cfp) % size)
		return WALK_BAD_FRAME;
	fetch_stack(vm, walk, context);

	for (addr_t cfp = context->cfp; cfp < context->vm_stack.end; cfp += size) {
		struct script_frame frame;

		if (!left--)
			return WALK_TOO_DEEP;
		if (!context_read_frame(vm, walk->memory, cfp, &frame)) {
			if (cfp == context->cfp)
				continue; /* still being pushed */
			return WALK_BAD_FRAME;
		}
		if (!is_listed(&frame))
			continue;
		if (!walk_add_frame(walk, frame))
			return WALK_TOO_DEEP;
		*leaf_is_listed |= cfp == context->cfp;
	}
	return WALK_OK;
}
