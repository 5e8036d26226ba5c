#include "src/child/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/guard.h"

struct failure {
	bool in_exec;
	int error;
};

/* From the file alone, since a static binary cannot load name services. */
static bool set_groups(const char *user, gid_t primary)
{
	AUTO(fclose) FILE *file = fopen("/etc/group", "re");
	gid_t groups[256] = { primary };
	size_t count = 1;

	for (const struct group *group; user && file && (group = fgetgrent(file));)
		for (char **member = group->gr_mem; *member; member++)
			if (strcmp(*member, user) == 0 && count < ARRAY_SIZE(groups))
				groups[count++] = group->gr_gid;
	return !setgroups(count, groups);
}

static bool become_sudo_user(void)
{
	const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");
	uid_t uid = user ? (uid_t)strtoul(user, NULL, 10) : 0;
	gid_t gid = group ? (gid_t)strtoul(group, NULL, 10) : 0;

	if (geteuid() || !uid || !group)
		return true;
	return set_groups(getenv("SUDO_USER"), gid) && !setgid(gid) && !setuid(uid);
}

static _Noreturn void run_child(char **command, const sigset_t *mask, bool keep_root, int report)
{
	struct failure failure = { .in_exec = keep_root || become_sudo_user() };

	if (failure.in_exec) {
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(command[0], command);
	}
	failure.error = errno;
	_exit(write(report, &failure, sizeof failure) < 0 ? EXIT_WRAPPER_FAILED : EXIT_CANNOT_RUN);
}

static int explain(const char *program, struct failure failure, struct err *err)
{
	errno = failure.error;
	if (!failure.in_exec) {
		err_errno(err, "cannot become the user who ran sudo");
		err_hint(err, "--no-drop-root runs the command as root");
		return EXIT_WRAPPER_FAILED;
	}
	err_errno(err, "cannot run %s", program);
	if (strspn(program, "0123456789") == strlen(program))
		err_hint(err, "to attach to a process, use -p %s", program);
	else if (failure.error == ENOENT)
		err_hint(err, "check its name and your PATH");
	else if (failure.error == EACCES)
		err_hint(err, "make it executable, or name its interpreter first");
	return failure.error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

pid_t spawn(char **command, const sigset_t *mask, bool keep_root, int *status, struct err *err)
{
	struct sigaction inherited;
	struct failure failure;
	int ends[2];

	*status = EXIT_WRAPPER_FAILED;
	if (pipe2(ends, O_CLOEXEC)) {
		err_errno(err, "cannot start %s", command[0]);
		return -1;
	}
	/* If SIGCHLD stayed ignored, the child's status would be thrown away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inherited);

	AUTO(close) int report = ends[0];
	pid_t child = fork();
	if (!child) {
		sigaction(SIGCHLD, &inherited, NULL);
		run_child(command, mask, keep_root, ends[1]);
	}
	if (child < 0)
		err_errno(err, "cannot start %s", command[0]);
	close(ends[1]);
	if (read(report, &failure, sizeof failure) != sizeof failure)
		return child;
	waitpid(child, NULL, 0);
	*status = explain(command[0], failure, err);
	return -1;
}
