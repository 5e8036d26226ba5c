#include "formats/dump.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/table.h"
#include "formats/view.h"

#define MS_PER_SECOND 1000.0

enum {
	AGE_DIGITS = 12,
};

/* Thousands of tasks mostly have a few stacks, and each of those is built once. */
struct built_stack {
	uint64_t digest;
	json_t *frames;
};

struct builder {
	const struct dump *dump;
	struct table stacks;
};

static json_t *number_or_null(json_int_t number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *frame_to_json(const struct dump_frame *frame)
{
	AUTO(free) char *address = frame->binary ? xasprintf("0x%" PRIx64, frame->address) : NULL;

	return json_pack("{ss? ss ss? so sb sb ss? ss?}", "name", frame->name, "kind",
			 view_kind_name(frame->kind), "file", frame->file, "line",
			 number_or_null(frame->line), "compiled", frame->compiled, "inlined",
			 frame->inlined, "binary", frame->binary, "address", address);
}

static json_t *locals_to_json(const struct dump_thread *thread, const struct dump_frame *frame)
{
	json_t *locals = json_array();

	for (size_t i = frame->first_local; i < frame->first_local + frame->local_count; i++) {
		const struct dump_local *local = &thread->locals.items[i];

		json_array_append_new(locals,
				      json_pack("{ss? ss? sb}", "name", local->name, "value",
						local->value, "argument", local->is_argument));
	}
	return locals;
}

static json_t *frames_to_json(struct builder *builder, const struct dump_thread *thread)
{
	struct built_stack key = { .digest = dump_stack_digest(thread) };
	struct built_stack *stack =
		table_at(&builder->stacks, table_intern(&builder->stacks, &key));

	if (stack->frames)
		return json_incref(stack->frames);
	stack->frames = json_array();
	for (size_t i = 0; i < thread->frames.count; i++) {
		json_t *frame = frame_to_json(&thread->frames.items[i]);

		if (builder->dump->has_locals)
			json_object_set_new(frame, "locals",
					    locals_to_json(thread, &thread->frames.items[i]));
		json_array_append_new(stack->frames, frame);
	}
	return stack->frames;
}

static void add_request(json_t *object, const struct dump_thread *thread)
{
	json_t *age = thread->age_ms < 0 ? NULL : json_real((double)thread->age_ms / MS_PER_SECOND);

	json_object_update_new(object, json_pack("{ss? ss? ss? so?}", "endpoint", thread->endpoint,
						 "method", thread->method, "path", thread->path,
						 "age", age));
}

static json_t *thread_to_json(const struct dump_thread *thread)
{
	return json_pack("{so ss? ss? ss? ss? ss? ss? ss? ss?}", "tid", number_or_null(thread->tid),
			 "name", thread->name, "state", thread->state, "runtime", thread->runtime,
			 "vm_state", thread->vm_state, "wait", thread->wait, "call", thread->call,
			 "waits_on", thread->waits_on, "error", thread->error);
}

static json_t *task_to_json(const struct dump_thread *task)
{
	return json_pack("{ss? ss?}", "name", task->name, "runtime", task->runtime);
}

static json_t *list_to_json(struct builder *builder, const dump_threads *threads,
			    json_t *(*to_json)(const struct dump_thread *thread))
{
	json_t *list = json_array();

	for (size_t i = 0; i < threads->count; i++) {
		json_t *object = to_json(&threads->items[i]);

		add_request(object, &threads->items[i]);
		json_object_set_new(object, "frames", frames_to_json(builder, &threads->items[i]));
		json_array_append_new(list, object);
	}
	return list;
}

static json_t *process_to_json(struct builder *builder, const struct dump_process *process)
{
	json_t *object = json_pack("{si ss? ss? ss? ss? so}", "pid", process->pid, "name",
				   process->name, "title", process->title, "program",
				   process->program, "signal", process->signal, "threads",
				   list_to_json(builder, &process->threads, thread_to_json));

	if (builder->dump->has_tasks) {
		json_object_set_new(object, "tasks",
				    list_to_json(builder, &process->tasks, task_to_json));
		json_object_set_new(object, "missed_tasks",
				    json_integer((json_int_t)process->missed_tasks));
	}
	return object;
}

void dump_write_json(FILE *out, const struct dump *dump)
{
	struct builder builder = { dump, TABLE_OF(struct built_stack, frames) };
	json_t *processes = json_array();

	for (size_t i = 0; i < dump->processes.count; i++)
		json_array_append_new(processes,
				      process_to_json(&builder, &dump->processes.items[i]));
	json_dumpf(processes, out, JSON_INDENT(2) | JSON_REAL_PRECISION(AGE_DIGITS));
	putc('\n', out);
	json_decref(processes);
	table_deinit(&builder.stacks);
}
