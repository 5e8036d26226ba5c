#include "remote/sample/tasks.h"

#include "base/clock.h"
#include "base/hash.h"
#include "remote/host.h"
#include "remote/sample/source.h"
#include "remote/target/bulk_read.h"

#define STATE_SEARCH_BACKOFF ((struct backoff_rule){ NS_PER_SECOND, 2, 60 * NS_PER_SECOND })

enum {
	WALKS_MAX = 5,
};

const char *tasks_kind_name(enum task_kind kind)
{
	return kind == TASK_PARKED ? "parked" : "suspended";
}

static struct host *host_with_list(const struct vm *vm)
{
	for (size_t i = 0; i < vm->hosts.count; i++)
		if (vm->hosts.items[i]->kind->list_tasks)
			return vm->hosts.items[i];
	return NULL;
}

bool tasks_are_listed(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++)
		if (host_with_list(target->vms.items[i]))
			return true;
	return false;
}

static bool needs_search(const struct vm *vm, enum task_scope scope)
{
	return scope != TASKS_WAITING || !host_with_list(vm);
}

static bool is_state_search_due(const struct vm *vm, enum task_scope scope)
{
	return vm->runtime->find_states && backoff_is_due(&vm->state_searches, clock_now()) &&
	       (needs_search(vm, scope) || host_with_list(vm)->has_hidden_states);
}

/* A search must know of the heap's newest parts, and of states that no sample has shown. */
static void prepare_searches(struct target *target, struct task_listing *listing)
{
	bool any = !target->vms.count;

	for (size_t i = 0; i < target->vms.count; i++)
		any |= needs_search(target->vms.items[i], listing->scope) ||
		       is_state_search_due(target->vms.items[i], listing->scope);
	if (!any)
		return;
	target_refresh(target);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (!is_state_search_due(vm, listing->scope))
			continue;
		vm->runtime->find_states(vm, listing);
		backoff_postpone(&vm->state_searches, STATE_SEARCH_BACKOFF, clock_now());
	}
	target_prepare_vms(target, false);
}

bool tasks_list(struct target *target, struct task_listing *listing, struct err *err)
{
	bool wants_suspended = listing->scope != TASKS_PARKED;
	AUTO(bulk_read) struct bulk_read bulk;

	bulk_read_begin(&bulk, &target->space);
	listing->covered = TABLE_OF_KEYS(addr_t);
	listing->is_cut = listing->is_partial = false;
	if (wants_suspended)
		prepare_searches(target, listing);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];
		struct host *host = host_with_list(vm);

		if (host && wants_suspended)
			host->kind->list_tasks(host, listing);
		if (vm->runtime->list_tasks && needs_search(vm, listing->scope))
			vm->runtime->list_tasks(vm, listing);
	}
	table_deinit(&listing->covered);
	if (!bulk_read_check(&bulk, err))
		return err_prefix(err, "cannot list the tasks of process %d", target->pid);
	if (listing->is_cut)
		notices_add(&target->catalog->notices,
			    "process %d has more memory or objects than lspy searches, so some "
			    "tasks may be missing",
			    target->pid);
	return true;
}

static uint64_t digest_walk(const struct walk *walk)
{
	uint64_t digest = hash_word(labels_digest(&walk->labels), walk->request.key);

	digest = hash_word(hash_word(digest, walk->native_status), walk->script_status);
	for (size_t i = 0; i < walk->native.count; i++)
		digest = hash_word(digest, walk->native.items[i].regs.pc);
	for (size_t i = 0; i < walk->script.count; i++) {
		const struct script_frame *frame = &walk->script.items[i];

		digest = hash_word(hash_word(digest, frame->code), frame->position);
		digest = hash_bytes(digest, frame->detail, sizeof frame->detail);
	}
	for (size_t i = 0; i < walk->locals.all.count; i++) {
		const struct value_text *value = &walk->locals.all.items[i].value;

		digest = hash_bytes(digest, value->text, value->length);
	}
	return digest;
}

struct task_source {
	struct source source;
	const struct vm_task *task;
	enum task_outcome outcome;
};

/* False if the task does not wait. */
static bool walk_once(struct capture *capture, const struct vm_task *task)
{
	const struct walk *walk = &capture->capturer->walk;
	struct thread_state state = THREAD_STATE_UNKNOWN;
	struct host *host = task->host;

	if (host && host->kind->task_registers &&
	    !host->kind->task_registers(host, task->address, &state.regs))
		return false;
	state.regs.pc &= state.pointer_mask;
	capture_walk(capture, &state, VIEW_UNHELD, task);
	if (host && host->kind->task_is_idle && host->kind->task_is_idle(host, walk))
		return false;
	return walk->native.count || walk->script.count || walk->marker ||
	       walk->script_status != WALK_OK;
}

static enum capture_result take(struct source *source, struct capture *capture)
{
	struct task_source *from = CONTAINER_OF(source, struct task_source, source);
	struct capturer *capturer = capture->capturer;
	uint64_t last_digest = 0;

	for (int walks = 0; walks < WALKS_MAX; walks++) {
		bool waits = walk_once(capture, from->task);
		uint64_t digest = digest_walk(&capturer->walk);

		if (!waits) {
			from->outcome = TASK_NOT_WAITING;
			return CAPTURE_MOVED;
		}
		if (walks && digest == last_digest) {
			from->outcome = TASK_CAPTURED;
			return CAPTURE_DONE;
		}
		last_digest = digest;
		page_cache_end(capturer->cache, &capture->thread->plan.pages);
	}
	from->outcome = TASK_MISSED;
	return CAPTURE_MOVED;
}

enum task_outcome tasks_capture(struct capturer *capturer, struct target *target,
				const struct vm_task *task)
{
	struct task_source from = { { .take = take, .keeps_mappings = true }, .task = task };
	struct thread *no_thread = &capturer->no_thread;

	/* The last task's own pages are of no use to this one. */
	no_thread->plan.pages.pages.count = 0;
	capture_from(capturer, target, no_thread, &from.source);
	if (from.outcome == TASK_CAPTURED && task->kind == TASK_SUSPENDED)
		labels_set(&capturer->stack.labels, LABEL_TASK, tasks_kind_name(task->kind));
	if (from.outcome == TASK_CAPTURED && capturer->walk.awaited_fd && target->live.tid)
		peer_label_descriptor(&capturer->peers, target->live.tid, capturer->walk.awaited_fd,
				      &capturer->stack.labels);
	return from.outcome;
}
