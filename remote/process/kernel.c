#include "remote/process/kernel.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/guard.h"
#include "remote/process/procfs.h"

static struct {
	bool is_probed;
	bool has_filter; /* a seccomp filter applies to lspy */
	bool copies_descriptors;
	enum kernel_answer answers[KERNEL_FEATURE_COUNT];
} kernel;

/* The calls are aimed at no process, so a kernel that has them can only say ESRCH. */
static enum kernel_answer judge_call(void)
{
	if (errno == ESRCH)
		return KERNEL_OFFERED;
	return errno == ENOSYS || !kernel.has_filter ? KERNEL_MISSING : KERNEL_FILTERED;
}

static enum kernel_answer call_ptrace(void)
{
	ptrace(PTRACE_SEIZE, 0, 0L, 0L);
	return judge_call();
}

#ifdef __aarch64__
/* The result replaces it there, and only a request of Linux 5.3 shows the kernel's own copy. */
static enum kernel_answer call_syscall_info(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		if (!ptrace(PTRACE_TRACEME, 0, 0L, 0L))
			raise(SIGSTOP);
		_exit(0);
	}
	/* Where a child cannot be traced, that is for other checks to explain. */
	if (child < 0 || waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
		return KERNEL_OFFERED;

	bool is_missing = ptrace(PTRACE_GET_SYSCALL_INFO, child, 0L, 0L) < 0 && errno == EIO;
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return is_missing ? KERNEL_MISSING : KERNEL_OFFERED;
}
#endif

static enum kernel_answer call_vm_readv(void)
{
	char byte;
	struct iovec vector = { &byte, 1 };

	process_vm_readv(0, &vector, 1, &vector, 1, 0);
	return judge_call();
}

static enum kernel_answer call_waitid(void)
{
	siginfo_t event;
	int failed = waitid(P_ALL, 0, &event, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);

	return failed && errno == EINVAL ? KERNEL_MISSING : KERNEL_OFFERED;
}

static enum kernel_answer call_pidfd_getfd(void)
{
	syscall(SYS_pidfd_open, 0, 0);
	syscall(SYS_pidfd_getfd, -1, 0, 0);
	return errno == EBADF ? KERNEL_OFFERED : KERNEL_MISSING;
}

/* A filter may kill for a call, so a child process makes it. */
static enum kernel_answer try_call(enum kernel_answer (*call)(void))
{
	struct sigaction inherited;
	int status;

	if (!kernel.has_filter)
		return call();
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inherited);

	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_DUMPABLE, 0L); /* no core file */
		_exit((int)call());
	}

	bool has_ended = child > 0 && waitpid(child, &status, 0) == child;
	sigaction(SIGCHLD, &inherited, NULL);
	/* At the process limit the call is made here after all: filters seldom kill. */
	if (!has_ended)
		return call();
	return WIFEXITED(status) ? (enum kernel_answer)WEXITSTATUS(status) : KERNEL_FILTERED;
}

static bool has_statistics(const char *text)
{
	return strchr(text, ' ') && strcmp(text, "0 0 0\n") != 0;
}

static bool has_scheduler_fields(const char *text)
{
	return strstr(text, "\nnr_switches ") && strstr(text, "\nse.exec_start ");
}

static bool has_last_pid(const char *text)
{
	return proc_parse_last_pid(text) > 0;
}

static const struct feature {
	const char *name;
	enum kernel_answer (*call)(void); /* for a system call */
	const char *file;                 /* or else a path below /proc */
	const char *field;                /* that the file must have, if any */
	bool (*is_useful)(const char *text);
	const char *without;
} features[KERNEL_FEATURE_COUNT] = {
	[KERNEL_PTRACE] = {
		"ptrace", .call = call_ptrace,
		.without = "using --nonblocking, which shows no native frames of running threads",
	},
#ifdef __aarch64__
	[KERNEL_FIRST_ARGUMENT] = {
		"PTRACE_GET_SYSCALL_INFO", .call = call_syscall_info,
		.without = "a call that a stop cuts short could not be repaired, so lspy uses "
			   "--nonblocking, which shows no native frames of running threads",
	},
#endif
	[KERNEL_VM_READV] = {
		"process_vm_readv", .call = call_vm_readv,
		.without = "reading /proc/PID/mem, which is slower",
	},
	[KERNEL_WAIT_FLAGS] = {
		"waitid(__WALL)", .call = call_waitid,
		.without = "a signal to a thread other than the first is lost if lspy is killed "
			   "while it holds that thread",
	},
	[KERNEL_SCHEDSTAT] = {
		"/proc/PID/schedstat", .file = "self/schedstat", .is_useful = has_statistics,
		.without = "CPU time comes in steps of 10 ms, so shares need some seconds to settle",
	},
	[KERNEL_SWITCH_COUNTS] = {
		"switch counts in /proc/PID/status", .file = "self/status",
		.field = "voluntary_ctxt_switches",
		.without = "sleeping threads are read again at each look, which costs more",
	},
	[KERNEL_SCHED] = {
		"/proc/PID/sched", .file = "self/sched", .is_useful = has_scheduler_fields,
		.without = "CPU time inside calls that wait, such as epoll_wait, mostly goes to the "
			   "code around them",
	},
	[KERNEL_SYSCALL] = {
		"/proc/PID/syscall", .file = "self/syscall",
		.without = "sleeping threads that lspy dare not stop show no native frames",
	},
	[KERNEL_WCHAN] = {
		"/proc/PID/wchan", .file = "self/wchan",
		.without = "where the syscall file does not help, nothing tells which call a thread "
			   "sleeps in",
	},
	[KERNEL_NSPID] = {
		"NSpid in /proc/PID/status", .file = "self/status", .field = "NSpid",
		.without = "from outside its pid namespace, a sleeping Ruby thread may show no Ruby "
			   "frames until it has been seen running",
	},
	[KERNEL_LAST_PID] = {
		"last pid in /proc/loadavg", .file = "loadavg", .is_useful = has_last_pid,
		.without = "-s lists all processes to find new ones, and may miss their first moments",
	},
};

/* A file that is closed to lspy exists all the same. */
static enum kernel_answer try_file(const struct feature *feature)
{
	AUTO(free) char *text = proc_read_file("%s", feature->file);

	if (!text)
		return errno == ENOENT ? KERNEL_MISSING : KERNEL_OFFERED;
	if (feature->field && !*proc_status_field(text, feature->field))
		return KERNEL_MISSING;
	return !feature->is_useful || feature->is_useful(text) ? KERNEL_OFFERED : KERNEL_MISSING;
}

void kernel_probe(void)
{
	if (kernel.is_probed)
		return;

	AUTO(free) char *status = proc_read_file("self/status");
	const char *mode = status ? proc_status_field(status, "Seccomp") : "";

	kernel.has_filter = strtol(mode, NULL, 10);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		kernel.answers[i] =
			features[i].call ? try_call(features[i].call) : try_file(&features[i]);
	kernel.copies_descriptors = try_call(call_pidfd_getfd) == KERNEL_OFFERED;
	kernel.is_probed = true;
}

bool kernel_copies_descriptors(void)
{
	kernel_probe();
	return kernel.copies_descriptors;
}

enum kernel_answer kernel_answer(enum kernel_feature feature)
{
	kernel_probe();
	return kernel.answers[feature];
}

bool kernel_has(enum kernel_feature feature)
{
	return kernel_answer(feature) == KERNEL_OFFERED;
}

bool kernel_allows_stops(void)
{
	for (enum kernel_feature feature = 0; feature < KERNEL_VM_READV; feature++)
		if (!kernel_has(feature))
			return false;
	return true;
}

bool kernel_shows_every_run(void)
{
	return kernel_has(KERNEL_SCHEDSTAT) || kernel_has(KERNEL_SWITCH_COUNTS);
}

const char *kernel_feature_name(enum kernel_feature feature)
{
	return features[feature].name;
}

char *kernel_describe_lack(enum kernel_feature feature)
{
	const struct feature *lacking = &features[feature];

	if (kernel_answer(feature) == KERNEL_FILTERED)
		return xasprintf("seccomp refuses %s: %s", lacking->name, lacking->without);

	/* A filter can give any answer, including the one for a call that does not exist. */
	const char *doubt = lacking->call && kernel.has_filter ? " (or a filter hides it)" : "";
	return xasprintf("this kernel has no %s%s: %s", lacking->name, doubt, lacking->without);
}
