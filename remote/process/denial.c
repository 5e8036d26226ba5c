#include "remote/process/denial.h"

#include <errno.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>

#include "base/guard.h"
#include "remote/process/kernel.h"
#include "remote/process/procfs.h"

/* The kernel gives the first pid namespace a fixed number. */
#define HOST_PID_NAMESPACE "pid:[4026531836]"

/* From capabilities(7); a C library need not come with the kernel's headers. */
#define CAP_SYS_PTRACE_BIT (UINT64_C(1) << 19)

struct rights rights_of_lspy(void)
{
	AUTO(free) char *status = proc_read_file("self/status");
	AUTO(free) char *yama = proc_read_file("sys/kernel/yama/ptrace_scope");
	uint64_t effective = status ? strtoull(proc_status_field(status, "CapEff"), NULL, 16) : 0;

	return (struct rights){
		.has_cap_sys_ptrace = effective & CAP_SYS_PTRACE_BIT,
		.yama_scope = yama ? (int)strtol(yama, NULL, 10) : -1,
	};
}

/* Real, effective and saved: ptrace wants all three to be the tracer's. */
struct ids {
	unsigned long real, effective, saved;
};

static struct ids read_ids(const char *status, const char *key)
{
	char *next = (char *)proc_status_field(status, key);
	struct ids ids;

	ids.real = strtoul(next, &next, 10);
	ids.effective = strtoul(next, &next, 10);
	ids.saved = strtoul(next, &next, 10);
	return ids;
}

static bool all_are(struct ids ids, unsigned long id)
{
	return ids.real == id && ids.effective == id && ids.saved == id;
}

/* From the file alone, since a static binary cannot load name services. */
static char *user_name(unsigned long uid)
{
	AUTO(fclose) FILE *users = fopen("/etc/passwd", "re");

	for (const struct passwd *user; users && (user = fgetpwent(users));)
		if (user->pw_uid == uid)
			return xstrdup(user->pw_name);
	return NULL;
}

static bool hint_capability(struct err *err, pid_t pid)
{
	err_hint(err, "shell:      sudo lspy record -p %d", pid);
	err_hint(err, "Docker:     docker exec --privileged -u 0 CONTAINER lspy ..., or docker run "
		      "--cap-add SYS_PTRACE");
	return err_hint(
		err,
		"Kubernetes: securityContext.capabilities.add: [SYS_PTRACE] on lspy's container");
}

static bool explain_user(pid_t pid, struct ids user, struct ids group, struct err *err)
{
	AUTO(free) char *name = user_name(user.real);
	AUTO(free) char *who = name ? xstrdup(name) : xasprintf("'#%lu'", user.real);

	if (user.real == getuid())
		err_set_kind(err, ERR_DENIED, "it runs as group %lu and you lack CAP_SYS_PTRACE",
			     group.real);
	else if (name)
		err_set_kind(err, ERR_DENIED, "it runs as %s and you lack CAP_SYS_PTRACE", name);
	else
		err_set_kind(err, ERR_DENIED, "it runs as user %lu and you lack CAP_SYS_PTRACE",
			     user.real);
	if (!user.real && !group.real)
		err_hint(err, "run lspy as that user: sudo lspy record -p %d", pid);
	else
		err_hint(err, "run lspy as that user: sudo -u %s -g '#%lu' lspy record -p %d", who,
			 group.real, pid);
	err_hint(err, "Docker:     docker exec -u %lu:%lu CONTAINER lspy ...", user.real,
		 group.real);
	return err_hint(err,
			"Kubernetes: securityContext.runAsUser: %lu and runAsGroup: %lu on lspy's "
			"container",
			user.real, group.real);
}

static bool explain_yama(const struct rights *rights, pid_t pid, struct err *err)
{
	if (rights->yama_scope >= 3) {
		err_set_kind(err, ERR_DENIED,
			     "Yama forbids all tracing (kernel.yama.ptrace_scope is 3)");
		return err_hint(err, "lower the setting on the host or node and reboot; no Docker "
				     "or Kubernetes option lifts it");
	}
	err_set_kind(
		err, ERR_DENIED,
		"Yama allows only %sholders of CAP_SYS_PTRACE (kernel.yama.ptrace_scope is %d)",
		rights->yama_scope == 1 ? "its ancestors and " : "", rights->yama_scope);
	if (rights->yama_scope == 1)
		err_hint(err, "let lspy start it: lspy record -- COMMAND");
	return hint_capability(err, pid);
}

static bool has_more_capabilities(const char *status)
{
	AUTO(free) char *own = proc_read_file("self/status");

	return own && strtoull(proc_status_field(status, "CapPrm"), NULL, 16) &
			      ~strtoull(proc_status_field(own, "CapPrm"), NULL, 16);
}

static bool is_confined(void)
{
	AUTO(free) char *label = proc_read_file("self/attr/current");

	return label && (strstr(label, "(enforce)") || strstr(label, "container_t"));
}

/* The kernel's checks, in its own order. */
static bool explain_without_capability(const struct rights *rights, pid_t pid, pid_t tid,
				       struct err *err)
{
	AUTO(free) char *status = proc_read_file("%d/status", tid);
	AUTO(free) char *program = proc_read_link("%d/exe", tid);
	struct ids user = read_ids(status ? status : "", "Uid"),
		   group = read_ids(status ? status : "", "Gid");

	if (!status)
		return err_set_kind(err, ERR_NO_PROCESS, "it has exited");
	if (!all_are(user, user.real) || !all_are(group, group.real))
		err_set_kind(err, ERR_DENIED,
			     "it has changed its user or group, and you lack CAP_SYS_PTRACE");
	else if (user.real != getuid() || group.real != getgid())
		return explain_user(pid, user, group, err);
	else if (has_more_capabilities(status))
		err_set_kind(err, ERR_DENIED,
			     "it has capabilities that you lack, and you lack CAP_SYS_PTRACE");
	else if (!program)
		err_set_kind(err, ERR_DENIED,
			     "it is not dumpable (after a setuid or PR_SET_DUMPABLE)%s, and you "
			     "lack CAP_SYS_PTRACE",
			     is_confined() ? " or a security policy hides it" : "");
	else if (rights->yama_scope > 0)
		return explain_yama(rights, pid, err);
	else
		err_set_kind(err, ERR_DENIED,
			     "a security policy (AppArmor, SELinux or Landlock) forbids it");
	return hint_capability(err, pid);
}

void denial_hint_seccomp(struct err *err, const char *call)
{
	err_hint(err, "shell:      run lspy outside the sandbox; for systemd, SystemCallFilter=%s",
		 call);
	err_hint(err, "Docker:     --cap-add SYS_PTRACE, or a seccomp profile that allows %s",
		 call);
	err_hint(err, "Kubernetes: securityContext.seccompProfile.type: RuntimeDefault, with "
		      "capabilities.add: [SYS_PTRACE]");
}

/* CAP_SYS_PTRACE opens process_vm_readv, but not the file that stands in for it. */
static bool explain_memory_file(pid_t pid, struct err *err)
{
	bool is_filtered = kernel_answer(KERNEL_VM_READV) == KERNEL_FILTERED;

	err_set_kind(err, ERR_DENIED,
		     "%s process_vm_readv, and /proc/%d/mem belongs to another user",
		     is_filtered ? "seccomp refuses" : "this kernel has no", pid);
	err_hint(err, "run lspy as the target's user, or add CAP_DAC_READ_SEARCH%s",
		 is_filtered ? "; or else:" : "");
	if (is_filtered)
		denial_hint_seccomp(err, "process_vm_readv");
	return false;
}

bool denial_explain(pid_t pid, pid_t tid, struct err *err)
{
	struct rights rights = rights_of_lspy();

	if (rights.yama_scope >= 3)
		return explain_yama(&rights, pid, err);
	if (!rights.has_cap_sys_ptrace)
		return explain_without_capability(&rights, pid, tid, err);
	if (!kernel_has(KERNEL_VM_READV))
		return explain_memory_file(pid, err);
	err_set_kind(err, ERR_DENIED,
		     "it is outside your user namespace, or AppArmor or SELinux forbids it");
	err_hint(err, "shell:      run lspy on the host, as root");
	err_hint(err, "Docker:     --security-opt apparmor=unconfined, or run lspy inside the "
		      "target's container");
	return err_hint(err, "Kubernetes: kubectl debug --profile=sysadmin --target=CONTAINER");
}

bool denial_explain_tracer(pid_t tracer, struct err *err)
{
	struct proc_stat stat;

	err_set_kind(err, ERR_DENIED, "it is already traced by %d (%s)", tracer,
		     proc_read_stat(tracer, &stat) ? stat.name : "unknown");
	return err_hint(err, "detach that tracer, or use --nonblocking; this is the same in Docker "
			     "and Kubernetes");
}

/* The process that calls itself `inner` in a pid namespace below ours. */
static pid_t find_namespaced(pid_t inner)
{
	AUTO(close) int directory = proc_open(".");
	struct id_list all = { 0 };
	pid_t found = 0;

	if (directory >= 0 && proc_list_ids(directory, &all)) {
		for (size_t i = 0; !found && i < all.ids.count; i++) {
			AUTO(free) char *status = proc_read_file("%d/status", all.ids.items[i]);

			if (status && proc_inner_id(status, 0) == inner)
				found = all.ids.items[i];
		}
	}
	free(all.ids.items);
	return found;
}

bool denial_explain_missing(pid_t pid, struct err *err)
{
	AUTO(free) char *namespace = proc_read_link("self/ns/pid");
	struct proc_stat stat;

	if (kill(pid, 0) && errno == EPERM) {
		err_set_kind(err, ERR_DENIED,
			     "process %d belongs to another user, and /proc hides it", pid);
		return hint_capability(err, pid);
	}
	err_set_kind(err, ERR_NO_PROCESS, "no such process: %d", pid);

	pid_t outer = find_namespaced(pid);
	if (outer && proc_read_stat(outer, &stat))
		return err_hint(err,
				"%s has that id in another pid namespace; from here it is -p %d",
				stat.name, outer);
	if (!namespace || strcmp(namespace, HOST_PID_NAMESPACE) == 0)
		return err_hint(err, "`lspy ps` lists the processes and their ids");
	err_hint(err, "lspy is in a pid namespace of its own; if the target is in another:");
	err_hint(err, "shell:      run lspy outside, or nsenter -t PID -p -m lspy ...");
	err_hint(err, "Docker:     docker run --pid=container:NAME, or docker exec");
	return err_hint(
		err,
		"Kubernetes: shareProcessNamespace: true, or kubectl debug --target=CONTAINER");
}
