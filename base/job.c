#include "base/job.h"

#include <errno.h>

enum {
	STACK_SIZE = 8 << 20, /* glibc's default; musl's is too small for libdw */
};

void job_await(sem_t *turn)
{
	while (sem_wait(turn) && errno == EINTR)
		continue;
}

static void *serve(void *argument)
{
	struct job *job = argument;

	job->run(job);
	job->has_returned = true;
	sem_post(&job->callers_turn);
	return NULL;
}

int job_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	int error = pthread_create(thread, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	return error;
}

static void start(struct job *job)
{
	sem_init(&job->jobs_turn, 0, 0);
	sem_init(&job->callers_turn, 0, 0);
	job->has_returned = false;
	job->has_thread = true;
	if (job_start_thread(&job->thread, serve, job))
		job->has_thread = false;
}

bool job_resume(struct job *job)
{
	if (job->has_thread)
		sem_post(&job->jobs_turn);
	else
		start(job);
	if (!job->has_thread) {
		job->run(job);
		return true;
	}
	job_await(&job->callers_turn);
	if (job->has_returned) {
		pthread_join(job->thread, NULL);
		job->has_thread = false;
	}
	return job->has_returned;
}

void job_yield(struct job *job)
{
	if (!job->has_thread)
		return;
	sem_post(&job->callers_turn);
	job_await(&job->jobs_turn);
}
