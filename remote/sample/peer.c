#include "remote/sample/peer.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/hash.h"
#include "remote/process/waiting.h"

#define LIST_BUDGET ((struct budget){ .share = 0.02, .burst_ns = 100 * NS_PER_MS })

/* Or else the waits that the budget leaves unnamed would pass for waits without a peer. */
#define PEER_UNKNOWN "unknown"

enum {
	SOCKETS_MAX = 4096,
};

void peer_names_init(struct peer_names *names)
{
	names->by_socket = CACHE_OF(
		struct { char name[LABEL_VALUE_SIZE]; }, SOCKETS_MAX, NULL);
	names->known_ends = CACHE_OF(bool, SOCKETS_MAX, NULL);
	names->budget = LIST_BUDGET;
}

void peer_names_deinit(struct peer_names *names)
{
	cache_clear(&names->by_socket);
	cache_clear(&names->known_ends);
}

static const char *keep_name(struct peer_names *names, const char *link, const char *text)
{
	char *name = cache_put(&names->by_socket, hash_text(link));

	snprintf(name, LABEL_VALUE_SIZE, "%s", text);
	return name;
}

static const char *name_peer(struct peer_names *names, pid_t tid, const char *link)
{
	const char *name = cache_get(&names->by_socket, hash_text(link));

	if (name)
		return name;
	if (!budget_allows(&names->budget, clock_now()))
		return PEER_UNKNOWN;

	int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
	AUTO(free) char *found = peers_name_remote(tid, link);
	budget_spend(&names->budget, clock_now(), clock_read(CLOCK_THREAD_CPUTIME_ID) - start);
	return keep_name(names, link, found ? found : "");
}

static const char *name_sleepers_peer(struct peer_names *names, const struct task *task, int fd,
				      const char *link)
{
	struct peer_ends ends;

	if (cache_get(&names->by_socket, hash_text(link)) ||
	    !peers_ask_socket(task->pid, fd, link, &ends))
		return name_peer(names, task->tid, link);

	uint64_t server = hash_text(ends.remote);
	uint64_t listener = hash_word(hash_word(0, (uint64_t)task->pid), ends.local_port);
	if (cache_get(&names->known_ends, listener))
		return keep_name(names, link, PEERS_CLIENT);
	if (cache_get(&names->known_ends, server))
		return keep_name(names, link, ends.remote);

	const char *name = name_peer(names, task->tid, link);
	if (!strcmp(name, PEERS_CLIENT))
		cache_put(&names->known_ends, listener);
	else if (!strcmp(name, ends.remote))
		cache_put(&names->known_ends, server);
	return name;
}

void peer_label_sleeper(struct peer_names *names, struct task *task, struct memory *memory,
			const struct task_activity *activity, struct labels *labels)
{
	int fd;
	AUTO(free) char *link = waiting_only_socket(task, memory, &fd);
	struct task_activity now;

	if (link && task_read_activity(task, &now) && task_activity_equal(&now, activity))
		labels_set(labels, LABEL_PEER, name_sleepers_peer(names, task, fd, link));
}

void peer_label_descriptor(struct peer_names *names, pid_t tid, int fd, struct labels *labels)
{
	AUTO(free) char *link = proc_read_link("%d/fd/%d", tid, fd);

	if (link && peers_is_socket(link))
		labels_set(labels, LABEL_PEER, name_peer(names, tid, link));
}
