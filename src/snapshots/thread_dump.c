#include "src/snapshots/thread_dump.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "remote/native/names.h"
#include "remote/process/waiting.h"
#include "remote/sample/live.h"
#include "remote/sample/tasks.h"
#include "remote/target/core.h"
#include "src/sampling/session.h"
#include "src/snapshots/lock_holders.h"
#include "src/symbols/debuginfod.h"

struct kept_frame {
	struct frame frame; /* its module may be gone by the time it is described */
	struct binary *binary;
	addr_t file_address;
	size_t first_local, local_count;
};

/* Reading DWARF is slow, so frames are described only once all threads have been captured. */
struct kept_stack {
	uint64_t digest;
	struct dump_stack *described;
	VEC(struct kept_frame) frames;
};

/* Tasks that are alike in every detail are one entry of the dump. */
struct known_task {
	uint64_t digest;
	size_t number; /* from 1, among its process's */
};

struct dumper {
	struct catalog *catalog;
	struct capturer capturer;
	struct dump *dump;
	struct dump_process *current; /* the last of its processes */
	struct table stacks;

	struct task_listing listing;
	struct target *listed;
	struct table known_tasks;    /* of that target */
	VEC(struct lock_wait) waits; /* one for each of its threads */
	struct err *err;
	bool has_failed;

	/* For live processes: how far it has come. */
	struct tree tree;
	size_t process, thread;
	struct peers peers; /* of that process */
	int64_t clock_lead_ns;
};

static void add_process(struct dumper *dumper, pid_t pid, const char *name,
			const struct module *program)
{
	struct dump *dump = dumper->dump;

	dumper->waits.count = 0;
	dumper->current = VEC_PUSH(dump->processes);
	*dumper->current = (struct dump_process){
		.pid = pid,
		.name = dump_text(dump, name),
		.program = program ? dump_text(dump, image_path(program->image)) : NULL,
	};
}

static void keep_frames(struct kept_stack *kept, const struct stack *stack)
{
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct frame *frame = &stack->frames.items[i];
		const struct module *module = frame->module;

		*VEC_PUSH(kept->frames) =
			(struct kept_frame){ *frame, module ? module->binary : NULL,
					     .file_address =
						     module ? frame->address - module->bias : 0 };
		if (module)
			module->binary->users++;
	}
}

static void keep_locals(struct dumper *dumper, struct kept_stack *kept)
{
	static const enum dump_local_kind kinds[] = {
		[LOCAL_PLAIN] = DUMP_PLAIN,
		[LOCAL_ARGUMENT] = DUMP_ARGUMENT,
		[LOCAL_VARARGS] = DUMP_VARARGS,
		[LOCAL_OUTER] = DUMP_OUTER,
	};
	const struct locals *locals = &dumper->capturer.walk.locals;

	for (size_t i = 0; i < kept->frames.count; i++) {
		struct kept_frame *frame = &kept->frames.items[i];

		frame->first_local = kept->described->locals.count;
		for (size_t k = 0; frame->frame.key && k < locals->all.count; k++) {
			const struct local *local = &locals->all.items[k];

			if (local->frame != frame->frame.key)
				continue;
			*VEC_PUSH(kept->described->locals) = (struct dump_local){
				dump_text(dumper->dump, local->name),
				local->is_known ? dump_text(dumper->dump, local->value.text) : NULL,
				kinds[local->kind],
			};
			frame->local_count++;
		}
	}
}

static uint64_t digest_stack(const struct stack *stack, const struct locals *locals)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct frame *frame = &stack->frames.items[i];
		const uint64_t details[] = { (uintptr_t)frame->function, (uint64_t)frame->line,
					     frame->compiled, frame->address,
					     frame->module ? frame->module->serial : 0 };

		digest = hash_bytes(digest, details, sizeof details);
		for (size_t k = 0; frame->key && k < locals->all.count; k++) {
			const struct local *local = &locals->all.items[k];

			if (local->frame != frame->key)
				continue;
			digest = hash_bytes(digest, local->name, strlen(local->name));
			digest = hash_word(digest, local->is_known);
			digest = hash_bytes(digest, local->value.text, local->value.length);
		}
	}
	return digest;
}

/* Equal stacks are kept once, or a server's coroutines would take more memory here than there. */
static const struct dump_stack *keep_stack(struct dumper *dumper, const struct stack *stack)
{
	struct kept_stack key = { .digest = digest_stack(stack, &dumper->capturer.walk.locals) };
	struct kept_stack *kept = table_get_or_add(&dumper->stacks, &key);

	if (!kept->described) {
		kept->described = xcalloc(1, sizeof *kept->described);
		*VEC_PUSH(dumper->dump->stacks) = kept->described;
		keep_frames(kept, stack);
		keep_locals(dumper, kept);
	}
	return kept->described;
}

static void merge_task(struct dumper *dumper, dump_threads *tasks, const struct dump_thread *task,
		       const struct labels *labels)
{
	uint64_t digest = hash_word(labels_digest(labels), (uintptr_t)task->stack);
	struct known_task key = { .digest = hash_word(digest, (uint64_t)task->age_ms) };
	struct known_task *known = table_get_or_add(&dumper->known_tasks, &key);

	if (known->number) {
		tasks->items[known->number - 1].count++;
		return;
	}
	*VEC_PUSH(*tasks) = *task;
	known->number = tasks->count;
}

/* A core file does not say what the monotonic clock was. */
static int64_t age_ms(const struct dumper *dumper, const struct stack *stack)
{
	int64_t start_ns = stack->request.start_ns, now = clock_now() + dumper->clock_lead_ns;

	if (!dumper->tree.processes.count || stack->request.start_is_unix || start_ns <= 0 ||
	    start_ns > now)
		return stack->age_ms;
	return (now - start_ns) / NS_PER_MS;
}

/* The stack is the capturer's, unless there is a `failure`. */
static void add_thread(struct dumper *dumper, pid_t tid, const char *name, const char *state,
		       const char *failure)
{
	static const struct stack none = { .age_ms = -1 };
	const struct stack *stack = failure ? &none : &dumper->capturer.stack;
	const struct labels *labels = &stack->labels;
	const char *vm_name = labels_get(labels, LABEL_THREAD_NAME);
	struct dump *dump = dumper->dump;
	const struct label_paths *chosen = dumper->capturer.options.requests.chosen;
	struct dump_thread thread = {
		.tid = tid,
		.count = 1,
		.name = dump_text(dump, vm_name ? vm_name : name),
		.state = dump_text(dump, state),
		.runtime = dump_text(dump, labels_get(labels, LABEL_RUNTIME)),
		.vm_state = dump_text(dump, labels_get(labels, LABEL_VM_STATE)),
		.wait = dump_text(dump, labels_get(labels, LABEL_WAIT)),
		.endpoint = dump_text(dump, labels_get(labels, LABEL_ENDPOINT)),
		.method = dump_text(dump, labels_get(labels, LABEL_METHOD)),
		.path = dump_text(dump, labels_get(labels, LABEL_PATH)),
		.phase = dump_text(dump, labels_get(labels, LABEL_PHASE)),
		.peer = dump_text(dump, labels_get(labels, LABEL_PEER)),
		.query = dump_text(dump, labels_get(labels, LABEL_QUERY)),
		.age_ms = age_ms(dumper, stack),
		.error = failure,
		.stack = keep_stack(dumper, stack),
	};

	for (size_t i = 0; chosen && i < chosen->count; i++)
		thread.chosen[i] = (struct profile_label){
			dump_text(dump, chosen->items[i].name),
			dump_text(dump, labels_get(labels, chosen->items[i].label))
		};
	if (labels_get(labels, LABEL_TASK)) {
		merge_task(dumper, &dumper->current->tasks, &thread, labels);
		return;
	}
	*VEC_PUSH(dumper->current->threads) = thread;
	*VEC_PUSH(dumper->waits) = stack->lock_wait;
}

static void add_task(struct task_listing *listing, const struct vm_task *task)
{
	struct dumper *dumper = CONTAINER_OF(listing, struct dumper, listing);
	enum task_outcome outcome = tasks_capture(&dumper->capturer, dumper->listed, task);

	if (outcome == TASK_CAPTURED)
		add_thread(dumper, 0, NULL, tasks_kind_name(task->kind), NULL);
	if (outcome == TASK_MISSED)
		dumper->current->missed_tasks++;
}

/* Parked threads are listed as tasks, so only now are all holders of locks there. */
static void finish_process(struct dumper *dumper, struct target *target)
{
	struct dump *dump = dumper->dump;

	dumper->listed = target;
	dumper->known_tasks = TABLE_OF(struct known_task, number);

	bool is_whole = tasks_list(target, &dumper->listing, dumper->err);
	table_deinit(&dumper->known_tasks);
	if (is_whole) {
		lock_holders_find(dumper->current, target, dumper->waits.items);
		return;
	}
	dumper->has_failed = dumper->err->kind != ERR_NO_PROCESS || !dumper->process;
	if (dumper->has_failed)
		return;

	/* Workers come and go.  The end of one must not cost the dump of all the others. */
	dump_process_deinit(&dump->processes.items[--dump->processes.count]);
	notices_add(&dumper->catalog->notices, "%s; it is left out", dumper->err->cause);
}

static struct dump_frame describe_frame(struct dump *dump, const struct kept_frame *kept,
					struct native_source source, bool inlined)
{
	return (struct dump_frame){
		.kind = recorder_kind_of(source.function),
		.name = dump_text(dump, source.function->name),
		.file = dump_text(dump, source.function->file),
		.line = source.line,
		.compiled = kept->frame.compiled,
		.inlined = inlined,
		.binary = kept->binary ? dump_text(dump, image_path(kept->binary->image)) : NULL,
		.address = kept->frame.address,
		.first_local = kept->first_local,
		.local_count = kept->local_count,
	};
}

static void describe_stack(struct dump *dump, struct catalog *catalog,
			   const struct kept_stack *stack)
{
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct kept_frame *kept = &stack->frames.items[i];
		struct native_source plain = { kept->frame.function, kept->frame.line };
		const struct native_name *name =
			kept->binary ? native_sources_at(catalog, kept->binary, kept->file_address)
				     : NULL;
		size_t count = name ? name->count : 1;

		for (size_t k = 0; k < count; k++)
			*VEC_PUSH(stack->described->frames) = describe_frame(
				dump, kept, name ? name->sources[k] : plain, k + 1 < count);
		if (kept->binary)
			binaries_release(&catalog->binaries, kept->binary);
	}
}

static void dumper_init(struct dumper *dumper, struct dump *dump, struct catalog *catalog,
			const struct sample_options *options, struct err *err)
{
	struct capture_options capture = options->capture;

	dumper->catalog = catalog;
	dumper->dump = dump;
	dumper->err = err;
	dumper->stacks = TABLE_OF(struct kept_stack, described);
	dumper->listing.scope = options->tasks ? TASKS_ALL : TASKS_PARKED;
	dumper->listing.visit = add_task;
	dump->has_tasks = options->tasks;
	dump->has_locals = capture.locals;
	capture.requests.details = capture.requests.follows = true;
	capturer_init(&dumper->capturer, &capture);
}

static void dumper_finish(struct dumper *dumper)
{
	debuginfod_await(dumper->catalog);
	for (uint32_t id = 1; id <= dumper->stacks.count; id++) {
		struct kept_stack *stack = table_at(&dumper->stacks, id);

		describe_stack(dumper->dump, dumper->catalog, stack);
		free(stack->frames.items);
	}
	table_deinit(&dumper->stacks);
	free(dumper->waits.items);
	capturer_deinit(&dumper->capturer);
}

static const char *state_name(char letter)
{
	switch (letter) {
	case 'R':
		return "running";
	case 'D':
		return "uninterruptible";
	case 'T':
	case 't':
		return "stopped";
	default:
		return "sleeping";
	}
}

/* For the thread that was added last.  It must still be in the sleep that its stack shows. */
static void add_wait(struct dumper *dumper, struct target *target, struct task *task,
		     const struct live_capture *live)
{
	struct dump *dump = dumper->dump;
	dump_threads *threads = &dumper->current->threads;
	struct task_activity activity;
	struct waiting waiting;

	if (live->stat.state == 'R' ||
	    !waiting_describe(task, target->space.memory, &dumper->peers, &waiting) ||
	    !task_read_activity(task, &activity) ||
	    !task_activity_equal(&activity, &live->activity))
		return;
	threads->items[threads->count - 1].call = dump_text(dump, waiting.call);
	threads->items[threads->count - 1].waits_on = dump_text(dump, waiting.on);
}

static void capture_thread(struct dumper *dumper, struct tracer *tracer,
			   struct tree_process *process, struct tree_thread *thread)
{
	struct live_capture live = { CAPTURE_WHOLE, .hold_max_ns = INT64_MAX };
	enum capture_result result =
		live_capture(&dumper->capturer, tracer, &process->target, &thread->thread, &live);
	struct proc_stat stat = live.stat;

	if (result == CAPTURE_DONE) {
		add_thread(dumper, thread->thread.task.tid, stat.name, state_name(stat.state),
			   NULL);
		add_wait(dumper, &process->target, &thread->thread.task, &live);
	} else if (task_read_stat(&thread->thread.task, &stat)) {
		add_thread(dumper, thread->thread.task.tid, stat.name, state_name(stat.state),
			   result == CAPTURE_REFUSED ? "lspy may not stop it"
						     : "it did not hold still");
	}
}

static void add_live_process(struct dumper *dumper, const struct tree_process *process)
{
	const struct target *target = &process->target;

	dumper->clock_lead_ns = proc_monotonic_lead(target->pid);
	add_process(dumper, target->pid, process->name, program_module(&target->space));
	if (target->names.title[0])
		dumper->current->title = dump_text(dumper->dump, target->names.title);
}

static bool has_more(const struct dumper *dumper)
{
	return !dumper->has_failed && dumper->process < dumper->tree.processes.count;
}

/* Goes on from where the last tracer left off. */
static void capture_processes(struct tracer *tracer, void *context)
{
	struct dumper *dumper = context;

	for (; has_more(dumper); dumper->process++) {
		struct tree_process *process = dumper->tree.processes.items[dumper->process];

		if (!dumper->thread)
			add_live_process(dumper, process);
		while (dumper->thread < process->threads.count) {
			capture_thread(dumper, tracer, process,
				       process->threads.items[dumper->thread++]);
			if (tracer->spent)
				return;
		}
		finish_process(dumper, &process->target);
		peers_clear(&dumper->peers);
		dumper->thread = 0;
	}
}

bool thread_dump_live(struct dump *dump, struct catalog *catalog, struct sample_options *options,
		      struct err *err)
{
	struct dumper dumper = { 0 };
	bool attached =
		tree_init(&dumper.tree, catalog, err) && session_attach(&dumper.tree, options, err);

	if (attached) {
		dumper_init(&dumper, dump, catalog, options, err);
		while (has_more(&dumper))
			tracer_run(capture_processes, &dumper);
		dumper_finish(&dumper);
	}
	tree_deinit(&dumper.tree);
	return attached && !dumper.has_failed;
}

bool thread_dump_core(struct dump *dump, struct catalog *catalog,
		      const struct sample_options *options, const char *path, const char *sysroot,
		      struct err *err)
{
	AUTO(core_destroy) struct core *core = core_open(path, err);
	struct dumper dumper = { 0 };
	struct target target;

	if (!core)
		return false;
	for (size_t i = 0; i < options->debug_dirs.count; i++)
		*VEC_PUSH(catalog->debug_dirs) = options->debug_dirs.items[i];
	dump->is_of_cut_core = core->is_cut_short;
	core->space = &target.space;
	target_init_fixed(&target, catalog, core->pid, &core->memory, &core->maps, sysroot);
	dumper_init(&dumper, dump, catalog, options, err);

	const struct mapping *code = space_mapping_at(core->space, core->entry);
	add_process(&dumper, core->pid, core->name, code ? code->module : NULL);
	dumper.current->signal = core->signal ? dump_text(dump, strsignal(core->signal)) : NULL;
	for (size_t i = 0; i < core->threads.count; i++) {
		struct core_thread *saved = &core->threads.items[i];
		struct thread thread;

		thread_init(&thread, core->pid, saved->tid);
		thread.inner_tid = saved->tid;
		capture_still(&dumper.capturer, &target, &thread, &saved->state);
		add_thread(&dumper, saved->tid, NULL, NULL, NULL);
		thread_deinit(&thread);
	}
	finish_process(&dumper, &target);
	dumper_finish(&dumper);
	target_deinit(&target);
	return true;
}
