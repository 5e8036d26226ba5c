/* job.h - slow work that can be left in the middle and taken up again.
 *
 * It has a thread for the sake of its stack.  Only one of the job and its caller runs at a time,
 * so they share data without locks. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

struct job {
	void (*run)(struct job *job);

	bool has_thread; /* it has begun, and has not ended */
	bool has_returned;
	pthread_t thread;
	sem_t jobs_turn, callers_turn;
};

/* Calls `run`, or lets it go on, until it yields or returns.  True if it has returned.  If no
 * thread can be started it runs to its end at once. */
bool job_resume(struct job *job);

/* For `run`.  Returns at the next job_resume. */
void job_yield(struct job *job);

/* As pthread_create() with a large stack, and as sem_wait() that no signal interrupts. */
int job_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);
void job_await(sem_t *turn);
