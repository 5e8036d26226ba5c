/* A frame's locals lie below the three words that end its environment, the arguments first. */
#include "remote/ruby/locals.h"

#include <ctype.h>
#include <string.h>

#include "base/guard.h"
#include "base/hash.h"
#include "base/text.h"
#include "remote/ruby/envs.h"
#include "remote/ruby/values.h"

enum {
	LOCALS_MAX = 4096,
	PARAMETERS = 16, /* offset, in a body */
	HAS_BLOCK_PARAMETER = 1 << 6,
	BLOCK_PARAMETER_IS_SET = 0x200, /* among an environment's flags */
	LEAVES_ASCII = 0x80,
	OUTER_DEPTH_MAX = 32,
};

/* The start of an iseq's description of its parameters. */
struct parameters {
	uint32_t flags, count;
	uint32_t leading, optional, rest_start, trailing_start, trailing, block;
};

/* The start of an environment that has moved to the heap.  The word behind its `ep` leads to it. */
struct captured_env {
	uint64_t flags;
	addr_t iseq, ep;
};

struct variables {
	addr_t ids;
	uint32_t count;
	struct parameters parameters;
};

/* They are the first of the variables, and a block is the last of them. */
static bool parameters_fit(const struct variables *variables)
{
	const struct parameters *all = &variables->parameters;

	return all->count <= variables->count &&
	       (uint64_t)all->leading + all->optional + all->trailing <= all->count &&
	       (!(all->flags & HAS_BLOCK_PARAMETER) || all->block + 1 == all->count);
}

static bool read_variables(struct ruby_vm *vm, const struct script_frame *frame,
			   struct variables *variables)
{
	addr_t body = ruby_member(vm, vm->recent, frame->code, RUBY_ISEQ_BODY);

	variables->ids = ruby_member(vm, vm->recent, body, RUBY_BODY_LOCALS);
	variables->count = (uint32_t)ruby_member(vm, vm->recent, body, RUBY_BODY_LOCAL_COUNT);
	return variables->ids && variables->count <= LOCALS_MAX &&
	       mem_read(vm->recent, body + PARAMETERS, &variables->parameters,
			sizeof variables->parameters) &&
	       checks_note(&vm->base, CHECK_RUBY_PARAMETERS, parameters_fit(variables));
}

static addr_t ep_of(const struct ruby_vm *vm, const struct walk *walk,
		    const struct script_frame *frame)
{
	return ruby_member(vm, walk->in.memory, frame->detail[DETAIL_CONTROL], RUBY_FRAME_EP);
}

/* `from_end` is 1 for the last variable. */
static bool read_at(const struct ruby_vm *vm, const struct walk *walk,
		    const struct script_frame *frame, addr_t ep, uint32_t from_end, uint64_t *value)
{
	addr_t end = ep - offsetof(struct ruby_env, flags);
	/* A captured environment is in no copy. */
	struct memory *memory = frame->kind & ENV_ESCAPED ? vm->recent : walk->in.memory;

	return ep && mem_u64(memory, end - from_end * sizeof *value, value);
}

static uint64_t read_value(const struct ruby_vm *vm, const struct walk *walk,
			   const struct script_frame *frame, uint32_t from_end)
{
	uint64_t value;

	return read_at(vm, walk, frame, ep_of(vm, walk, frame), from_end, &value) ? value : 0;
}

/* Ruby's own variables have no name, or one that no program could write. */
static bool read_name(struct ruby_vm *vm, const struct variables *variables, uint32_t index,
		      struct ruby_text *name)
{
	uint64_t id = mem_pointer(vm->recent, variables->ids + index * sizeof id);
	addr_t string = id && vm->spells_ids ? ruby_object_id_string(vm, id) : 0;

	if (!ruby_object_text(vm, vm->recent, string, name) || !name->size)
		return false;

	unsigned char first = (unsigned char)name->bytes[0];
	return isalpha(first) || first == '_' || first >= LEAVES_ASCII;
}

uint64_t ruby_locals_self(const struct ruby_vm *vm, const struct walk *walk,
			  const struct script_frame *frame)
{
	return ruby_member(vm, walk->in.memory, frame->detail[DETAIL_CONTROL], RUBY_FRAME_SELF);
}

uint64_t ruby_locals_first_argument(struct ruby_vm *vm, const struct walk *walk,
				    const struct script_frame *frame)
{
	struct variables variables;

	if (!read_variables(vm, frame, &variables) || !variables.parameters.count)
		return 0;
	return read_value(vm, walk, frame, variables.count);
}

bool ruby_locals_first_is_named(struct ruby_vm *vm, const struct function *function,
				const struct script_frame *frame, const char *name)
{
	/* Other code can take the address of code that was freed, but not its function too. */
	uint64_t code = hash_word(hash_word(0, (uintptr_t)function), frame->code);
	uint64_t key = hash_bytes(code, name, strlen(name));
	const bool *known = cache_get(&vm->first_names, key);
	struct variables variables;
	struct ruby_text first;

	if (known)
		return *known;
	/* Kept as "no", a failed read would cost the frame's requests their path for good. */
	if (!read_variables(vm, frame, &variables) ||
	    (variables.parameters.count && !read_name(vm, &variables, 0, &first)))
		return false;

	bool is_named = variables.parameters.count && ruby_text_is(&first, name);
	if (function)
		*(bool *)cache_put(&vm->first_names, key) = is_named;
	return is_named;
}

int ruby_locals_index(struct ruby_vm *vm, const struct script_frame *frame, const char *name)
{
	struct variables variables;
	struct ruby_text text;

	if (!read_variables(vm, frame, &variables))
		return -1;
	for (uint32_t i = 0; i < variables.count; i++)
		if (read_name(vm, &variables, i, &text) && ruby_text_is(&text, name))
			return (int)i;
	return -1;
}

uint64_t ruby_locals_at(struct ruby_vm *vm, const struct walk *walk,
			const struct script_frame *frame, uint32_t index)
{
	struct variables variables;

	if (!read_variables(vm, frame, &variables) || index >= variables.count)
		return 0;
	return read_value(vm, walk, frame, variables.count - index);
}

/* Ruby makes the Proc for a `&block` parameter only when that is first used. */
static bool is_unset_block(const struct script_frame *frame, const struct variables *variables,
			   uint32_t index)
{
	return variables->parameters.flags & HAS_BLOCK_PARAMETER &&
	       index == variables->parameters.block && !(frame->kind & BLOCK_PARAMETER_IS_SET);
}

/* `scope` is a frame, or stands for the captured environment at `outer_ep`. */
static void add_scope(struct ruby_vm *vm, struct walk *walk, uint64_t key,
		      const struct script_frame *scope, addr_t outer_ep)
{
	addr_t ep = outer_ep ? outer_ep : ep_of(vm, walk, scope);
	struct variables variables;
	struct ruby_text name;
	uint64_t value;

	if (!read_variables(vm, scope, &variables))
		return;
	for (uint32_t i = 0; i < variables.count; i++) {
		if (!read_name(vm, &variables, i, &name))
			continue;

		AUTO(free) char *escaped = text_escape(name.bytes, name.size);
		enum local_kind kind =
			i < variables.parameters.count ? LOCAL_ARGUMENT : LOCAL_PLAIN;
		struct local *local =
			locals_add(&walk->locals, key, escaped, outer_ep ? LOCAL_OUTER : kind);
		if (!local)
			return;
		local->is_known = !is_unset_block(scope, &variables, i) &&
				  read_at(vm, walk, scope, ep, variables.count - i, &value) &&
				  ruby_value_show(vm, value, &local->value);
	}
}

/* `shown` has the environments of the stack's own frames, which list their variables themselves. */
static void add_outer_scopes(struct ruby_vm *vm, struct walk *walk,
			     const struct script_frame *frame, const struct table *shown)
{
	struct ruby_env env = { .outer = frame->detail[DETAIL_OUTER], .flags = frame->kind };
	struct captured_env captured;

	for (int depth = 0; depth < OUTER_DEPTH_MAX && !(env.flags & ENV_LOCAL); depth++) {
		addr_t ep = env.outer & ~(addr_t)OUTER_FLAGS;

		if (table_find(shown, &ep) || !ruby_env_read(vm->recent, ep, &env) ||
		    !(env.flags & ENV_ESCAPED) ||
		    !mem_read(vm->recent, mem_pointer(vm->recent, ep + WORD), &captured,
			      sizeof captured) ||
		    captured.ep != ep)
			return;
		add_scope(vm, walk, script_frame_key(frame),
			  &(struct script_frame){ captured.iseq, .kind = (uint32_t)env.flags }, ep);
	}
}

void ruby_locals_read(struct vm *base, struct walk *walk)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	AUTO(table_deinit) struct table shown = TABLE_OF_KEYS(addr_t);

	if (!vm->ready)
		return;
	ruby_objects_refresh(vm);
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, base, &cursor);)
		table_intern(&shown,
			     &(addr_t){ ep_of(vm, walk, &walk->script.items[cursor.index]) });
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, base, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		if (!frame->code)
			continue;
		add_scope(vm, walk, script_frame_key(frame), frame, 0);
		add_outer_scopes(vm, walk, frame, &shown);
	}
}

void ruby_locals_doubt_jit(struct ruby_vm *vm, struct walk *walk)
{
	for (struct walk_cursor cursor = { 0 };
	     walk->locals.all.count && walk_next_frame(walk, &vm->base, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		/* Placing the frames has taken away the position of a leaf in JIT code. */
		for (size_t i = 0; frame->code && !frame->position && i < walk->locals.all.count;
		     i++)
			if (walk->locals.all.items[i].frame == script_frame_key(frame))
				walk->locals.all.items[i].is_known = false;
	}
}
