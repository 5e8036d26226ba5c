/* worker.h - a thread that works through a bounded backlog, and that nobody has to wait for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

struct worker;

struct worker_job {
	void (*work)(void *context, void *item); /* on the worker's thread */
	void (*drop)(void *context, void *item); /* on the thread that gave the item */
	void *context;
	size_t max_items, max_bytes; /* that may wait */
};

/* The thread blocks every signal, so they all go to the sampler. */
struct worker *worker_start(const struct worker_job *job, struct err *err);

/* Never waits.  To make room, it drops the oldest items. */
void worker_give(struct worker *worker, void *item, size_t bytes);

/* Whether the backlog lets the current item take longer. */
bool worker_has_room(struct worker *worker);

/* Waits until every item has been worked on, and frees the worker, which may be NULL. */
void worker_finish(struct worker *worker);
