/* The ways in which processes come, go and change, each after a line of input.
 * Usage: lifecycle MODE [ARGUMENT...] */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

static char **arguments;

static void say(const char *line)
{
	puts(line);
	fflush(stdout);
}

FRAME void burn(long ms)
{
	for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (int i = 0; i < 10000; i++)
			KEEP();
}

static void *burn_on(void *unused)
{
	burn(100000);
	return unused;
}

static void *exec_arguments(void *unused)
{
	burn(2);
	execv(arguments[0], arguments);
	return unused;
}

/* Execs itself from a second thread, ROUNDS times, while the leader is busy. */
static void exec_again(char **argv)
{
	char rounds[24];
	pthread_t thread;
	long left = strtol(argv[2], NULL, 10);

	snprintf(rounds, sizeof rounds, "%ld", left - 1);
	argv[2] = rounds;
	arguments = left ? argv : argv + 3;
	pthread_create(&thread, NULL, exec_arguments, NULL);
	burn_on(NULL);
}

/* The parent of a vfork cannot be stopped until its child ends. */
static void vfork_often(void)
{
	for (int round = 0; round < 150; round++) {
		pid_t child = vfork(); /* NOLINT */

		if (!child) {
			usleep(round % 50 ? 200 : 150000); /* NOLINT */
			_exit(0);
		}
		waitpid(child, NULL, 0);
		burn(1);
	}
}

FRAME void serve(void)
{
	burn(40);
	KEEP();
}

static void replace_workers(long count)
{
	for (long i = 0; i < count; i++) {
		pid_t worker = fork();

		if (!worker) {
			serve();
			_exit(system("exit 0")); /* NOLINT */
		}
		waitpid(worker, NULL, 0);
		printf("%d\n", worker);
		fflush(stdout);
	}
}

FRAME void daemon_work(void)
{
	burn(300);
	KEEP();
}

static void become_daemon(void)
{
	if (fork()) {
		burn(200);
		return;
	}
	setsid();
	if (!fork())
		daemon_work();
	_exit(0);
}

static void *short_life(void *unused)
{
	burn(1);
	return unused;
}

static void churn_threads(void)
{
	for (int i = 0; i < 400; i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, short_life, NULL);
		pthread_join(thread, NULL);
	}
}

FRAME void via_first(void (*entry)(long))
{
	entry(15);
	KEEP();
}

FRAME void via_second(void (*entry)(long))
{
	entry(16);
	KEEP();
}

/* The two libraries take turns at the same address. */
static void swap_libraries(char **paths)
{
	for (int round = 0; round < 20; round++) {
		void *library = dlopen(paths[round % 2], RTLD_NOW);
		void (*entry)(long) = (void (*)(long))dlsym(library, "plugin_entry");

		if (round % 2)
			via_second(entry);
		else
			via_first(entry);
		dlclose(library);
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (strcmp(mode, "exec") == 0)
		exec_again(argv);
	say("ready");
	getchar();
	if (strcmp(mode, "vfork") == 0)
		vfork_often();
	else if (strcmp(mode, "workers") == 0)
		replace_workers(strtol(argv[2], NULL, 10));
	else if (strcmp(mode, "daemon") == 0)
		become_daemon();
	else if (strcmp(mode, "threads") == 0)
		churn_threads();
	else if (strcmp(mode, "dlopen") == 0)
		swap_libraries(argv + 2);
	say("done");
	return 0;
}
