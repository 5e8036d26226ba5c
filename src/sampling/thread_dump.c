#include "src/sampling/thread_dump.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "remote/native/names.h"
#include "remote/target/core.h"
#include "src/sampling/session.h"

struct kept_frame {
	struct frame frame; /* its module may be gone by the time it is described */
	struct binary *binary;
	addr_t file_address;
};

/* Reading DWARF is slow, so frames are described only once all threads have been captured. */
struct kept_stack {
	json_t *into;
	VEC(struct kept_frame) frames;
};

struct snapshot {
	struct catalog *catalog;
	struct capturer capturer;
	json_t *processes, *threads; /* the latter of the last process */
	VEC(struct kept_stack) stacks;

	/* For live processes: how far it has come. */
	struct tree tree;
	size_t process, thread;
};

static json_t *json_text(const char *text)
{
	AUTO(free) char *escaped = text && *text ? text_escape(text, strlen(text)) : NULL;

	return escaped ? json_string(escaped) : json_null();
}

static json_t *json_nonzero(json_int_t number)
{
	return number ? json_integer(number) : json_null();
}

static void add_process(struct snapshot *snapshot, pid_t pid, const char *name,
			const struct module *program, int signal)
{
	snapshot->threads = json_array();
	json_array_append_new(snapshot->processes,
			      json_pack("{si so so so so}", "pid", pid, "name", json_text(name),
					"program",
					json_text(program ? image_path(program->image) : NULL),
					"signal", json_text(signal ? strsignal(signal) : NULL),
					"threads", snapshot->threads));
}

static void keep_frames(struct snapshot *snapshot, const struct stack *stack, json_t *into)
{
	struct kept_stack *kept = VEC_PUSH(snapshot->stacks);

	kept->into = into;
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct frame *frame = &stack->frames.items[i];
		const struct module *module = frame->module;

		*VEC_PUSH(kept->frames) =
			(struct kept_frame){ *frame, module ? module->binary : NULL,
					     module ? frame->address - module->bias : 0 };
		if (module)
			module->binary->users++;
	}
}

/* The stack is the capturer's, unless there is a `failure`. */
static void add_thread(struct snapshot *snapshot, pid_t tid, const char *name, const char *state,
		       const char *failure)
{
	static const struct stack none;
	const struct stack *stack = failure ? &none : &snapshot->capturer.stack;
	json_t *frames = json_array();

	const struct labels *labels = &stack->labels;
	const char *vm_name = labels_get(labels, LABEL_THREAD_NAME);

	keep_frames(snapshot, stack, frames);
	json_array_append_new(snapshot->threads,
			      json_pack("{so so so so so so so so}", "tid", json_nonzero(tid),
					"name", json_text(vm_name ? vm_name : name), "state",
					json_text(state), "runtime",
					json_text(labels_get(labels, LABEL_RUNTIME)), "vm_state",
					json_text(labels_get(labels, LABEL_VM_STATE)), "wait",
					json_text(labels_get(labels, LABEL_WAIT)), "error",
					json_text(failure), "frames", frames));
}

static void add_tasks(struct snapshot *snapshot, struct target *target)
{
	struct vm_tasks tasks = { 0 };

	capture_list_tasks(&snapshot->capturer, target, &tasks);
	for (size_t i = 0; i < tasks.all.count; i++) {
		capture_task(&snapshot->capturer, target, &tasks.all.items[i]);
		add_thread(snapshot, 0, NULL, tasks.all.items[i].state, NULL);
	}
	free(tasks.all.items);
}

static json_t *describe_frame(const struct kept_frame *kept, struct native_source source,
			      bool inlined)
{
	static const char *const kinds[] = {
		[FUNCTION_NATIVE] = "native",
		[FUNCTION_LUA] = "lua",
		[FUNCTION_RUBY] = "ruby",
		[FUNCTION_MARKER] = "marker",
	};
	char address[24];

	snprintf(address, sizeof address, "0x%" PRIx64, kept->frame.address);
	return json_pack("{so ss so so sb sb so so}", "name", json_text(source.function->name),
			 "kind", kinds[source.function->kind], "file",
			 json_text(source.function->file), "line", json_nonzero(source.line),
			 "compiled", kept->frame.compiled, "inlined", inlined, "binary",
			 json_text(kept->binary ? image_path(kept->binary->image) : NULL),
			 "address", json_text(kept->binary ? address : NULL));
}

static void describe_stack(struct catalog *catalog, const struct kept_stack *stack)
{
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct kept_frame *kept = &stack->frames.items[i];
		struct native_source plain = { kept->frame.function, kept->frame.line };
		const struct native_name *name =
			kept->binary ? native_sources_at(catalog, kept->binary, kept->file_address)
				     : NULL;
		size_t count = name ? name->count : 1;

		for (size_t k = 0; k < count; k++)
			json_array_append_new(stack->into,
					      describe_frame(kept, name ? name->sources[k] : plain,
							     k + 1 < count));
		if (kept->binary)
			binaries_release(&catalog->binaries, kept->binary);
	}
}

static void snapshot_init(struct snapshot *snapshot, struct catalog *catalog,
			  const struct sample_options *options)
{
	snapshot->catalog = catalog;
	snapshot->processes = json_array();
	capturer_init(&snapshot->capturer, &options->capture);
}

static json_t *snapshot_finish(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->stacks.count; i++) {
		describe_stack(snapshot->catalog, &snapshot->stacks.items[i]);
		free(snapshot->stacks.items[i].frames.items);
	}
	free(snapshot->stacks.items);
	capturer_deinit(&snapshot->capturer);
	return snapshot->processes;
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

static void capture_thread(struct snapshot *snapshot, struct tracer *tracer,
			   struct tree_process *process, struct tree_thread *thread)
{
	struct sighting sighting = { 0 };
	enum capture_result result = capture_live(&snapshot->capturer, tracer, &process->target,
						  &thread->thread, CAPTURE_WHOLE, &sighting);
	struct proc_stat stat = sighting.stat;

	if (result == CAPTURE_DONE)
		add_thread(snapshot, thread->thread.task.tid, stat.name, state_name(stat.state),
			   NULL);
	else if (task_read_stat(&thread->thread.task, &stat))
		add_thread(snapshot, thread->thread.task.tid, stat.name, state_name(stat.state),
			   result == CAPTURE_REFUSED ? "lspy may not stop it"
						     : "it did not hold still");
}

/* Goes on from where the last tracer left off. */
static void capture_processes(struct tracer *tracer, void *context)
{
	struct snapshot *snapshot = context;

	for (; snapshot->process < snapshot->tree.processes.count; snapshot->process++) {
		struct tree_process *process = snapshot->tree.processes.items[snapshot->process];

		if (!snapshot->thread)
			add_process(snapshot, process->target.pid, process->name,
				    target_program(&process->target), 0);
		while (snapshot->thread < process->threads.count) {
			capture_thread(snapshot, tracer, process,
				       process->threads.items[snapshot->thread++]);
			if (tracer->spent)
				return;
		}
		add_tasks(snapshot, &process->target);
		snapshot->thread = 0;
	}
}

json_t *snapshot_live(struct catalog *catalog, struct sample_options *options, struct err *err)
{
	struct snapshot snapshot = { 0 };
	json_t *processes = NULL;

	if (tree_init(&snapshot.tree, catalog, err) &&
	    session_attach(&snapshot.tree, options, err)) {
		snapshot_init(&snapshot, catalog, options);
		while (snapshot.process < snapshot.tree.processes.count)
			tracer_run(capture_processes, &snapshot);
		processes = snapshot_finish(&snapshot);
	}
	tree_deinit(&snapshot.tree);
	return processes;
}

json_t *snapshot_core(struct catalog *catalog, const struct sample_options *options,
		      const char *path, const char *sysroot, struct err *err)
{
	AUTO(core_destroy) struct core *core = core_open(path, &catalog->notices, err);
	struct snapshot snapshot = { 0 };
	struct target target;

	if (!core)
		return NULL;
	for (size_t i = 0; i < options->debug_dirs.count; i++)
		*VEC_PUSH(catalog->debug_dirs) = options->debug_dirs.items[i];
	core->space = &target.space;
	target_init_fixed(&target, catalog, core->pid, &core->memory, &core->maps, sysroot);
	snapshot_init(&snapshot, catalog, options);

	const struct mapping *code = space_mapping_at(core->space, core->entry);
	add_process(&snapshot, core->pid, core->name, code ? code->module : NULL, core->signal);
	for (size_t i = 0; i < core->threads.count; i++) {
		struct core_thread *saved = &core->threads.items[i];
		struct thread thread;

		thread_init(&thread, core->pid, saved->tid);
		thread.inner_tid = saved->tid;
		capture_still(&snapshot.capturer, &target, &thread, &saved->state);
		add_thread(&snapshot, saved->tid, NULL, NULL, NULL);
		thread_deinit(&thread);
	}
	add_tasks(&snapshot, &target);

	json_t *processes = snapshot_finish(&snapshot);
	target_deinit(&target);
	return processes;
}
