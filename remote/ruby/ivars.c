/* rb_attr_get() needs the name's ID.  To search all IDs for it takes half a second in Rails, so it
 * is taken from the first object that has the variable. */
#include "remote/ruby/ivars.h"

#include "base/hash.h"

#define PAPER_STACK (UINT64_C(1) << 62) /* no CPU maps it */

enum {
	IDS_MAX = 64,
	LISTING_BUDGET = 20000,
	LISTING_DEPTH = 64, /* From Ruby 3.2 it recurses once for each variable. */
};

struct listing {
	struct memory *memory;
	addr_t callback;
	uint64_t ids[IDS_MAX];
	size_t count;
};

/* The callback is rb_class_real(), which given 0 returns 0.  That tells the caller to go on. */
static bool note_id(void *context, struct eval *eval, const struct instruction *instruction)
{
	struct listing *listing = context;

	if (instruction->address != listing->callback)
		return true;

	struct value id = eval_get(eval, eval_cpu(eval)->arguments[0]);
	/* Ruby may also call it for its own sake. */
	if (id.expr || ruby_object_type(listing->memory, &id.constant) == TYPE_CLASS)
		return true;
	listing->ids[listing->count++] = id.constant;
	eval_set_argument(eval, 0, 0);
	return listing->count < IDS_MAX;
}

static void list_ids(struct ruby_vm *vm, uint64_t object, struct listing *listing)
{
	struct eval *eval = vm->eval;

	if (!ruby_has(vm, RUBY_IVAR_FOREACH) || !ruby_has(vm, RUBY_CLASS_REAL))
		return;
	listing->callback = ruby_address(vm, RUBY_CLASS_REAL);
	ruby_eval_begin(vm, &vm->data);
	/* With one ractor it takes no lock. */
	if (ruby_has(vm, RUBY_SINGLE_RACTOR))
		eval_poke(eval, ruby_address(vm, RUBY_SINGLE_RACTOR), vm->address);
	eval_set(eval, eval_cpu(eval)->sp, PAPER_STACK);
	eval_set_argument(eval, 0, object);
	eval_set_argument(eval, 1, listing->callback);
	eval_set_argument(eval, 2, 0);
	eval_explore(eval, ruby_address(vm, RUBY_IVAR_FOREACH),
		     &(struct eval_options){ LISTING_BUDGET, LISTING_DEPTH, .one_path = true,
					     .visit = note_id, .context = listing });
}

static uint64_t find_id(struct ruby_vm *vm, uint64_t object, const char *name)
{
	struct listing listing = { .memory = vm->recent };
	struct ruby_text text;

	list_ids(vm, object, &listing);
	for (size_t i = 0; i < listing.count; i++)
		if (ruby_object_text(vm, vm->recent, ruby_object_id_string(vm, listing.ids[i]),
				     &text) &&
		    ruby_text_is(&text, name))
			return listing.ids[i];
	return 0;
}

uint64_t ruby_ivar(struct ruby_vm *vm, uint64_t object, const char *name)
{
	enum object_type type = ruby_object_type(vm->recent, &object);

	if (!vm->spells_ids || (type != TYPE_OBJECT && type != TYPE_CLASS && type != TYPE_MODULE))
		return 0;

	uint64_t *id = cache_get_or_put(&vm->ivar_ids, hash_text(name));
	if (!*id)
		*id = find_id(vm, object, name);
	return *id ? ruby_accessor_call(vm, RUBY_ATTRIBUTE_GET, object, *id) : 0;
}
