/* heap.c - `lspy heap`: what fills the heap of a process or a core file. */
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "remote/process/procfs.h"
#include "remote/target/core.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/cli/slice_options.h"
#include "src/export/draft.h"
#include "src/export/table_output.h"
#include "src/sampling/selection.h"
#include "src/snapshots/heap_profile.h"

#define PROGRESS_EVERY_NS (250 * NS_PER_MS)
#define FULL_BAR "##############################"

struct request {
	struct sample_options options;
	struct core_options core;
	struct outputs outputs;
	int64_t growth_ns;
};

static bool reads_several(const struct request *request)
{
	return request->options.subprocesses || request->options.names.all.count;
}

static bool parse(struct request *request, int argc, char **argv, struct err *err)
{
	struct slice *slice = &request->outputs.slice;
	const struct option_row rows[] = {
		{ "-p, --pid PID", "a running process", .take = options_take_pid,
		  &request->options },
		options_name_row(&request->options),
		{ "-s, --subprocesses", "also its workers, and their descendants",
		  .flag = &request->options.subprocesses },
		{ "--growth T", "read twice, T apart, and show what grew",
		  .duration_ns = &request->growth_ns },
		{ "--by class|pid", "a row for each class or type, or for each process",
		  "class pid", .take = slice_options_take_grouping, slice },
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, rows);
	options_add_core_rows(&table, &request->core);
	table_output_add_rows(&table, &request->outputs);
	*VEC_PUSH(table) = options_quiet_row;
	if (!command_parse(&heap_command, &table, argc, argv, err) ||
	    !options_take_subject(&request->options, &request->core, &heap_command, "read", argc,
				  argv, err))
		return false;
	if (request->options.pids.count > 1)
		return err_set_kind(err, ERR_USAGE,
				    "heap takes one process, and with -s its workers");
	if (request->growth_ns && request->core.path)
		return err_set_kind(err, ERR_USAGE, "--growth needs a running process, not --core");

	const char *by = slice->label ? slice->label : PROFILE_CLASS_LABEL;
	if (strcmp(by, PROFILE_CLASS_LABEL) != 0 &&
	    (strcmp(by, "pid") != 0 || !reads_several(request)))
		return option_reject("--by", by, "class, or with -s or --name pid", err);
	table_output_choose_default(&request->outputs);
	return true;
}

static bool has_worker(pid_t pid)
{
	AUTO(free) char *children = proc_read_file("%d/task/%d/children", pid, pid);
	AUTO(free) char *program = proc_read_link("%d/exe", pid);
	pid_t child;

	for (char *rest = children; rest && program && (child = (pid_t)strtol(rest, &rest, 10));) {
		AUTO(free) char *childs = proc_read_link("%d/exe", child);

		if (childs && !strcmp(childs, program))
			return true;
	}
	return false;
}

/* Among workers there may be a shell, or one that ends meanwhile. */
static bool add_processes(struct heap_profile *heap, struct tree *tree, struct err *err)
{
	struct err later;

	for (size_t i = 0; i < tree->processes.count; i++) {
		struct tree_process *process = tree->processes.items[i];
		struct err *failure = i ? &later : err;
		bool has_vm = process->target.vms.count || process->target.refused.count;

		if (heap_profile_add(heap, &process->target, failure)) {
			if (heap->processes == 1)
				profile_set_program(heap->profile, process->name);
		} else if (failure->kind != ERR_NO_SAMPLES && failure->kind != ERR_NO_PROCESS) {
			*err = *failure;
			return false;
		} else if (has_vm && tree->processes.count > 1) {
			notices_add(&tree->catalog->notices, "%s; it is left out", failure->cause);
		}
	}
	return heap->processes;
}

static bool read_live(const struct request *request, struct heap_profile *heap,
		      struct catalog *catalog, struct err *err)
{
	pid_t pid = reads_several(request) ? 0 : request->options.pids.items[0];
	struct tree tree = { 0 };

	bool is_read = tree_init(&tree, catalog, err) &&
		       selection_take(&tree, &request->options, false, err) &&
		       add_processes(heap, &tree, err);
	if (is_read && pid && has_worker(pid))
		notices_add(&catalog->notices,
			    "process %d has workers, which are not in this; add -s for them", pid);
	tree_deinit(&tree);
	return is_read;
}

static bool read_core(const struct core_options *options, struct heap_profile *heap,
		      struct catalog *catalog, struct err *err)
{
	AUTO(core_destroy) struct core *core = core_open(options->path, err);
	struct target target;

	if (!core)
		return false;
	if (core->is_cut_short)
		return core_reject_cut(options->path, err);
	core->space = &target.space;
	target_init_fixed(&target, catalog, core->pid, &core->memory, &core->maps,
			  options->sysroot ? options->sysroot : "");
	profile_set_program(heap->profile, core->name);

	bool is_read = heap_profile_add(heap, &target, err);
	target_deinit(&target);
	return is_read;
}

static bool read_once(const struct request *request, struct heap_profile *heap, struct err *err)
{
	struct catalog catalog;

	catalog_init(&catalog);

	bool is_read = request->core.path ? read_core(&request->core, heap, &catalog, err)
					  : read_live(request, heap, &catalog, err);
	say_notices(&catalog.notices);
	catalog_deinit(&catalog);
	heap_profile_finish(heap);
	return is_read;
}

/* Ctrl-C ends it early. */
static void wait_with_bar(int64_t ns)
{
	const int width = sizeof FULL_BAR - 1;
	int64_t end = clock_now() + ns;
	sigset_t interrupt, before;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, &before);
	for (int64_t left; (left = end - clock_now()) > 0;) {
		struct timespec pause = clock_timespec(MIN(left, PROGRESS_EVERY_NS));
		int done = (int)((double)width * (double)(ns - left) / (double)ns);

		say_progress("[%-*.*s] %.0f s to go; Ctrl-C reads now", width, done, FULL_BAR,
			     (double)left / NS_PER_SECOND);
		if (sigtimedwait(&interrupt, NULL, &pause) == SIGINT)
			break;
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	say("reading the heap again, after %.1f s",
	    (double)(ns - (end - clock_now())) / NS_PER_SECOND);
}

static bool read_and_save(struct request *request, struct err *err)
{
	struct outputs *outputs = &request->outputs;
	AUTO(heap_profile) struct heap_profile base, heap;

	heap_profile_init(&base, reads_several(request));
	heap_profile_init(&heap, reads_several(request));
	outputs->resident = &heap.resident;
	outputs->base = request->growth_ns ? base.profile : NULL;
	outputs->base_resident = request->growth_ns ? &base.resident : NULL;
	outputs->slice.absolute = request->growth_ns;
	draft_remove_on_signals();
	if (!outputs_check(outputs, err) || (request->growth_ns && !read_once(request, &base, err)))
		return false;
	if (request->growth_ns)
		wait_with_bar(request->growth_ns);
	if (!read_once(request, &heap, err))
		return false;

	/* The summary of one reading has them in its heading. */
	bool are_shown = table_output_is_summary(&request->outputs) && !request->growth_ns;
	for (size_t i = 0; !are_shown && profile_comment(heap.profile, i); i++)
		say("%s", profile_comment(heap.profile, i));
	return outputs_save(outputs, heap.profile, "lspy-heap", err);
}

static int run(int argc, char **argv)
{
	struct request request = { 0 };
	struct err err;

	options_init(&request.options);

	bool is_done = parse(&request, argc, argv, &err) && read_and_save(&request, &err);
	outputs_deinit(&request.outputs);
	options_deinit(&request.options);
	return is_done ? 0 : say_error(&err);
}

const struct command heap_command = {
	.name = "heap",
	.summary = "show what fills the heap of a process, or of a core file",
	.usage = "Usage: lspy heap [options] ([-p] PID | --name RE | --core FILE)\n"
		 "\n"
		 "Splits a process's resident memory, and counts its heap's objects and bytes by\n"
		 "the path that holds them. The process is not stopped. Without -o or -f it\n"
		 "prints a summary.\n",
	.ending = "Examples:\n"
		  "  lspy heap 4121\n"
		  "  lspy heap -s --growth 10m 4121\n"
		  "  lspy heap -o before.pb.gz 4121; sleep 60; lspy heap -o after.pb.gz 4121\n"
		  "  lspy report --diff before.pb.gz after.pb.gz\n",
	.run = run,
};
