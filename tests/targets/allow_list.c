/* Works and waits in turn, under a seccomp filter that kills for any call that it does not make.
 * Usage: allow_list (poll | nanosleep | futex | writev) ROUNDS [WAIT_US] */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#ifndef SYS_poll
#define SYS_poll SYS_ppoll
#endif

#define ALLOW(number)                                      \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static char block[96 << 10];
static int ends[2];

static void allow_only(unsigned number)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(number),
		ALLOW(SYS_exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { sizeof filter / sizeof *filter, filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		exit(2);
}

/* Whether it has ended as it should.  The frame's size varies, as a sleeper's must for lspy to
 * want to stop it. */
__attribute__((noinline)) int wait_in(unsigned number, long us, long round)
{
	struct timespec time = { us / 1000000, us % 1000000 * 1000 };
	struct iovec halves[] = { { block, sizeof block / 2 }, { block, sizeof block / 2 } };
	volatile char frame[16 * (round % 64) + 1];

	frame[0] = 0;
	if (number == SYS_writev)
		return writev(ends[1], halves, 2) == sizeof block + frame[0];
	if (number == SYS_futex)
		return syscall(SYS_futex, &(int){ 0 }, FUTEX_WAIT, 0, &time) < frame[0];
	if (number == SYS_poll)
		return poll(NULL, 0, (int)(us + 999) / 1000) == frame[0];
	return nanosleep(&time, NULL) == frame[0];
}

int main(int argc, char **argv)
{
	if (argc < 3 || pipe(ends))
		return 2;

	long rounds = strtol(argv[2], NULL, 10), us = argc > 3 ? strtol(argv[3], NULL, 10) : 20;
	unsigned number = !strcmp(argv[1], "poll")     ? SYS_poll
			  : !strcmp(argv[1], "futex")  ? SYS_futex
			  : !strcmp(argv[1], "writev") ? SYS_writev
						       : SYS_clock_nanosleep;
	if (number == SYS_writev && !fork()) {
		close(ends[1]);
		while (read(ends[0], block, sizeof block) > 0)
			continue;
		return 0;
	}
	puts("ready");
	fflush(stdout);
	allow_only(number);
	for (long round = 0; round < rounds; round++) {
		for (volatile int step = 0; step < 20000; step++)
			continue;
		if (!wait_in(number, us, round))
			_exit(1);
	}
	_exit(0);
}
