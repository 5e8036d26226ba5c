#include "remote/target/live_memory.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/guard.h"
#include "remote/process/procfs.h"

/* A fork shares all pages anew, and a write ends the sharing of one. */
#define SHARING_KNOWN_FOR_NS (5 * NS_PER_SECOND)

enum {
	BATCH = 512,
	REGION_PAGES = 64, /* the bits of a word */
	REGIONS_MAX = 4096,
};

static ssize_t read_proc_file(const struct live_memory *live, int kept_fd, const char *name,
			      const struct iovec *vectors, size_t count, uint64_t offset)
{
	AUTO(close) int for_once = kept_fd < 0 ? proc_open("%d/%s", live->tid, name) : -1;
	int fd = MAX(kept_fd, for_once);

	return fd < 0 ? -1 : preadv(fd, vectors, (int)count, (off_t)offset);
}

bool live_memory_read_pagemap(const struct live_memory *live, addr_t address, uint64_t *entries,
			      size_t count)
{
	struct iovec vector = { .iov_len = count * sizeof *entries };
	uint64_t offset = address / (addr_t)getpagesize() * sizeof *entries;

	vector.iov_base = entries;
	return live->knows_sharing && read_proc_file(live, live->pagemap_fd, "pagemap", &vector, 1,
						     offset) == (ssize_t)vector.iov_len;
}

static uint64_t shared_in_region(struct live_memory *live, uint64_t region)
{
	uint64_t *bits = cache_get(&live->shared_pages, region);
	uint64_t entries[REGION_PAGES];

	if (bits)
		return *bits;
	bits = cache_put(&live->shared_pages, region);
	if (!live_memory_read_pagemap(live, region * REGION_PAGES * (addr_t)getpagesize(), entries,
				      REGION_PAGES))
		return 0;
	for (size_t i = 0; i < REGION_PAGES; i++)
		if ((entries[i] & (PAGEMAP_PRESENT | PAGEMAP_FILE | PAGEMAP_EXCLUSIVE)) ==
		    PAGEMAP_PRESENT)
			*bits |= UINT64_C(1) << i;
	return *bits;
}

static bool has_shared_page(struct live_memory *live, const struct memory_span *span)
{
	addr_t page_size = (addr_t)getpagesize();
	uint64_t end = howmany(span->address + span->size, page_size);

	for (uint64_t page = span->address / page_size; page < end; page++)
		if (shared_in_region(live, page / REGION_PAGES) >> page % REGION_PAGES & 1)
			return true;
	return false;
}

static void expire_sharing(struct live_memory *live)
{
	int64_t now = clock_now();

	if (now < live->shared_pages_expire_at)
		return;
	cache_clear(&live->shared_pages);
	live->shared_pages_expire_at = now + SHARING_KNOWN_FOR_NS;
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

/* Reads the spans that follow each other without a gap, and says how many they are in `*tried`. */
static size_t read_by_file(struct live_memory *live, const struct memory_span *spans, size_t *tried)
{
	struct iovec local[BATCH];
	size_t locals = 0, count = 0, filled = 0;

	for (addr_t next = spans->address; count < *tried && spans[count].address == next;
	     count++) {
		append(local, &locals, (uintptr_t)spans[count].buffer, spans[count].size);
		next += spans[count].size;
	}
	*tried = count;

	ssize_t bytes = read_proc_file(live, live->mem_fd, "mem", local, locals, spans->address);
	/* The file gives an error for an address that is not mapped, and ends with its program. */
	live->has_ended = bytes < 0 ? errno == ESRCH || errno == ENOENT : !bytes && spans->size;
	for (; filled < count && bytes >= (ssize_t)spans[filled].size; filled++)
		bytes -= (ssize_t)spans[filled].size;
	return filled;
}

/* One call for all the spans but those that are `left_out`, which count as filled. */
static size_t read_by_call(struct live_memory *live, const struct memory_span *spans, size_t count,
			   const bool *left_out)
{
	struct iovec local[BATCH], remote[BATCH];
	size_t locals = 0, remotes = 0, filled = 0;

	for (size_t i = 0; i < count; i++) {
		if (left_out[i])
			continue;
		append(local, &locals, (uintptr_t)spans[i].buffer, spans[i].size);
		append(remote, &remotes, spans[i].address, spans[i].size);
	}

	ssize_t bytes = locals ? process_vm_readv(live->tid, local, locals, remote, remotes, 0) : 0;
	live->has_ended = bytes < 0 && errno == ESRCH;
	for (; filled < count && (left_out[filled] || bytes >= (ssize_t)spans[filled].size);
	     filled++)
		bytes -= left_out[filled] ? 0 : (ssize_t)spans[filled].size;
	return filled;
}

static size_t read_batch(struct live_memory *live, const struct memory_span *spans, size_t count)
{
	bool by_file[BATCH];

	for (size_t i = 0; i < count; i++)
		by_file[i] = live->through_file ||
			     (live->knows_sharing && has_shared_page(live, &spans[i]));
	count = read_by_call(live, spans, count, by_file);
	for (size_t done = 0; done < count;) {
		size_t tried = count - done;

		if (!by_file[done]) {
			done++;
			continue;
		}

		size_t filled = read_by_file(live, spans + done, &tried);
		done += filled;
		if (filled < tried)
			return done;
	}
	return count;
}

static size_t read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct live_memory *live = CONTAINER_OF(memory, struct live_memory, memory);
	size_t done = 0;

	if (live->detour)
		return live->detour->read(live->detour, spans, count);
	expire_sharing(live);
	while (done < count) {
		size_t tried = MIN(count - done, (size_t)BATCH);
		size_t filled = read_batch(live, spans + done, tried);

		done += filled;
		if (filled < tried)
			break;
	}
	return done;
}

static void close_files(struct live_memory *live)
{
	close_guard(&live->mem_fd);
	close_guard(&live->pagemap_fd);
	live->mem_fd = live->pagemap_fd = -1;
}

bool live_memory_init(struct live_memory *live, pid_t tid, bool through_file)
{
	*live = (struct live_memory){
		.memory.read = read_spans,
		.tid = tid,
		.through_file = through_file,
		.mem_fd = proc_open("%d/mem", tid),
		.pagemap_fd = -1,
		.shared_pages = CACHE_OF(uint64_t, REGIONS_MAX, NULL),
	};
	if (live->mem_fd < 0)
		return !through_file;
	live->pagemap_fd = proc_open("%d/pagemap", tid);
	live->knows_sharing = live->pagemap_fd >= 0;
	if (!proc_may_keep(MAX(live->mem_fd, live->pagemap_fd)))
		close_files(live);
	return true;
}

void live_memory_deinit(struct live_memory *live)
{
	close_files(live);
	cache_clear(&live->shared_pages);
}
