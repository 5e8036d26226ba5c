/* The VM stack, by rising address:
 *
 *	vm_stack                     cfp                            end
 *	| values and environments -> | leaf frame | ... | root frame |
 *
 * A frame's ep points at the last of three words, [entry][outer ep][flags].
 * They move to the heap once a Proc or Binding captures them. */
#include "remote/ruby/context.h"

#include <sys/param.h>

#include "remote/ruby/envs.h"
#include "remote/ruby/objects.h"

enum {
	VM_STACK_WORDS_MAX = 1 << 30,
	FRAME_WORDS = 7,      /* up to jit_return */
	FRAME_JIT_RETURN = 6, /* a word */
	FRAME_SP = 8,
	GROWTH = 512,
	VALUES_PREFETCH_MAX = 1 << 20,
	BATCH_FRAMES = 256,
};

bool ruby_context_read(const struct ruby_vm *vm, struct memory *memory, addr_t address,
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

bool ruby_context_of_thread(const struct ruby_vm *vm, struct memory *memory, addr_t thread,
			    struct context *context)
{
	return ruby_context_read(vm, memory, ruby_member(vm, memory, thread, RUBY_THREAD_EC),
				 context) &&
	       context->thread == thread;
}

bool ruby_context_of_resumer(const struct ruby_vm *vm, struct memory *memory,
			     const struct context *context, struct context *resumer)
{
	addr_t thread = context->thread;
	addr_t fiber = ruby_member(vm, memory, context->fiber, RUBY_FIBER_RESUMER);

	return fiber &&
	       ruby_context_read(vm, memory, fiber + ruby_field(vm, RUBY_FIBER_EC), resumer) &&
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

/* The start of a control frame. */
struct frame_words {
	uint64_t words[FRAME_WORDS];
};

static addr_t ep_of(const struct ruby_vm *vm, const struct frame_words *control)
{
	return ruby_word(vm, control->words, RUBY_FRAME_EP);
}

static struct script_frame frame_of(const struct ruby_vm *vm, const struct frame_words *control,
				    const struct ruby_env *env)
{
	/* JIT code does not always write the pc and iseq of a C method's frame. */
	bool in_c = env->flags & FRAME_IN_C;

	return (struct script_frame){
		.code = in_c ? 0 : ruby_word(vm, control->words, RUBY_FRAME_ISEQ),
		.position = in_c ? 0 : ruby_word(vm, control->words, RUBY_FRAME_PC),
		.detail = { [DETAIL_ENTRY] = env->entry, [DETAIL_OUTER] = env->outer },
		.kind = (uint32_t)env->flags,
	};
}

/* From Ruby 4.1, ZJIT leaves a frame's pc and iseq unwritten.  Its jit_return then points into the
 * machine stack, just above the address of a record of both.  Earlier versions have the address of
 * code there, or one in the VM stack, or whatever the memory held before. */
static void follow_jit_return(struct memory *memory, const struct context *context,
			      const struct frame_words *control, struct script_frame *frame)
{
	addr_t jit_return = control->words[FRAME_JIT_RETURN];
	struct {
		addr_t pc, iseq;
	} record;

	if (!range_contains(context->machine_stack, jit_return) ||
	    range_contains(context->vm_stack, jit_return) || frame->kind & FRAME_IN_C)
		return;

	addr_t address = mem_pointer(memory, jit_return - sizeof address);
	if (!mem_read(memory, address, &record, sizeof record) ||
	    ruby_object_type(memory, &record.iseq) != TYPE_ISEQ)
		return;
	frame->code = record.iseq;
	frame->position = record.pc;
}

static bool read_control(const struct ruby_vm *vm, struct memory *memory, addr_t cfp,
			 struct frame_words *control)
{
	bool has_jit_return = ruby_field(vm, RUBY_FRAME_SIZE) >= sizeof *control;

	control->words[FRAME_JIT_RETURN] = 0;
	return mem_read(memory, cfp, control,
			has_jit_return ? sizeof *control : FRAME_JIT_RETURN * sizeof(addr_t));
}

bool ruby_context_read_frame(const struct ruby_vm *vm, struct memory *memory,
			     const struct context *context, addr_t cfp, struct script_frame *frame)
{
	struct frame_words control;
	struct ruby_env env;

	if (!read_control(vm, memory, cfp, &control) ||
	    !ruby_env_read(memory, ep_of(vm, &control), &env))
		return false;
	*frame = frame_of(vm, &control, &env);
	follow_jit_return(memory, context, &control, frame);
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

/* Some frames are not listed, so there may be more of them than the walk will take. */
static size_t frames_max(const struct walk *walk)
{
	return 2 * walk->in.max_depth;
}

void ruby_context_fetch_stack(const struct ruby_vm *vm, const struct walk *walk,
			      const struct context *context)
{
	struct memory *memory = walk->in.memory;
	struct addr_range stack = context->vm_stack;
	addr_t cfp = context->cfp;
	uint64_t frames = MIN(stack.end - cfp, frames_max(walk) * ruby_field(vm, RUBY_FRAME_SIZE));

	mem_prefetch(memory,
		     (struct addr_range){ cfp - MIN(cfp - stack.start, GROWTH), cfp + frames });

	/* A leaf that is still being pushed has the top of some earlier frame. */
	addr_t top = mem_pointer(memory, cfp + FRAME_SP);
	addr_t caller = cfp + ruby_field(vm, RUBY_FRAME_SIZE);
	addr_t callers_top = caller < stack.end ? mem_pointer(memory, caller + FRAME_SP) : 0;

	if (range_contains(stack, callers_top) &&
	    (callers_top > top || !range_contains(stack, top)))
		top = callers_top;
	if (range_contains(stack, top))
		mem_prefetch(memory,
			     (struct addr_range){ top - MIN(top - stack.start, VALUES_PREFETCH_MAX),
						  MIN(top + GROWTH, cfp) });
}

/* Control frames that follow each other, leaf first. */
struct batch {
	addr_t first;
	bool has_leaf;
	size_t count;
	struct frame_words controls[BATCH_FRAMES];
};

/* The leaf may be half pushed, and then its `ep` is that of some earlier frame. */
static bool is_leaf(const struct batch *batch, size_t index)
{
	return batch->has_leaf && !index;
}

static void read_batch(struct ruby_vm *vm, const struct walk *walk, const struct context *context,
		       addr_t cfp, size_t most, struct batch *batch)
{
	addr_t captured[BATCH_FRAMES];
	size_t captured_count = 0;

	batch->first = cfp;
	batch->has_leaf = cfp == context->cfp;
	for (batch->count = 0; batch->count < most; batch->count++) {
		struct frame_words *control = &batch->controls[batch->count];

		if (!read_control(vm, walk->in.memory, cfp, control))
			break;
		if (!is_leaf(batch, batch->count) &&
		    ruby_env_is_captured(vm, context, ep_of(vm, control)))
			captured[captured_count++] = ep_of(vm, control);
		cfp += ruby_field(vm, RUBY_FRAME_SIZE);
	}
	ruby_envs_fetch(vm, walk, captured, captured_count);
}

static enum walk_status add_batch(struct ruby_vm *vm, struct walk *walk,
				  const struct context *context, const struct batch *batch,
				  bool *leaf_is_listed)
{
	for (size_t i = 0; i < batch->count; i++) {
		addr_t ep = ep_of(vm, &batch->controls[i]);
		struct ruby_env env;
		bool is_read =
			ruby_env_is_captured(vm, context, ep)
				? ruby_env_read_captured(vm, walk, ep, !is_leaf(batch, i), &env)
				: ruby_env_read(walk->in.memory, ep, &env);

		if (!is_read || !is_frame_kind((uint32_t)env.flags)) {
			if (is_leaf(batch, i))
				continue;
			return WALK_BAD_FRAME;
		}

		struct script_frame frame = frame_of(vm, &batch->controls[i], &env);
		follow_jit_return(walk->in.memory, context, &batch->controls[i], &frame);
		if (!is_listed(&frame))
			continue;
		frame.detail[DETAIL_CONTROL] = batch->first + i * ruby_field(vm, RUBY_FRAME_SIZE);
		if (!walk_add_frame(walk, frame))
			return WALK_TOO_DEEP;
		*leaf_is_listed |= is_leaf(batch, i);
	}
	return WALK_OK;
}

enum walk_status ruby_context_add_frames(struct ruby_vm *vm, struct walk *walk,
					 const struct context *context, bool *leaf_is_listed)
{
	uint64_t size = ruby_field(vm, RUBY_FRAME_SIZE);
	uint64_t all = (context->vm_stack.end - context->cfp) / size;
	uint64_t wanted = MIN(all, frames_max(walk));
	struct batch batch;

	*leaf_is_listed = false;
	if ((context->vm_stack.end - context->cfp) % size)
		return WALK_BAD_FRAME;
	ruby_context_fetch_stack(vm, walk, context);

	for (uint64_t done = 0; done < wanted; done += batch.count) {
		size_t most = MIN(wanted - done, BATCH_FRAMES);

		read_batch(vm, walk, context, context->cfp + done * size, most, &batch);

		enum walk_status status = add_batch(vm, walk, context, &batch, leaf_is_listed);
		if (status != WALK_OK)
			return status;
		if (batch.count < most)
			return WALK_BAD_FRAME;
	}
	return wanted == all ? WALK_OK : WALK_TOO_DEEP;
}
