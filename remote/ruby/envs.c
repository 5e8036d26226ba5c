#include "remote/ruby/envs.h"

enum {
	ENVS_MAX = 2048,
	BATCH_MAX = 128,
	BEFORE_EP = offsetof(struct ruby_env, flags),
};

struct known_env {
	struct ruby_env env;
	uint64_t read_in; /* a walk */
	uint64_t gc_epoch;
	bool lasts; /* for that epoch, and not only for that walk */
};

void ruby_envs_init(struct ruby_vm *vm)
{
	vm->envs = CACHE_OF(struct known_env, ENVS_MAX, NULL);
}

bool ruby_env_read(struct memory *memory, addr_t ep, struct ruby_env *env)
{
	return ep >= BEFORE_EP && mem_read(memory, ep - BEFORE_EP, env, sizeof *env);
}

bool ruby_env_is_captured(const struct ruby_vm *vm, const struct context *context, addr_t ep)
{
	/* When MJIT's code gives up, it flags a frame that may have been captured by then. */
	return !vm->has_mjit && !range_contains(context->vm_stack, ep);
}

static const struct ruby_env *find_known(const struct ruby_vm *vm, addr_t ep)
{
	const struct known_env *known = cache_get(&vm->envs, ep);

	if (!known)
		return NULL;

	bool is_current = known->lasts ? known->gc_epoch == vm->notes.gc.epoch
				       : known->read_in == vm->notes.serial;
	return is_current ? &known->env : NULL;
}

static void keep(struct ruby_vm *vm, const struct walk *walk, addr_t ep, const struct ruby_env *env,
		 bool is_sure)
{
	struct known_env *known = cache_put(&vm->envs, ep);

	known->env = *env;
	known->read_in = vm->notes.serial;
	known->gc_epoch = vm->notes.gc.epoch;
	/* A thread that was not held may have moved, and shown us an `ep` of long ago. */
	known->lasts = is_sure && walk->in.view != VIEW_UNHELD;
	vm->notes.has_read_later = true;
}

void ruby_envs_fetch(struct ruby_vm *vm, const struct walk *walk, const addr_t *eps, size_t count)
{
	struct memory *later = walk->in.later.unchecked;
	struct memory_span spans[BATCH_MAX];
	struct ruby_env envs[BATCH_MAX];
	size_t wanted = 0;

	for (size_t i = 0; i < count && wanted < BATCH_MAX; i++) {
		if (find_known(vm, eps[i]))
			continue;
		spans[wanted] =
			(struct memory_span){ eps[i] - BEFORE_EP, &envs[wanted], sizeof *envs };
		wanted++;
	}

	size_t filled = wanted ? later->read(later, spans, wanted) : 0;
	for (size_t i = 0; i < filled; i++)
		keep(vm, walk, spans[i].address + BEFORE_EP, &envs[i], true);
}

bool ruby_env_read_captured(struct ruby_vm *vm, const struct walk *walk, addr_t ep, bool is_sure,
			    struct ruby_env *env)
{
	const struct ruby_env *known = find_known(vm, ep);

	if (known) {
		*env = *known;
		return true;
	}
	vm->notes.has_read_later = true;
	if (!ruby_env_read(walk->in.later.unchecked, ep, env))
		return false;
	keep(vm, walk, ep, env, is_sure);
	return true;
}

bool ruby_env_read_outer(struct ruby_vm *vm, struct memory *memory, const struct walk *walk,
			 addr_t ep, struct ruby_env *env)
{
	const struct ruby_env *known = find_known(vm, ep);

	if (known) {
		*env = *known;
		return true;
	}
	if (!ruby_env_read(memory, ep, env))
		return false;
	if (env->flags & ENV_ESCAPED)
		keep(vm, walk, ep, env, !vm->has_mjit);
	return true;
}
