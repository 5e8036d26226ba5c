#include "src/sampling/tasks.h"

void task_accounts_settle(struct task_accounts *tasks, struct ledger *ledger)
{
	for (size_t i = 0; i < tasks->accounts.count; i++)
		account_settle(ledger, &tasks->accounts.items[i]);
}

void task_accounts_deinit(struct task_accounts *tasks)
{
	for (size_t i = 0; i < tasks->accounts.count; i++)
		account_deinit(&tasks->accounts.items[i]);
	free(tasks->accounts.items);
}

void task_accounts_sample(struct task_accounts *tasks, struct ledger *ledger,
			  struct capturer *capturer, struct target *target)
{
	struct vm_tasks listed = { 0 };

	task_accounts_settle(tasks, ledger);
	task_accounts_deinit(tasks);
	*tasks = (struct task_accounts){ .is_current = true };

	capture_list_tasks(capturer, target, &listed);
	for (size_t i = 0; i < listed.all.count; i++) {
		const struct vm_task *task = &listed.all.items[i];
		struct sample_origin origin = { target, .task = task->address,
						.name = task->state };
		struct account *account = VEC_PUSH(tasks->accounts);

		capture_task(capturer, target, task);
		account_open(ledger, account);
		account_add_stack(ledger, account, &origin, &capturer->stack);
	}
	free(listed.all.items);
}
