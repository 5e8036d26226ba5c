#include "src/snapshots/trial.h"

#include "remote/sample/live.h"

struct trial {
	struct capturer *capturer;
	struct tree_process *process;
	size_t next;
	enum capture_result result;
};

static bool is_over(const struct trial *trial)
{
	bool has_found_vm = trial->result == CAPTURE_DONE &&
			    labels_get(&trial->capturer->stack.labels, LABEL_RUNTIME);

	return has_found_vm || trial->next == trial->process->threads.count;
}

static void try_threads(struct tracer *tracer, void *context)
{
	struct trial *trial = context;
	struct tree_process *process = trial->process;

	for (; !is_over(trial) && !tracer->spent; trial->next++) {
		struct thread *thread = &process->threads.items[trial->next]->thread;
		struct live_capture live = { CAPTURE_ANY_STATE, .hold_max_ns = INT64_MAX };
		enum capture_result result =
			live_capture(trial->capturer, tracer, &process->target, thread, &live);

		if (trial->result != CAPTURE_DONE)
			trial->result = result;
	}
}

enum capture_result trial_capture(struct capturer *capturer, struct tree_process *process)
{
	struct trial trial = { capturer, process, .result = CAPTURE_MOVED };

	while (!is_over(&trial))
		tracer_run(try_threads, &trial);
	return trial.result;
}
