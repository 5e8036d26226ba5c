/* nginx_connections.c - all the requests that a worker has begun, from its array of connections.
 *
 * The streams of HTTP/2 and HTTP/3 are not in that array. */
#include <string.h>
#include <sys/param.h>

#include "remote/hosts/nginx.h"

#define MARKER_UPSTREAM "[upstream]"

enum {
	CYCLE_WORDS = 128,
	COUNT_BEFORE_ARRAY = 2, /* words, in the cycle; the arrays of events follow it */
	CONNECTIONS_MAX = 1 << 22,
	STRIDE_MAX = 512,
	EVENT_SIZE_MAX = 512,
	CHUNK = 256,

	REQUEST_SIZE_MAX = 4096,
	UPSTREAM_CONNECTION = 2 * WORD, /* offset */

	/* A connection's count of requests follows its serial number, or that and its start. */
	IDENTITY_SIZE = 3 * WORD,
};

struct request_head {
	uint32_t signature;
	addr_t connection;
};

/* A main request, as the scan has read it. */
struct found_request {
	addr_t address;
	uint64_t key;
	struct memory *copy;
};

struct scan {
	struct nginx *nginx;
	void (*visit)(struct scan *scan, const struct found_request *request);
	struct request_listing *requests;
	struct task_listing *tasks;
};

static bool can_follow(const struct nginx *nginx)
{
	return layout_has(&nginx->layout, REQUEST_MAIN) &&
	       layout_has(&nginx->layout, CONNECTION_REQUESTS) &&
	       nginx_field(nginx, REQUEST_MAIN) > nginx_middle_offset(nginx) &&
	       nginx_field(nginx, REQUEST_MAIN) < REQUEST_SIZE_MAX - WORD;
}

/* Neither a request's address nor its start would do: under load, both recur at once. */
static uint64_t key_of_connection(const struct nginx *nginx, struct memory *memory,
				  addr_t connection)
{
	addr_t end = connection + nginx_field(nginx, CONNECTION_REQUESTS) + WORD;
	char identity[IDENTITY_SIZE];

	if (!mem_read(memory, end - sizeof identity, identity, sizeof identity))
		return 0;
	return hash_bytes(connection, identity, sizeof identity);
}

uint64_t nginx_request_key(const struct nginx *nginx, struct memory *memory, addr_t request)
{
	addr_t connection =
		mem_pointer(memory, request + offsetof(struct request_head, connection));

	return connection && can_follow(nginx) ? key_of_connection(nginx, memory, connection) : 0;
}

/* Each connection points at its own pair of events, which lie in two arrays. */
static uint64_t find_stride(struct memory *memory, addr_t array,
			    const struct nginx_connection *first)
{
	struct nginx_connection second, third;

	for (uint64_t stride = sizeof second; stride <= STRIDE_MAX; stride += WORD) {
		if (!mem_read(memory, array + stride, &second, sizeof second) ||
		    !mem_read(memory, array + 2 * stride, &third, sizeof third))
			return 0;

		addr_t event_size = second.read - first->read;
		if (event_size && event_size <= EVENT_SIZE_MAX &&
		    second.write - first->write == event_size &&
		    third.read - second.read == event_size)
			return stride;
	}
	return 0;
}

/* A master has none.  They are looked for each time, since a reload may replace them. */
static bool find_connections(struct nginx *nginx, struct memory *memory)
{
	struct nginx_connections *known = &nginx->connections;
	addr_t cycle = mem_pointer(memory, nginx->cycle), words[CYCLE_WORDS];
	struct nginx_connection first;

	if (!mem_read(memory, cycle, words, sizeof words))
		return false;
	for (size_t i = COUNT_BEFORE_ARRAY; i + 2 < CYCLE_WORDS; i++) {
		uint64_t count = words[i - COUNT_BEFORE_ARRAY];

		if (!words[i] || !count || count > CONNECTIONS_MAX)
			continue;
		if (words[i] == known->first && count == known->count)
			return true;
		if (!words[i + 1] || !words[i + 2] ||
		    !mem_read(memory, words[i], &first, sizeof first) ||
		    first.read != words[i + 1] || first.write != words[i + 2])
			continue;

		uint64_t stride = find_stride(memory, words[i], &first);
		if (!stride)
			return false;
		*known = (struct nginx_connections){ words[i], count, stride };
		return true;
	}
	return false;
}

/* `request` is the one that the connection is working on, which may be a subrequest. */
static void visit_connection(struct scan *scan, struct memory *connections, addr_t connection,
			     addr_t request)
{
	const struct nginx *nginx = scan->nginx;
	struct memory *memory = nginx->host.vm->space->memory;
	char bytes[REQUEST_SIZE_MAX];
	size_t size = nginx_field(nginx, REQUEST_MAIN) + WORD;
	struct request_head head;

	if (!mem_read(memory, request, bytes, size))
		return;

	struct buffer_memory copy = buffer_memory(request, bytes, size);
	addr_t main = mem_pointer(&copy.memory, request + nginx_field(nginx, REQUEST_MAIN));
	if (main != request && !mem_read(memory, main, bytes, size))
		return;
	copy.base = main;

	uint64_t key = key_of_connection(nginx, connections, connection);
	memcpy(&head, bytes, sizeof head);
	if (key && head.signature == NGINX_SIGNATURE && head.connection == connection)
		scan->visit(scan, &(struct found_request){ main, key, &copy.memory });
}

/* Slots are used from the first on, and one that has ever been used has more than its start. */
static bool was_never_used(const char *slot, size_t stride)
{
	for (size_t i = sizeof(struct nginx_connection); i < stride; i++)
		if (slot[i])
			return false;
	return true;
}

/* False if no later slot has ever been used. */
static bool scan_chunk(struct scan *scan, addr_t first, size_t count, size_t stride)
{
	struct memory *memory = scan->nginx->host.vm->space->memory;
	AUTO(free) char *slots = xmalloc(count * stride);
	struct buffer_memory copy = buffer_memory(first, slots, count * stride);
	struct memory_span spans[CHUNK];
	struct request_head heads[CHUNK] = { 0 };
	size_t open = 0;

	if (!mem_read(memory, first, slots, count * stride))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct nginx_connection connection;

		memcpy(&connection, slots + i * stride, sizeof connection);
		if (connection.descriptor < 0 || !connection.data)
			continue;
		spans[open] = (struct memory_span){ connection.data, &heads[i], sizeof *heads };
		open++;
	}
	/* A read ends at the first span that fails, so it goes on behind that. */
	for (size_t done = 0; done < open; done++)
		done += memory->read(memory, spans + done, open - done);
	for (size_t i = 0; i < count; i++) {
		addr_t connection = first + i * stride;

		/* An upstream's connection has the request too, but that does not lead back. */
		if (heads[i].signature == NGINX_SIGNATURE && heads[i].connection == connection)
			visit_connection(scan, &copy.memory, connection,
					 mem_pointer(&copy.memory, connection));
	}
	return !was_never_used(slots + (count - 1) * stride, stride);
}

static bool scan_connections(struct scan *scan)
{
	struct nginx *nginx = scan->nginx;

	if (!can_follow(nginx) || !find_connections(nginx, nginx->host.vm->space->memory))
		return false;

	const struct nginx_connections all = nginx->connections;
	for (uint64_t done = 0; done < all.count; done += CHUNK)
		if (!scan_chunk(scan, all.first + done * all.stride, MIN(all.count - done, CHUNK),
				all.stride))
			break;
	return true;
}

static void visit_request(struct scan *scan, const struct found_request *request)
{
	struct nginx *nginx = scan->nginx;
	struct request_mark mark = { request->key, .is_listed = true };
	struct request_start start;
	struct later_memory now = { nginx->host.vm->space->memory };
	addr_t configurations = mem_pointer(
		request->copy, request->address + nginx_field(nginx, REQUEST_CONFIGURATION));

	if (mem_read(request->copy, request->address + nginx_middle_offset(nginx), &start,
		     sizeof start))
		request_mark_start(&mark, start);
	scan->requests->visit(scan->requests, &mark,
			      nginx_location_name(nginx, now, configurations));
}

bool nginx_list_requests(struct host *host, struct request_listing *listing)
{
	struct nginx *nginx = nginx_of(host);

	if (!can_follow(nginx))
		notices_add(host->notices, "nginx: cannot find in its code what tells its requests "
					   "apart, so they are not counted");
	return scan_connections(&(struct scan){ nginx, visit_request, .requests = listing });
}

static void visit_proxied(struct scan *scan, const struct found_request *request)
{
	struct host *host = &scan->nginx->host;

	if (nginx_upstream_of(scan->nginx, request->copy, request->address))
		scan->tasks->visit(scan->tasks, &(struct vm_task){ TASK_SUSPENDED, request->address,
								   host->vm, host });
}

void nginx_list_proxied(struct nginx *nginx, struct task_listing *listing)
{
	scan_connections(&(struct scan){ nginx, visit_proxied, .tasks = listing });
}

/* Once the upstream has answered in full, the request only waits for its client. */
void nginx_walk_proxied(struct nginx *nginx, struct walk *walk)
{
	addr_t request = walk->in.task->address;
	addr_t upstream = nginx_upstream_of(nginx, walk->in.memory, request);

	if (!upstream || !mem_pointer(walk->in.memory, upstream + UPSTREAM_CONNECTION))
		return;
	walk->marker = MARKER_UPSTREAM;
	if (walk->in.requests.endpoints)
		nginx_label_request(nginx, walk, request);
}
