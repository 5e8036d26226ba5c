#include "remote/target/bulk_read.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "remote/process/procfs.h"

#define CHECK_INTERVAL_NS (NS_PER_MS / 2)

/* /proc/PID/mem also reads a device's registers, which can have effects.  A stale pointer may
 * lead anywhere. */
static bool is_device(const struct space *space, addr_t address)
{
	static const char *const plain_memory[] = { "/dev/zero", "/dev/shm/", "/dev/hugepages" };
	const struct mapping *mapping = space_mapping_at(space, address);

	if (!mapping || !text_starts_with(mapping->name, "/dev/"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(plain_memory); i++)
		if (text_starts_with(mapping->name, plain_memory[i]))
			return false;
	return true;
}

/* CAP_SYS_PTRACE opens process_vm_readv, but not another user's files in /proc. */
static void open_source(struct bulk_read *bulk)
{
	const struct live_memory *live = bulk->space->live;
	bool has_file = live_memory_init(&bulk->source, live->tid, true);

	if (has_file)
		return;
	if (errno == ESRCH || live->through_file) {
		bulk->cut = BULK_TARGET_GONE;
		return;
	}
	live_memory_init(&bulk->source, live->tid, false);
	bulk->shared_bytes =
		proc_read_size(UINT64_MAX, "Shared_Dirty", "%d/smaps_rollup", live->tid);
	bulk->guard.other = live->tid;
}

static void check_limits(struct bulk_read *bulk)
{
	int64_t now = clock_now();

	if (now < bulk->next_check)
		return;
	bulk->next_check = now + CHECK_INTERVAL_NS;
	if (interrupt_is_pending())
		bulk->cut = BULK_INTERRUPTED;
	else if (!memory_guard_allows(&bulk->guard))
		bulk->cut = BULK_NO_MEMORY;
}

static size_t read_spans(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct bulk_read *bulk = CONTAINER_OF(memory, struct bulk_read, memory);
	struct memory *source = &bulk->source.memory;
	size_t allowed = 0;

	if (!bulk->cut && !source->read)
		open_source(bulk);
	if (!bulk->cut)
		check_limits(bulk);
	if (bulk->cut)
		return 0;
	while (allowed < count && !is_device(bulk->space, spans[allowed].address))
		allowed++;

	size_t filled = source->read(source, spans, allowed);
	if (bulk->source.has_ended)
		bulk->cut = BULK_TARGET_GONE;
	for (size_t i = 0; i < filled && bulk->guard.other_bytes < bulk->shared_bytes; i++)
		bulk->guard.other_bytes += roundup(spans[i].size, PAGE);
	return filled;
}

void bulk_read_begin(struct bulk_read *bulk, const struct space *space)
{
	struct live_memory *live = space->live;

	*bulk = (struct bulk_read){
		.memory.read = read_spans,
		.space = space,
		.source = LIVE_MEMORY_CLOSED,
		.next_check = clock_now() + CHECK_INTERVAL_NS,
	};
	if (live && live->detour)
		bulk->outer = CONTAINER_OF(live->detour, struct bulk_read, memory);
	else if (live)
		live->detour = &bulk->memory;
}

void bulk_read_guard(struct bulk_read *bulk)
{
	if (bulk->space->live && !bulk->outer)
		bulk->space->live->detour = NULL;
	live_memory_deinit(&bulk->source);
}

struct bulk_read *bulk_read_suspend(const struct space *space)
{
	return CONTAINER_OF(TAKE(space->live->detour), struct bulk_read, memory);
}

void bulk_read_resume(struct bulk_read *bulk)
{
	bulk->space->live->detour = &bulk->memory;
}

bool bulk_read_check(const struct bulk_read *bulk, struct err *err)
{
	if (bulk->outer)
		bulk = bulk->outer;
	switch (bulk->cut) {
	case BULK_TARGET_GONE:
		return err_set_kind(err, ERR_NO_PROCESS,
				    "it ended, or executed another program, while it was read");
	case BULK_NO_MEMORY:
		return memory_guard_explain(&bulk->guard, err);
	case BULK_INTERRUPTED:
		return err_set(err, "lspy was interrupted");
	default:
		return true;
	}
}
