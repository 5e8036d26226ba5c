#include "remote/process/sentinel.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "remote/process/procfs.h"

enum {
	LOOK_EVERY_MS = 50,
	ANSWER_WITHIN_MS = 2000,
	REPAIRS_MAX = 64,
	REPAIRS_END_WITHIN_MS = 100, /* or else their calls are blocked */
};

/* In memory that the two processes share. */
struct notes {
	atomic_uint phase;           /* counts up, and is odd during a hold */
	atomic_bool was_continued;   /* lspy is running only to finish a hold */
	atomic_bool has_had_repairs; /* Until then, no sample need look through them. */
	struct repair repairs[REPAIRS_MAX];
};

static struct notes unshared_notes;

static struct {
	bool was_started;
	pid_t pid;
	int socket;
	struct notes *notes;
} sentinel = { .socket = -1, .notes = &unshared_notes };

/* So that `pkill -f lspy` does not look like a signal to the group. */
static void change_name(void)
{
	static const char name[] = "sentinel";
	char *title = program_invocation_name;

	prctl(PR_SET_NAME, name);
	if (environ[0] && environ[0] > title + sizeof name && environ[0] - title < 1 << 20) {
		memset(title, 0, environ[0] - title);
		memcpy(title, name, sizeof name);
	}
}

static bool answer(int socket)
{
	unsigned char signal;
	sigset_t wanted;

	if (read(socket, &signal, 1) != 1)
		return false;
	sigemptyset(&wanted);
	sigaddset(&wanted, signal);

	bool pending = sigtimedwait(&wanted, NULL, &(struct timespec){ 0 }) > 0;
	return write(socket, &pending, 1) == 1;
}

static bool is_in_state(pid_t pid, char state)
{
	struct proc_stat stat;

	return pid && proc_read_stat(pid, &stat) && stat.state == state;
}

static bool a_repair_waits_for_lspy(const struct notes *notes)
{
	for (size_t i = 0; notes->has_had_repairs && i < REPAIRS_MAX; i++)
		if (is_in_state(notes->repairs[i].tid, 't'))
			return true;
	return false;
}

/* A process for each, since any of the calls may block for ever. */
static _Noreturn void take_repairs_over(struct notes *notes)
{
	for (size_t i = 0; i < REPAIRS_MAX; i++) {
		if (notes->repairs[i].tid && fork() == 0) {
			repair_take_over(&notes->repairs[i]);
			break;
		}
	}
	_exit(0);
}

static _Noreturn void keep_watch(pid_t lspy, int socket, struct notes *notes)
{
	unsigned before = 0;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	change_name();
	/* Whoever reads lspy's output must not wait for us. */
	for (int fd = 0; fd < socket; fd++)
		close(fd);
	for (;;) {
		bool is_asked = poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, LOOK_EVERY_MS) > 0;
		bool is_alone = is_asked && !answer(socket);

		if (is_alone)
			take_repairs_over(notes);

		unsigned now = atomic_load(&notes->phase);
		bool is_holding = (now == before && now % 2) || a_repair_waits_for_lspy(notes);
		if (is_holding && is_in_state(lspy, 'T')) {
			atomic_store(&notes->was_continued, true);
			kill(lspy, SIGCONT);
		}
		before = now;
	}
}

void sentinel_start(enum sentinel_group group)
{
	if (sentinel.was_started)
		return;
	sentinel.was_started = true;

	pid_t lspy = getpid();
	int ends[2];
	void *shared = mmap(NULL, sizeof *sentinel.notes, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return;
	sentinel.notes = shared;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;

	pid_t child = fork();
	if (!child)
		keep_watch(lspy, ends[1], sentinel.notes);
	close(ends[1]);
	sentinel.socket = ends[0];
	if (child < 0)
		return;
	sentinel.pid = child;
	if (group == SENTINEL_APART)
		setpgid(child, child);
}

static struct repair *find_repair(pid_t tid)
{
	for (size_t i = 0; i < REPAIRS_MAX; i++)
		if (sentinel.notes->repairs[i].tid == tid)
			return &sentinel.notes->repairs[i];
	return NULL;
}

static bool has_repairs(void)
{
	for (size_t i = 0; i < REPAIRS_MAX; i++)
		if (sentinel.notes->repairs[i].tid)
			return true;
	return false;
}

bool sentinel_can_add_repair(pid_t tid)
{
	return !sentinel.notes->has_had_repairs || (!find_repair(tid) && find_repair(0));
}

struct repair *sentinel_add_repair(pid_t tid)
{
	struct repair *repair = find_repair(0);

	sentinel.notes->has_had_repairs = true;
	repair->is_running_rest = false;
	repair->tid = tid;
	return repair;
}

void sentinel_stop(void)
{
	for (int ms = 0; ms < REPAIRS_END_WITHIN_MS && has_repairs(); ms++)
		poll(NULL, 0, 1);
	if (!sentinel.pid)
		return;

	/* Until it is reaped, its id cannot have gone to another process. */
	shutdown(sentinel.socket, SHUT_RDWR);
	kill(sentinel.pid, has_repairs() ? SIGCONT : SIGKILL);
	waitpid(sentinel.pid, NULL, 0);
	sentinel.pid = 0;
}

pid_t sentinel_pid(void)
{
	return sentinel.pid;
}

void sentinel_note_reaped(pid_t child)
{
	if (child == sentinel.pid)
		sentinel.pid = 0;
}

void sentinel_hold_begins(void)
{
	atomic_fetch_or(&sentinel.notes->phase, 1);
}

void sentinel_hold_is_over(void)
{
	if (atomic_load(&sentinel.notes->phase) % 2)
		atomic_fetch_add(&sentinel.notes->phase, 1);
	sentinel_stop_again();
}

void sentinel_stop_again(void)
{
	bool was_continued = atomic_exchange(&sentinel.notes->was_continued, false);

	if (was_continued)
		raise(SIGSTOP);
}

bool sentinel_got_signal(int signal)
{
	unsigned char byte = (unsigned char)signal;

	if (send(sentinel.socket, &byte, 1, MSG_NOSIGNAL) != 1)
		return false;
	if (poll(&(struct pollfd){ sentinel.socket, POLLIN, 0 }, 1, ANSWER_WITHIN_MS) <= 0)
		return false;
	return read(sentinel.socket, &byte, 1) == 1 && byte;
}
