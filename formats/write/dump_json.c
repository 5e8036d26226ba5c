#include "formats/dump.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "formats/view/view.h"

#define MS_PER_SECOND 1000.0

enum {
	AGE_DIGITS = 12,
	INDENT = 2,
	PROCESS_DEPTH = 1,
	FIELD_DEPTH,
	THREAD_DEPTH,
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

static void add_locals(json_t *object, const struct dump_stack *stack,
		       const struct dump_frame *frame)
{
	json_t *locals = json_array(), *outer = json_array();

	json_object_set_new(object, "locals", locals);
	json_object_set_new(object, "outer", outer);
	for (size_t i = frame->first_local; i < frame->first_local + frame->local_count; i++) {
		const struct dump_local *local = &stack->locals.items[i];

		if (local->kind == DUMP_VARARGS)
			json_object_set_new(object, "varargs",
					    local->value ? json_string(local->value) : json_null());
		else
			json_array_append_new(local->kind == DUMP_OUTER ? outer : locals,
					      json_pack("{ss? ss? sb}", "name", local->name,
							"value", local->value, "argument",
							local->kind == DUMP_ARGUMENT));
	}
}

static json_t *frames_to_json(const struct dump *dump, const struct dump_stack *stack)
{
	json_t *frames = json_array();

	for (size_t i = 0; i < stack->frames.count; i++) {
		json_t *frame = frame_to_json(&stack->frames.items[i]);

		if (dump->has_locals)
			add_locals(frame, stack, &stack->frames.items[i]);
		json_array_append_new(frames, frame);
	}
	return frames;
}

static void add_request(json_t *object, const struct dump_thread *thread)
{
	json_t *age = thread->age_ms < 0 ? NULL : json_real((double)thread->age_ms / MS_PER_SECOND);
	json_t *labels = json_object();

	for (size_t i = 0; i < CHOSEN_LABELS_MAX && thread->chosen[i].key; i++)
		json_object_set_new(labels, thread->chosen[i].key,
				    thread->chosen[i].value ? json_string(thread->chosen[i].value)
							    : json_null());
	json_object_update_new(object,
			       json_pack("{ss? ss? ss? so? ss? ss? ss? so}", "endpoint",
					 thread->endpoint, "method", thread->method, "path",
					 thread->path, "age", age, "phase", thread->phase, "peer",
					 thread->peer, "query", thread->query, "labels", labels));
}

static json_t *thread_to_json(const struct dump_process *process, const struct dump_thread *thread)
{
	const struct dump_thread *holder = dump_holder(process, thread);

	return json_pack("{so ss? ss? ss? ss? ss? so ss? ss? ss?}", "tid",
			 number_or_null(thread->tid), "name", thread->name, "state", thread->state,
			 "runtime", thread->runtime, "vm_state", thread->vm_state, "wait",
			 thread->wait, "blocked_by", number_or_null(holder ? holder->tid : 0),
			 "call", thread->call, "waits_on", thread->waits_on, "error",
			 thread->error);
}

static json_t *task_to_json(const struct dump_process *process, const struct dump_thread *task)
{
	(void)process;
	return json_pack("{ss? ss?}", "name", task->name, "runtime", task->runtime);
}

/* Frees `json`.  The text has a line break before it, and is indented to that depth. */
static char *format_nested(json_t *json, int depth, size_t flags)
{
	AUTO(free)
	char *plain =
		json_dumps(json, flags | JSON_INDENT(INDENT) | JSON_REAL_PRECISION(AGE_DIGITS));
	char *nested = NULL;
	size_t size;
	FILE *out = xopen_memstream(&nested, &size);

	json_decref(json);
	if (!plain)
		out_of_memory();
	for (char *rest = plain, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			fprintf(out, "\n%*s%s", depth * INDENT, "", line);
	fclose(out);
	return nested;
}

static void end_list(FILE *out, size_t count, int depth)
{
	if (count)
		fprintf(out, "\n%*s", depth * INDENT, "");
	putc(']', out);
}

/* One at a time: as a tree of JSON values, 100,000 tasks would take more memory than the dump. */
static void write_list(FILE *out, const struct dump *dump, const struct dump_process *process,
		       const char *key, const dump_threads *threads,
		       json_t *(*to_json)(const struct dump_process *process,
					  const struct dump_thread *thread))
{
	fprintf(out, ",\n%*s\"%s\": [", FIELD_DEPTH * INDENT, "", key);
	for (size_t i = 0; i < threads->count; i++) {
		const struct dump_thread *thread = &threads->items[i];
		json_t *object = to_json(process, thread);

		add_request(object, thread);
		json_object_set_new(object, "frames", frames_to_json(dump, thread->stack));

		AUTO(free) char *text = format_nested(object, THREAD_DEPTH, 0);
		for (size_t k = 0; k < thread->count; k++)
			fprintf(out, "%s%s", i || k ? "," : "", text);
	}
	end_list(out, threads->count, FIELD_DEPTH);
}

static json_t *deadlocks_to_json(const struct dump_process *process)
{
	json_t *cycles = json_array();

	for (size_t i = 0; i < process->deadlocks.count; i++) {
		const struct dump_thread *first =
			&process->threads.items[process->deadlocks.items[i] - 1];
		const struct dump_thread *thread = first;
		json_t *cycle = json_array();

		do {
			json_array_append_new(cycle, number_or_null(thread->tid));
			thread = dump_holder(process, thread);
		} while (thread != first);
		json_array_append_new(cycles, cycle);
	}
	return cycles;
}

static void write_process(FILE *out, const struct dump *dump, const struct dump_process *process)
{
	json_t *object =
		json_pack("{si ss? ss? ss? ss? so}", "pid", process->pid, "name", process->name,
			  "title", process->title, "program", process->program, "signal",
			  process->signal, "deadlocks", deadlocks_to_json(process));
	AUTO(free) char *fields = format_nested(object, PROCESS_DEPTH, JSON_EMBED);

	fprintf(out, "\n%*s{%s", PROCESS_DEPTH * INDENT, "", fields);
	write_list(out, dump, process, "threads", &process->threads, thread_to_json);
	if (dump->has_tasks) {
		write_list(out, dump, process, "tasks", &process->tasks, task_to_json);
		fprintf(out, ",\n%*s\"missed_tasks\": %zu", FIELD_DEPTH * INDENT, "",
			process->missed_tasks);
	}
	fprintf(out, "\n%*s}", PROCESS_DEPTH * INDENT, "");
}

void dump_write_json(FILE *out, const struct dump *dump)
{
	putc('[', out);
	for (size_t i = 0; i < dump->processes.count; i++) {
		if (i)
			putc(',', out);
		write_process(out, dump, &dump->processes.items[i]);
	}
	end_list(out, dump->processes.count, 0);
	putc('\n', out);
}
