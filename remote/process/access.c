#include "remote/process/access.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "base/guard.h"
#include "remote/process/denial.h"
#include "remote/process/kernel.h"
#include "remote/process/procfs.h"
#include "remote/process/repair.h"

bool access_check_proc(struct err *err)
{
	AUTO(free) char *self = proc_read_link("self");

	if (self && strtol(self, NULL, 10) == getpid())
		return true;
	err_set(err, "/proc is missing, or belongs to another pid namespace");
	return err_hint(err, "mount it here: mount -t proc proc /proc");
}

pid_t access_live_thread(pid_t pid)
{
	AUTO(close) int directory = proc_open("%d/task", pid);
	struct id_list threads = { 0 };
	struct proc_stat stat;
	pid_t found = 0;

	if (proc_read_stat(pid, &stat) && stat.state != 'Z')
		return pid;
	if (directory >= 0 && proc_list_ids(directory, &threads))
		for (size_t i = 0; !found && i < threads.ids.count; i++)
			if (proc_read_stat(threads.ids.items[i], &stat) && stat.state != 'Z')
				found = threads.ids.items[i];
	free(threads.ids.items);
	return found;
}

/* Reading memory needs the same permission as ptrace. */
static bool may_read(pid_t tid)
{
	char byte;

	if (kernel_has(KERNEL_VM_READV))
		return process_vm_readv(tid, &(struct iovec){ &byte, 1 }, 1,
					&(struct iovec){ NULL, 1 }, 1, 0) >= 0 ||
		       errno != EPERM;

	AUTO(close) int fd = proc_open("%d/mem", tid);
	return fd >= 0 || (errno != EACCES && errno != EPERM);
}

static bool is_32_bit(pid_t tid)
{
	AUTO(close) int fd = proc_open("%d/exe", tid);
	unsigned char identity[EI_NIDENT];

	return fd >= 0 && read(fd, identity, sizeof identity) == sizeof identity &&
	       identity[EI_CLASS] == ELFCLASS32;
}

/* Another lspy does not count, nor does a tracer that is gone when lspy looks again. */
static pid_t lasting_tracer(pid_t tid)
{
	AUTO(free) char *status = proc_read_file("%d/status", tid);
	pid_t tracer = status ? (pid_t)strtol(proc_status_field(status, "TracerPid"), NULL, 10) : 0;
	struct proc_stat stat;

	if (!tracer || !proc_read_stat(tracer, &stat))
		return 0;
	return strcmp(stat.name, REPAIR_THREAD_NAME) == 0 ? 0 : tracer;
}

static bool check_process(pid_t pid, const struct proc_stat *stat, bool will_stop, struct err *err)
{
	pid_t tid = access_live_thread(pid), tracer;

	if (!tid)
		return err_set_kind(err, ERR_NO_PROCESS, "it has exited");
	if (stat->is_kernel || pid == getpid())
		return err_set(err, "it is %s",
			       stat->is_kernel ? "a kernel thread" : "lspy itself");
	if (!may_read(tid))
		return denial_explain(pid, tid, err);
	if (is_32_bit(tid)) {
		err_set(err, "it is a 32-bit program, and lspy reads only 64-bit ones");
		return err_hint(err, "run a 64-bit build of it; for Docker and Kubernetes, an "
				     "amd64 or arm64 image");
	}
	if (will_stop && kernel_has(KERNEL_PTRACE) && (tracer = lasting_tracer(tid)))
		return denial_explain_tracer(tracer, err);
	return true;
}

bool access_check(pid_t *pid, bool will_stop, struct err *err)
{
	AUTO(free) char *status = proc_read_file("%d/status", *pid);
	struct proc_stat stat;

	if (status)
		*pid = (pid_t)strtol(proc_status_field(status, "Tgid"), NULL, 10);
	if (!status || !proc_read_stat(*pid, &stat))
		return denial_explain_missing(*pid, err);
	return check_process(*pid, &stat, will_stop, err) ||
	       err_prefix(err, "cannot attach to %d (%s)", *pid, stat.name);
}
