#include "formats/dump.h"

#include <inttypes.h>
#include <jansson.h>

#include "formats/view.h"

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

static json_t *thread_to_json(const struct dump_thread *thread)
{
	json_t *frames = json_array();

	for (size_t i = 0; i < thread->frames.count; i++)
		json_array_append_new(frames, frame_to_json(&thread->frames.items[i]));
	return json_pack("{so ss? ss? ss? ss? ss? ss? so}", "tid", number_or_null(thread->tid),
			 "name", thread->name, "state", thread->state, "runtime", thread->runtime,
			 "vm_state", thread->vm_state, "wait", thread->wait, "error", thread->error,
			 "frames", frames);
}

static json_t *process_to_json(const struct dump_process *process)
{
	json_t *threads = json_array();

	for (size_t i = 0; i < process->threads.count; i++)
		json_array_append_new(threads, thread_to_json(&process->threads.items[i]));
	return json_pack("{si ss? ss? ss? ss? so}", "pid", process->pid, "name", process->name,
			 "title", process->title, "program", process->program, "signal",
			 process->signal, "threads", threads);
}

void dump_write_json(FILE *out, const struct dump *dump)
{
	json_t *processes = json_array();

	for (size_t i = 0; i < dump->processes.count; i++)
		json_array_append_new(processes, process_to_json(&dump->processes.items[i]));
	json_dumpf(processes, out, JSON_INDENT(2));
	putc('\n', out);
	json_decref(processes);
}
