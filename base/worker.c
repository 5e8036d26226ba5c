#include "base/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "base/alloc.h"

struct waiting {
	void *item;
	size_t bytes;
};

struct worker {
	struct worker_job job;
	pthread_t thread;

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t changed;
	bool finishing, has_dropped; /* the latter since the current item was taken */
	size_t first, count, bytes;
	struct waiting ring[];
};

static void *take_oldest(struct worker *worker)
{
	struct waiting oldest = worker->ring[worker->first];

	worker->first = (worker->first + 1) % worker->job.max_items;
	worker->count--;
	worker->bytes -= oldest.bytes;
	return oldest.item;
}

static void *run(void *argument)
{
	struct worker *worker = argument;

	for (;;) {
		pthread_mutex_lock(&worker->lock);
		while (!worker->count && !worker->finishing)
			pthread_cond_wait(&worker->changed, &worker->lock);

		void *item = worker->count ? take_oldest(worker) : NULL;
		worker->has_dropped = false;
		pthread_mutex_unlock(&worker->lock);
		if (!item)
			return NULL;
		worker->job.work(worker->job.context, item);
	}
}

struct worker *worker_start(const struct worker_job *job, struct err *err)
{
	struct worker *worker = xcalloc(1, sizeof *worker + job->max_items * sizeof *worker->ring);
	sigset_t all, before;

	worker->job = *job;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->changed, NULL);
	sigfillset(&all);
	/* Blocked, these would kill lspy without a call to its handler for crashes. */
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	sigdelset(&all, SIGILL);
	sigdelset(&all, SIGFPE);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int failure = pthread_create(&worker->thread, NULL, run, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!failure)
		return worker;
	free(worker);
	errno = failure;
	err_errno(err, "cannot start a thread");
	return NULL;
}

void worker_give(struct worker *worker, void *item, size_t bytes)
{
	const struct worker_job *job = &worker->job;

	pthread_mutex_lock(&worker->lock);
	while (worker->count &&
	       (worker->count == job->max_items || worker->bytes + bytes > job->max_bytes)) {
		job->drop(job->context, take_oldest(worker));
		worker->has_dropped = true;
	}
	worker->ring[(worker->first + worker->count++) % job->max_items] =
		(struct waiting){ item, bytes };
	worker->bytes += bytes;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
}

bool worker_has_room(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	bool has_room = worker->count < worker->job.max_items && !worker->has_dropped;
	pthread_mutex_unlock(&worker->lock);
	return has_room;
}

void worker_finish(struct worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->finishing = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	pthread_cond_destroy(&worker->changed);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}
