/* doctor.c - `lspy doctor`: the real attach steps, one by one, with what blocks them. */
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>

#include "base/text.h"
#include "remote/process/denial.h"
#include "remote/process/kernel.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/snapshots/trial.h"

struct doctor {
	struct catalog catalog;
	struct tree tree;
	struct capturer capturer;
};

static void PRINTF_LIKE(2) report(const char *verdict, const char *format, ...)
{
	char line[1536];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);

	AUTO(free) char *escaped = text_escape(line, strlen(line));
	printf("%-8s %s\n", verdict, escaped);
}

static int report_error(const char *verdict, struct err *err)
{
	report(verdict, "%s", err->cause);
	for (char *rest = err->hint, *line; (line = strsep(&rest, "\n")) && *line;)
		report("", "%s", line);
	return (int)err->kind;
}

static void report_lack(enum kernel_feature feature)
{
	AUTO(free) char *lack = kernel_describe_lack(feature);
	struct err err;

	err_set(&err, "%s", lack);
	if (kernel_answer(feature) == KERNEL_FILTERED)
		denial_hint_seccomp(&err, kernel_feature_name(feature));
	report_error("limited", &err);
}

static void report_kernel(void)
{
	for (enum kernel_feature feature = 0; feature < KERNEL_FEATURE_COUNT; feature++)
		if (kernel_has(feature))
			report("ok", "the kernel offers %s", kernel_feature_name(feature));
	for (enum kernel_feature feature = 0; feature < KERNEL_FEATURE_COUNT; feature++)
		if (!kernel_has(feature))
			report_lack(feature);
}

static void report_rights(void)
{
	struct rights rights = rights_of_lspy();

	if (rights.has_cap_sys_ptrace)
		report("ok",
		       "you have CAP_SYS_PTRACE, so other users' processes can be profiled too");
	else
		report("ok",
		       "without CAP_SYS_PTRACE, you can profile processes of user %u and group %u",
		       getuid(), getgid());

	if (rights.yama_scope <= 0 || (rights.has_cap_sys_ptrace && rights.yama_scope < 3))
		report("ok", "Yama is not in the way");
	else if (rights.yama_scope == 1)
		report("limited", "Yama (ptrace_scope 1) allows `lspy record -- COMMAND`; -p needs "
				  "sudo or CAP_SYS_PTRACE");
}

static void report_runtimes(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++) {
		const struct vm *vm = target->vms.items[i];

		report("ok", "runtime %s (%s) in %s", vm->runtime->name, vm->layout.version,
		       image_path(vm->module->image));
	}
	if (!target->vms.count)
		report("limited",
		       "no LuaJIT, Lua or Ruby was found in it, so the profile will be native");
	for (size_t i = 0; i < target->catalog->notices.texts.count; i++)
		report("limited", "%s", target->catalog->notices.texts.items[i]);
}

/* Often enough for holds that keep failing to be given up, with the reason. */
static enum capture_result try_sampling(struct doctor *doctor, struct tree_process *process)
{
	enum capture_result result = CAPTURE_MOVED;

	for (int i = 0; i <= TRACER_FAILURES_IN_A_ROW_MAX; i++) {
		bool had_given_up = tracer_obstacle();

		result = trial_capture(&doctor->capturer, process);
		if (result == CAPTURE_DONE && (had_given_up || !tracer_has_just_failed()))
			break;
	}
	return result;
}

static int examine_process(struct doctor *doctor, pid_t pid, bool is_probe)
{
	const struct stack *stack = &doctor->capturer.stack;
	struct err err;

	if (!tree_attach(&doctor->tree, pid, true, &err))
		return report_error("blocked", &err);

	struct tree_process *process = doctor->tree.processes.items[0];
	AUTO(close) int syscall_file = proc_open("%d/syscall", process->target.live.tid);
	enum capture_result sampled = try_sampling(doctor, process);

	if (!is_probe) {
		report("ok", "process %d (%s) can be read", process->target.pid, process->name);
		report_runtimes(&process->target);
	}
	if (syscall_file < 0 && kernel_has(KERNEL_SYSCALL))
		report("limited", "--idle cannot see into every sleeping thread: run lspy as the "
				  "target's user, or add CAP_DAC_READ_SEARCH");
	/* For a process of the user's, this was among the notices. */
	if (is_probe && tracer_obstacle())
		report("limited", "%s: only --nonblocking works", tracer_obstacle());
	if (sampled != CAPTURE_DONE) {
		report("blocked",
		       "no thread could be sampled; if it is exiting or being traced, try again");
		return sampled == CAPTURE_REFUSED ? ERR_DENIED : ERR_FAILED;
	}
	if (stack->status == WALK_OK)
		report("ok", "a sample of %s gave a whole stack of %zu frames",
		       is_probe ? "a test process" : "it", stack->frames.count);
	else
		report("limited", "a sample of %s was cut short: %s",
		       is_probe ? "a test process" : "it", walk_status_text(stack->status));
	return 0;
}

/* A child that spins for a few seconds at most. */
static int examine_probe(struct doctor *doctor)
{
	pid_t probe = fork();
	struct err err;

	if (!probe)
		for (time_t end = time(NULL) + 10;;)
			if (time(NULL) > end)
				_exit(0);
	if (probe < 0) {
		err_errno(&err, "cannot start a test process");
		return report_error("blocked", &err);
	}

	int status = examine_process(doctor, probe, true);
	kill(probe, SIGKILL);
	waitpid(probe, NULL, 0);
	return status;
}

static bool parse(int argc, char **argv, pid_t *pid, struct err *err)
{
	option_table table = { 0 };

	*VEC_PUSH(table) =
		(struct option_row){ "-p, --pid PID", "the process that you want to profile",
				     .take = options_take_one_pid, pid };
	if (!command_parse(&doctor_command, &table, argc, argv, err))
		return false;
	if (argc - optind > !*pid)
		return err_set_kind(err, ERR_USAGE, "doctor examines one process at a time");
	return optind == argc || options_take_one_pid(pid, argv[optind], err);
}

static int run(int argc, char **argv)
{
	struct doctor doctor;
	struct err err;
	pid_t pid = 0;
	int status;

	if (!parse(argc, argv, &pid, &err))
		return say_error(&err);
	catalog_init(&doctor.catalog);
	if (tree_init(&doctor.tree, &doctor.catalog, &err)) {
		report_kernel();
		report_rights();
		capturer_init(&doctor.capturer,
			      &(struct capture_options){ .max_depth = 4096,
							 .nonblocking = !kernel_allows_stops() });
		status = pid ? examine_process(&doctor, pid, false) : examine_probe(&doctor);
		capturer_deinit(&doctor.capturer);
	} else {
		status = report_error("blocked", &err);
	}
	tree_deinit(&doctor.tree);
	catalog_deinit(&doctor.catalog);
	return status;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "show what blocks profiling here, and the smallest fix",
	.usage =
		"Usage: lspy doctor [-p PID]\n"
		"\n"
		"Goes through the steps of attaching, and takes one sample. For each thing in the\n"
		"way it gives the smallest fix for a shell, Docker and Kubernetes. Without -p it\n"
		"uses a test process of its own. It exits with 0 if profiling is possible.\n",
	.ending = "Examples:\n"
		  "  lspy doctor\n"
		  "  lspy doctor -p 4121\n",
	.run = run,
};
