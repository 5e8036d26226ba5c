#include "src/sampling/blockers.h"

/* The answer for one lock, which most waiters share. */
struct blocker {
	addr_t lock, holder;
	const char *name; /* NULL if unknown */
};

static bool is_recorded(const struct tree_thread *thread, const struct recorder *recorder)
{
	return !thread->gone && thread->recorded.profile_serial == recorder->profile_serial;
}

/* By the labels of its last sample, which have been masked and capped. */
static const char *name_holder(const struct tree_process *process, const struct recorder *recorder,
			       addr_t holder)
{
	for (size_t i = 0; i < process->threads.count; i++) {
		const struct tree_thread *thread = process->threads.items[i];
		uint32_t labels = thread->recorded.sample.labels;

		if (thread->lock_wait.thread != holder || !is_recorded(thread, recorder))
			continue;

		const char *endpoint =
			profile_label_in(recorder->profile, labels, label_name(LABEL_ENDPOINT));
		return endpoint ? endpoint
				: profile_label_in(recorder->profile, labels,
						   label_name(LABEL_THREAD_NAME));
	}
	return NULL;
}

void blockers_update(struct tree_process *process, struct recorder *recorder, struct policy *policy)
{
	struct blocker last = { 0 };

	for (size_t i = 0; i < process->threads.count; i++) {
		struct tree_thread *thread = process->threads.items[i];
		const struct lock_wait *wait = &thread->lock_wait;
		struct sample sample = thread->recorded.sample;

		if (!wait->lock || !sample.is_asleep || !sample.labels ||
		    !is_recorded(thread, recorder))
			continue;
		if (wait->lock != last.lock || !last.holder) {
			last = (struct blocker){ wait->lock, .holder = target_find_holder(
								     &process->target, wait) };
			last.name =
				last.holder ? name_holder(process, recorder, last.holder) : NULL;
		}
		/* A waiter that has just been given the lock is its own holder. */
		if (last.name && last.holder != wait->thread)
			sample.labels = profile_labels_with(
				recorder->profile, sample.labels,
				(struct profile_label){ label_name(LABEL_BLOCKED_BY), last.name });
		if (sample.labels != thread->policy.account.last.labels)
			policy_add_sample(policy, &thread->policy, &sample);
	}
}
