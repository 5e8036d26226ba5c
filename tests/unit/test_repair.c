/* Repairs of a real thread whose result register holds the number of its own system call. */
#include "tests/unit/unit.h"

#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/guard.h"
#include "remote/process/procfs.h"
#include "remote/process/repair.h"

enum {
	LETTER_SIZE = 300, /* more than the number of recvfrom on any CPU */
	LOOK_US = 1000,
};

struct receiver {
	pid_t pid;
	int socket;
	uint8_t letter[LETTER_SIZE];
	size_t sent;
};

static void send_up_to(struct receiver *receiver, size_t end)
{
	size_t size = end - receiver->sent;

	assert_int_equal(send(receiver->socket, receiver->letter + receiver->sent, size, 0), size);
	receiver->sent = end;
}

static bool sleeps_in_recvfrom(pid_t pid)
{
	AUTO(free) char *call = proc_read_file("%d/syscall", pid);

	assert_non_null(call);
	return strtol(call, NULL, 10) == SYS_recvfrom;
}

static _Noreturn void receive(int socket, const uint8_t *expected)
{
	uint8_t letter[LETTER_SIZE];
	ssize_t size = recv(socket, letter, sizeof letter, MSG_WAITALL);

	_exit(size != LETTER_SIZE || memcmp(letter, expected, sizeof letter) != 0);
}

/* Leaves a child stopped in a receive that has got `size` bytes so far. */
static void stop_receiver(struct receiver *receiver, size_t size)
{
	uint64_t dice = 1;
	siginfo_t stop;
	int ends[2];

	assert_false(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	*receiver = (struct receiver){ .socket = ends[0] };
	for (size_t i = 0; i < LETTER_SIZE; i++)
		receiver->letter[i] = (uint8_t)roll(&dice, UINT8_MAX);
	send_up_to(receiver, size);
	receiver->pid = fork();
	if (!receiver->pid) {
		close(ends[0]);
		signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on with the next test */
		receive(ends[1], receiver->letter);
	}
	close(ends[1]);
	while (!sleeps_in_recvfrom(receiver->pid))
		usleep(LOOK_US);
	assert_false(ptrace(PTRACE_SEIZE, receiver->pid, 0L, 0L));
	assert_false(ptrace(PTRACE_INTERRUPT, receiver->pid, 0L, 0L));
	assert_false(waitid(P_PID, (id_t)receiver->pid, &stop, WSTOPPED | WNOWAIT));
}

static bool seems_cut_short(pid_t pid)
{
	struct thread_state state;
	struct transfer transfer;

	assert_true(registers_read(pid, &state));
	return transfer_find_cut(pid, &state, &transfer);
}

static void expect_whole_letter_after_repair(struct receiver *receiver)
{
	struct repair repair = { .tid = receiver->pid };
	int status;

	send_up_to(receiver, LETTER_SIZE);
	repair_see_through(&repair);
	close(receiver->socket);
	assert_int_equal(waitpid(receiver->pid, &status, 0), receiver->pid);
	assert_int_equal(status, 0);
}

static void a_count_equal_to_the_calls_number_is_completed(void **state __attribute__((unused)))
{
	struct receiver receiver;

	stop_receiver(&receiver, SYS_recvfrom);
	assert_true(seems_cut_short(receiver.pid));
	expect_whole_letter_after_repair(&receiver);
}

/* The kernel does this to a call that it restarts, and a second stop can come just then. */
static void rewind_call(pid_t pid)
{
#ifdef __x86_64__
	struct user_regs_struct user;

	assert_false(ptrace(PTRACE_GETREGS, pid, 0L, &user));
	user.rax = user.orig_rax;
	user.rip -= REGISTERS_SYSCALL_SIZE;
	assert_false(ptrace(PTRACE_SETREGS, pid, 0L, &user));
#else
	(void)pid; /* arm64 has done so before the first stop */
#endif
}

static void a_call_that_is_about_to_restart_is_left_alone(void **state __attribute__((unused)))
{
	struct receiver receiver;

	stop_receiver(&receiver, 0);
	rewind_call(receiver.pid);
	assert_false(seems_cut_short(receiver.pid));
	expect_whole_letter_after_repair(&receiver);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_count_equal_to_the_calls_number_is_completed),
		cmocka_unit_test(a_call_that_is_about_to_restart_is_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
