#include "src/snapshots/lock_holders.h"

#include "base/clock.h"
#include "base/guard.h"

/* The locks are read one by one while the process runs, so a cycle may be made of waits that never
 * were at one time.  A deadlock is still there at each later look. */
#define LOOK_INTERVAL_NS (10 * NS_PER_MS)

enum {
	LATER_LOOKS = 3,
};

struct numbered_thread {
	addr_t address;
	size_t number; /* from 1 */
};

static void find_holders(dump_threads *threads, struct target *target,
			 const struct lock_wait *waits)
{
	AUTO(table_deinit) struct table numbers = TABLE_OF(struct numbered_thread, number);

	for (size_t i = 0; i < threads->count; i++)
		if (waits[i].thread)
			table_intern(&numbers, &(struct numbered_thread){ waits[i].thread, i + 1 });
	for (size_t i = 0; i < threads->count; i++) {
		addr_t holder = waits[i].lock ? target_find_holder(target, &waits[i]) : 0;
		uint32_t id = holder == waits[i].thread ? 0 : table_find(&numbers, &holder);

		if (id)
			threads->items[i].holder =
				((struct numbered_thread *)table_at(&numbers, id))->number;
	}
}

static bool cycle_stands(const dump_threads *threads, struct target *target,
			 const struct lock_wait *waits, size_t first)
{
	size_t index = first;

	do {
		size_t next = threads->items[index].holder - 1;

		if (waits[index].is_global ||
		    target_find_holder(target, &waits[index]) != waits[next].thread)
			return false;
		index = next;
	} while (index != first);
	return true;
}

static bool cycle_lasts(const dump_threads *threads, struct target *target,
			const struct lock_wait *waits, size_t first)
{
	struct timespec interval = clock_timespec(LOOK_INTERVAL_NS);

	for (int look = 0; look < LATER_LOOKS; look++) {
		if (target->space.live)
			nanosleep(&interval, NULL);
		if (!cycle_stands(threads, target, waits, first))
			return false;
	}
	return true;
}

void lock_holders_find(struct dump_process *process, struct target *target,
		       const struct lock_wait *waits)
{
	dump_threads *threads = &process->threads;
	/* For each thread, the number of the one from which it was first reached. */
	AUTO(free) size_t *origins = xcalloc(threads->count + 1, sizeof *origins);

	find_holders(threads, target, waits);
	for (size_t origin = 1; origin <= threads->count; origin++) {
		size_t number = origin;

		while (number && !origins[number]) {
			origins[number] = origin;
			number = threads->items[number - 1].holder;
		}
		if (origins[number] == origin && cycle_lasts(threads, target, waits, number - 1))
			*VEC_PUSH(process->deadlocks) = number;
	}
}
