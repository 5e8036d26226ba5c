#include "src/cli/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/alloc.h"

/* The alternate screen, no cursor, no wrapping of long lines; and the reverse. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[m\033[?7h\033[?25h\033[?1049l"
#define ESCAPE '\033'

/* Signal handlers need these. */
static struct termios saved;
static int keyboard = -1;
static volatile sig_atomic_t entered;

bool terminal_is_usable(void)
{
	const char *type = getenv("TERM");

	return tcgetpgrp(STDOUT_FILENO) == getpgrp() && !(type && !strcmp(type, "dumb"));
}

bool terminal_has_colour(void)
{
	const char *refusal = getenv("NO_COLOR");

	return !refusal || !*refusal;
}

/* A terminal that is stalled, as after Ctrl-S, must not keep lspy from ending. */
static bool send_codes(const char *codes)
{
	enum {
		PATIENCE_MS = 500
	};

	if (poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }, 1, PATIENCE_MS) <= 0)
		return false;
	return write(STDOUT_FILENO, codes, strlen(codes)) > 0;
}

void terminal_leave(void)
{
	if (!entered)
		return;
	entered = false;
	send_codes(LEAVE_SCREEN);
	tcsetattr(STDOUT_FILENO, TCSANOW, &saved);
}

static void leave_and_die(int number)
{
	terminal_leave();
	raise(number);
}

/* The sampler deals with INT, TERM and HUP itself, and ends in good order. */
static void catch_fatal_signals(void)
{
	static const int fatal[] = { SIGABRT, SIGALRM, SIGBUS,  SIGFPE, SIGILL,
				     SIGQUIT, SIGSEGV, SIGUSR2, SIGXCPU };
	struct sigaction action = { .sa_handler = leave_and_die, .sa_flags = SA_RESETHAND }, before;

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		if (!sigaction(fatal[i], NULL, &before) && before.sa_handler == SIG_DFL)
			sigaction(fatal[i], &action, NULL);
}

void terminal_enter(void)
{
	if (entered || tcgetattr(STDOUT_FILENO, &saved))
		return;

	/* Ctrl-Z comes as a key, so that lspy stops only between samples and with the screen back.
	 */
	struct termios keys = saved;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VSUSP] = _POSIX_VDISABLE;
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;

	/* A descriptor of our own, since O_NONBLOCK on standard input would reach the shell. */
	if (keyboard < 0)
		keyboard = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	catch_fatal_signals();
	entered = true;
	tcsetattr(STDOUT_FILENO, TCSANOW, &keys);
	send_codes(ENTER_SCREEN);
}

struct terminal_size terminal_size(void)
{
	struct winsize window;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) || !window.ws_col || !window.ws_row)
		return (struct terminal_size){ 80, 24 };
	return (struct terminal_size){ window.ws_col, window.ws_row };
}

static int read_byte(void)
{
	unsigned char byte;

	return read(terminal_keyboard(), &byte, 1) == 1 ? byte : TERMINAL_NO_KEY;
}

static int suspend(void)
{
	sigset_t stop, before;

	terminal_leave();
	/* With a command, lspy keeps the signal blocked. */
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &stop, &before);
	kill(0, SIGTSTP);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return TERMINAL_NO_KEY;
}

int terminal_keyboard(void)
{
	return entered ? keyboard : -1;
}

int terminal_key(void)
{
	int key = read_byte();

	while (key == ESCAPE) {
		int next = read_byte();

		if (next != '[' && next != 'O')
			return ESCAPE;
		do
			next = read_byte();
		while (next >= ' ' && next < '@');
		key = read_byte();
	}
	return key == saved.c_cc[VSUSP] && key != _POSIX_VDISABLE ? suspend() : key;
}
