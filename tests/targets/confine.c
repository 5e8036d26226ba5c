/* Runs a command under a seccomp filter, or makes itself undumpable and spins.
 * Usage: confine (ptrace | process_vm_readv) (ERRNO | kill) COMMAND...
 *        confine undumpable */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int running = 1;

__attribute__((noinline)) void spin(void)
{
	while (running) {
	}
}

int main(int argc, char **argv)
{
	if (argc < 4) {
		prctl(PR_SET_DUMPABLE, 0L);
		puts("ready");
		fflush(stdout);
		spin();
		return running;
	}

	unsigned call = strcmp(argv[1], "ptrace") == 0 ? SYS_ptrace : SYS_process_vm_readv;
	unsigned error = (unsigned)strtol(argv[2], NULL, 10);
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K,
			 error ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }))
		execvp(argv[3], argv + 3);
	perror("confine");
	return 99;
}
