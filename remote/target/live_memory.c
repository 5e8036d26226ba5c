#include "remote/target/live_memory.h"

#include <sys/param.h>
#include <sys/uio.h>

#include "base/guard.h"
#include "remote/process/procfs.h"

enum {
	BATCH = 512
};

static size_t spans_within(const struct memory_span *spans, size_t count, ssize_t bytes)
{
	size_t whole = 0;

	while (whole < count && bytes >= (ssize_t)spans[whole].size)
		bytes -= (ssize_t)spans[whole++].size;
	return whole;
}

/* Adds to the last vector if the two touch: the kernel pins pages once per vector. */
static void append(struct iovec *vectors, size_t *count, uintptr_t start, size_t size)
{
	struct iovec *last = *count ? &vectors[*count - 1] : NULL;

	if (last && (uintptr_t)last->iov_base + last->iov_len == start)
		last->iov_len += size;
	else
		vectors[(*count)++] = (struct iovec){ (void *)start, size };
}

static ssize_t read_file(const struct live_memory *live, const struct iovec *vectors, size_t count,
			 addr_t address)
{
	AUTO(close) int for_once = live->mem_fd < 0 ? proc_open("%d/mem", live->tid) : -1;

	return preadv(MAX(live->mem_fd, for_once), vectors, (int)count, (off_t)address);
}

/* Reads as many spans as one system call can, and says how many that was in `*tried`. */
static size_t read_batch(const struct live_memory *live, const struct memory_span *spans,
			 size_t *tried)
{
	struct iovec local[BATCH], remote[BATCH];
	size_t locals = 0, remotes = 0, count = 0;

	for (; !count || count < MIN(*tried, BATCH); count++) {
		const struct memory_span *span = &spans[count];

		if (live->through_file && count &&
		    span[-1].address + span[-1].size != span->address)
			break;
		append(local, &locals, (uintptr_t)span->buffer, span->size);
		append(remote, &remotes, span->address, span->size);
	}
	*tried = count;
	if (live->through_file)
		return spans_within(spans, count, read_file(live, local, locals, spans->address));
	return spans_within(spans, count,
			    process_vm_readv(live->tid, local, locals, remote, remotes, 0));
}

static size_t read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	const struct live_memory *live = CONTAINER_OF(memory, struct live_memory, memory);
	size_t done = 0;

	while (done < count) {
		size_t tried = count - done;
		size_t filled = read_batch(live, spans + done, &tried);

		done += filled;
		if (filled < tried)
			break;
	}
	return done;
}

bool live_memory_init(struct live_memory *live, pid_t tid, bool through_file)
{
	*live = (struct live_memory){
		.memory.read = read_spans,
		.tid = tid,
		.through_file = through_file,
		.mem_fd = through_file ? proc_open("%d/mem", tid) : -1,
	};
	if (live->mem_fd < 0)
		return !through_file;
	if (!proc_may_keep(live->mem_fd))
		live_memory_deinit(live);
	return true;
}

void live_memory_deinit(struct live_memory *live)
{
	close_guard(&live->mem_fd);
	live->mem_fd = -1;
}
