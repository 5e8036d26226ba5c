#include "base/job.h"

#include <errno.h>

enum {
	STACK_SIZE = 8 << 20, /* glibc's default; musl's is too small for libdw */
};

static void await(sem_t *turn)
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

static void start(struct job *job)
{
	pthread_attr_t attributes;

	sem_init(&job->jobs_turn, 0, 0);
	sem_init(&job->callers_turn, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	job->has_returned = false;
	job->has_thread = true;
	if (pthread_create(&job->thread, &attributes, serve, job))
		job->has_thread = false;
	pthread_attr_destroy(&attributes);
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
	await(&job->callers_turn);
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
	await(&job->jobs_turn);
}
