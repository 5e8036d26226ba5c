#include "formats/dump.h"

#include <inttypes.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "formats/view/view.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[m"

#define MS_PER_SECOND 1000.0

enum {
	TASK_LINES_MAX = 5,
};

struct writer {
	FILE *out;
	bool colour;
	struct strpool stacks; /* as they are printed: two are equal if they look it */
	struct table printed;  /* of struct first_use */
};

/* Where a stack was printed, so that later processes can refer to it. */
struct first_use {
	const char *stack;
	int pid, tid;
};

/* The threads or tasks of one process that have the same stack. */
struct group {
	const char *stack;
	VEC(const struct dump_thread *) threads;
	size_t count; /* one of those may stand for many tasks */
};

static void write_if_known(FILE *out, const char *before, const char *text, const char *after)
{
	if (text)
		fprintf(out, "%s%s%s", before, text, after);
}

static void write_frame(FILE *out, const struct dump_frame *frame, bool colour)
{
	bool named_after_binary = frame->name && strstr(frame->name, "+0x");

	fputs("    ", out);
	if (colour)
		fputs(profile_is_script(frame->kind) ? BOLD : DIM, out);
	fprintf(out, "%-6s  ", view_kind_name(frame->kind));
	write_if_known(out, "", frame->short_name, "");
	write_if_known(out, "  ", frame->short_file, "");
	if (frame->file && frame->line)
		fprintf(out, ":%" PRId64, frame->line);
	if (frame->binary && !frame->file && !named_after_binary)
		fprintf(out, "  %s", path_base(frame->binary));
	if (frame->compiled)
		fputs("  [jit]", out);
	else if (frame->inlined)
		fputs("  [inlined]", out);
	fputs(colour ? PLAIN "\n" : "\n", out);
}

static void write_locals(FILE *out, const struct dump_stack *stack, const struct dump_frame *frame)
{
	static const char *const kinds[] = {
		[DUMP_PLAIN] = "local",
		[DUMP_ARGUMENT] = "arg",
		[DUMP_VARARGS] = "arg",
		[DUMP_OUTER] = "outer",
	};

	for (size_t i = frame->first_local; i < frame->first_local + frame->local_count; i++) {
		const struct dump_local *local = &stack->locals.items[i];

		fprintf(out, "              %-5s  ", kinds[local->kind]);
		write_if_known(out, "", local->name, "");
		fprintf(out, " = %s\n", local->value ? local->value : "(unknown)");
	}
}

static const char *stack_text(struct writer *writer, const struct dump_thread *thread)
{
	const struct dump_stack *stack = thread->stack;
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	write_if_known(out, "    no stack: ", thread->error, "\n");
	if (!thread->error && !stack->frames.count)
		fputs("    no frame of the application\n", out);
	for (size_t i = 0; i < stack->frames.count; i++) {
		write_frame(out, &stack->frames.items[i], writer->colour);
		write_locals(out, stack, &stack->frames.items[i]);
	}
	fclose(out);
	return strpool_intern(&writer->stacks, text);
}

static void write_request(FILE *out, const struct dump_thread *thread)
{
	bool repeats_name = thread->endpoint == thread->name;

	if (thread->method || thread->path || (thread->endpoint && !repeats_name))
		putc(',', out);
	write_if_known(out, " ", thread->method, "");
	write_if_known(out, " ", thread->path, "");
	if (!repeats_name)
		write_if_known(out, thread->path ? " at " : " ", thread->endpoint, "");
	write_if_known(out, ", phase ", thread->phase, "");
	write_if_known(out, ", peer ", thread->waits_on ? NULL : thread->peer, "");
	for (size_t i = 0; i < CHOSEN_LABELS_MAX; i++)
		if (thread->chosen[i].value)
			fprintf(out, ", %s=%s", thread->chosen[i].key, thread->chosen[i].value);
	if (thread->age_ms >= 0)
		fprintf(out, ", %.1f s old", (double)thread->age_ms / MS_PER_SECOND);
}

static void write_identity(FILE *out, const char *before, const struct dump_thread *thread)
{
	fputs(before, out);
	if (thread->tid)
		fprintf(out, " %d", thread->tid);
	write_if_known(out, " \"", thread->name, "\"");
}

static void write_thread_line(FILE *out, const struct dump_process *process,
			      const struct dump_thread *thread)
{
	write_identity(out, "Thread", thread);
	write_if_known(out, " (", thread->state, ")");
	write_if_known(out, ", ", thread->runtime, "");
	write_if_known(out, ": ", thread->vm_state, "");
	write_if_known(out, ", waiting: ", thread->wait, "");
	if (thread->holder)
		write_identity(out, ", held by thread", dump_holder(process, thread));
	write_request(out, thread);
	write_if_known(out, ", in ", thread->call, "");
	write_if_known(out, " on ", thread->waits_on, "");
	putc('\n', out);
	write_if_known(out, "    query   ", thread->query, "\n");
}

static bool is_outside_application(const struct dump_thread *thread)
{
	return !thread->error && !thread->stack->frames.count;
}

/* Under --app, a server's idle threads would bury the few that matter, so they are only counted. */
static void write_outside_threads(FILE *out, const struct dump_process *process,
				  const struct group *group)
{
	size_t idle = 0;

	putc('\n', out);
	for (size_t i = 0; i < group->threads.count; i++) {
		const struct dump_thread *thread = group->threads.items[i];
		bool sleeps = thread->state && !strcmp(thread->state, "sleeping");

		if (sleeps && !thread->endpoint && !thread->method && !thread->holder &&
		    !thread->query)
			idle++;
		else
			write_thread_line(out, process, thread);
	}
	if (idle < group->threads.count)
		fputs(group->stack, out);
	if (idle)
		fprintf(out,
			"%zu thread%s asleep with no request and no frame of the application\n",
			idle, idle == 1 ? " is" : "s are");
}

static void write_group(struct writer *writer, const struct dump_process *process,
			const struct group *group)
{
	const struct dump_thread *first = group->threads.items[0];
	struct first_use use = { group->stack, process->pid, first->tid };
	uint32_t earlier = table_find(&writer->printed, &use);
	FILE *out = writer->out;

	putc('\n', out);
	if (group->threads.count > 1)
		fprintf(out, "%zu threads%s:\n", group->threads.count,
			first->stack->frames.count ? " with the same stack" : "");
	for (size_t i = 0; i < group->threads.count; i++)
		write_thread_line(out, process, group->threads.items[i]);
	if (earlier) {
		const struct first_use *other = table_at(&writer->printed, earlier);

		fprintf(out, "    the same stack as thread %d of process %d\n", other->tid,
			other->pid);
		return;
	}
	fputs(group->stack, out);
	if (first->tid && first->stack->frames.count)
		table_intern(&writer->printed, &use);
}

static int compare_ages(const void *left, const void *right)
{
	int64_t a = (*(const struct dump_thread *const *)left)->age_ms;
	int64_t b = (*(const struct dump_thread *const *)right)->age_ms;

	return (a < b) - (a > b);
}

static void write_task_line(FILE *out, const struct dump_thread *task)
{
	fputs("Task", out);
	write_if_known(out, " \"", task->name, "\"");
	write_if_known(out, ", ", task->runtime, "");
	write_request(out, task);
	putc('\n', out);
}

/* The oldest few, unless there is nothing to tell them apart. */
static void write_task_lines(FILE *out, const struct group *group)
{
	size_t count = group->count, shown = 0;

	VEC_SORT(group->threads, compare_ages);
	for (size_t i = 0; i < group->threads.count; i++) {
		const struct dump_thread *task = group->threads.items[i];

		if (count > 1 && !task->name && !task->endpoint)
			continue;
		for (size_t k = 0; k < task->count && shown < TASK_LINES_MAX; k++, shown++)
			write_task_line(out, task);
	}
	if (shown && shown < count)
		fprintf(out, "... and %zu more\n", count - shown);
}

static void write_task_group(FILE *out, const struct group *group)
{
	putc('\n', out);
	if (group->count > 1)
		fprintf(out, "%zu tasks with the same stack:\n", group->count);
	write_task_lines(out, group);
	fputs(group->stack, out);
}

static int compare_sizes(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	if (a->count != b->count)
		return a->count < b->count ? 1 : -1;
	return strcmp(a->stack, b->stack);
}

/* Threads stay in their order.  Of tasks, the commonest stack comes first. */
static void write_groups(struct writer *writer, const struct dump_process *process,
			 const dump_threads *threads, bool are_tasks)
{
	AUTO(table_deinit) struct table groups = TABLE_OF(struct group, threads);
	const struct group *outside = NULL;

	for (size_t i = 0; i < threads->count; i++) {
		const struct dump_thread *thread = &threads->items[i];
		struct group key = { .stack = stack_text(writer, thread) };
		struct group *group = table_get_or_add(&groups, &key);

		*VEC_PUSH(group->threads) = thread;
		group->count += thread->count;
	}
	if (are_tasks)
		table_sort(&groups, compare_sizes);
	for (uint32_t id = 1; id <= groups.count; id++) {
		struct group *group = table_at(&groups, id);

		if (are_tasks)
			write_task_group(writer->out, group);
		else if (is_outside_application(group->threads.items[0]))
			outside = group;
		else
			write_group(writer, process, group);
	}
	if (outside)
		write_outside_threads(writer->out, process, outside);
	for (uint32_t id = 1; id <= groups.count; id++)
		free(((struct group *)table_at(&groups, id))->threads.items);
}

static void write_task_count(FILE *out, const struct dump_process *process)
{
	size_t count = 0;

	for (size_t i = 0; i < process->tasks.count; i++)
		count += process->tasks.items[i].count;
	fprintf(out, "\n%zu suspended task%s", count, count == 1 ? "" : "s");
	if (process->missed_tasks)
		fprintf(out, ", and %zu that did not hold still", process->missed_tasks);
	putc('\n', out);
}

static void write_process(struct writer *writer, const struct dump_process *process, bool has_tasks)
{
	FILE *out = writer->out;

	fprintf(out, "Process %d", process->pid);
	write_if_known(out, " \"", process->title ? process->title : process->name, "\"");
	write_if_known(out, ": ", process->program, "");
	write_if_known(out, "\nSignal: ", process->signal, "");
	putc('\n', out);
	write_groups(writer, process, &process->threads, false);
	if (has_tasks)
		write_task_count(out, process);
	write_groups(writer, process, &process->tasks, true);
}

/* The innermost line of the application's. */
static void write_place(FILE *out, const struct dump_stack *stack)
{
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct dump_frame *frame = &stack->frames.items[i];

		if (frame->is_own) {
			fprintf(out, " at %s:%" PRId64, frame->short_file, frame->line);
			return;
		}
	}
}

static void write_deadlocks(FILE *out, const struct dump_process *process)
{
	for (size_t i = 0; i < process->deadlocks.count; i++) {
		const struct dump_thread *first =
			&process->threads.items[process->deadlocks.items[i] - 1];
		const struct dump_thread *thread = first;

		fprintf(out, "Deadlock in process %d:\n", process->pid);
		do {
			write_identity(out, "    thread", thread);
			write_if_known(out, " (", thread->endpoint, ")");
			fputs(" waits", out);
			write_place(out, thread->stack);
			thread = dump_holder(process, thread);
			write_identity(out, " for a lock held by thread", thread);
			putc('\n', out);
		} while (thread != first);
		putc('\n', out);
	}
}

void dump_write_text(FILE *out, const struct dump *dump, bool colour)
{
	struct writer writer = { out, colour, .printed = TABLE_OF(struct first_use, pid) };

	for (size_t i = 0; i < dump->processes.count; i++)
		write_deadlocks(out, &dump->processes.items[i]);
	for (size_t i = 0; i < dump->processes.count; i++) {
		if (i)
			putc('\n', out);
		write_process(&writer, &dump->processes.items[i], dump->has_tasks);
	}
	strpool_deinit(&writer.stacks);
	table_deinit(&writer.printed);
}
