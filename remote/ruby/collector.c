#include "remote/ruby/collector.h"

/* The lowest bits of objspace->flags. */
enum gc_phase {
	GC_RESTING,
	GC_MARKING,
	GC_SWEEPING,
	GC_COMPACTING,
	GC_PHASES,
};

enum {
	AGE_FLAGS = 3 << 5, /* An old object has both until Ruby 3.2, and the first since. */
	OLD_AFTER = 4,      /* So many collections have made old whatever Ruby's boot created. */
	COUNTS_REACH = 16,  /* The other counts lie within so many words before the total. */
	NO_MAJOR_EPOCH = 0,
};

/* As the objspace keeps them. */
struct counts {
	uint64_t minor, major;
};

struct progress {
	uint64_t flags, collections;
};

static bool has_epochs(const struct ruby_vm *vm)
{
	return vm->objspace && ruby_has(vm, RUBY_GC_FLAGS) && ruby_has(vm, RUBY_GC_COUNT);
}

static struct progress read_progress(const struct ruby_vm *vm, struct memory *memory)
{
	struct progress now = { 0 };
	const struct memory_span spans[] = {
		{ vm->objspace + ruby_field(vm, RUBY_GC_FLAGS), &now.flags, sizeof now.flags },
		{ vm->objspace + ruby_field(vm, RUBY_GC_COUNT), &now.collections,
		  sizeof now.collections },
	};

	if (vm->objspace && ruby_has(vm, RUBY_GC_FLAGS))
		memory->read(memory, spans, ARRAY_SIZE(spans));
	return now;
}

static uint64_t epoch_of(uint64_t collections, uint64_t phase)
{
	return collections * GC_PHASES + phase;
}

static bool is_running(const struct ruby_vm *vm, struct progress progress)
{
	return progress.flags & ruby_field(vm, RUBY_GC_RUNNING);
}

static uint64_t read_major_epoch(const struct ruby_vm *vm, struct memory *memory,
				 uint64_t collections)
{
	struct counts counts;

	/* They do not add up while a collection is about to choose its kind. */
	if (!vm->ageing.counts || !mem_read(memory, vm->ageing.counts, &counts, sizeof counts) ||
	    counts.minor + counts.major != collections)
		return NO_MAJOR_EPOCH;
	return counts.major + 1;
}

void ruby_collector_check_ractors(struct ruby_vm *vm, struct memory *memory)
{
	addr_t only;

	/* A read that a copy cannot serve says nothing: that walk is taken again. */
	if (vm->objspace && ruby_has(vm, RUBY_RACTOR_OBJSPACE) &&
	    mem_u64(memory, ruby_address(vm, RUBY_SINGLE_RACTOR), &only) && !only)
		vm->objspace = vm->ageing.counts = 0;
}

void ruby_collector_read(struct ruby_vm *vm, const struct walk *walk)
{
	ruby_collector_check_ractors(vm, walk->in.memory);

	struct progress now = read_progress(vm, walk->in.memory);
	uint64_t phase = now.flags % GC_PHASES;
	uint64_t major_epoch = read_major_epoch(vm, walk->in.memory, now.collections);
	/* A major collection is counted when it begins, and frees what dies while it marks. */
	bool has_marked = !is_running(vm, now) && (phase == GC_RESTING || phase == GC_SWEEPING);
	/* A thread that runs on may show us garbage that is about to be swept. */
	bool stands_still = walk->in.view != VIEW_UNHELD || walk->in.asleep;

	vm->notes.gc = (struct collector_notes){
		.epoch = has_epochs(vm) ? epoch_of(now.collections, phase) : walk->in.serial,
		.major_epoch = major_epoch,
		.is_running = is_running(vm, now),
		.grants_long_leases = major_epoch != NO_MAJOR_EPOCH && has_marked && stands_still,
	};
}

/* The address of the only two neighbours that add up to the total; 0 if there is no such pair. */
static addr_t find_counts(const struct ruby_vm *vm, struct memory *memory)
{
	uint64_t words[COUNTS_REACH + 1];
	addr_t start = vm->objspace + ruby_field(vm, RUBY_GC_COUNT) - COUNTS_REACH * sizeof *words;
	addr_t found = 0;

	if (!mem_read(memory, start, words, sizeof words))
		return 0;
	for (size_t i = 0; i + 1 < COUNTS_REACH; i++) {
		if (words[i] + words[i + 1] != words[COUNTS_REACH])
			continue;
		if (found)
			return 0;
		found = start + i * sizeof *words;
	}
	return found;
}

void ruby_collector_probe(struct ruby_vm *vm)
{
	struct memory *memory = vm->base.space->memory;
	const struct collector_notes *gc = &vm->notes.gc;
	uint64_t collections = gc->epoch / GC_PHASES;

	if (!has_epochs(vm) || vm->ageing.counts || gc->is_running || collections < OLD_AFTER ||
	    collections == vm->ageing.probed_after)
		return;
	vm->ageing.probed_after = collections;

	addr_t class = mem_pointer(memory, ruby_address(vm, RUBY_LATE_CLASS));
	uint64_t old_flags = mem_pointer(memory, class) & AGE_FLAGS;
	addr_t counts = find_counts(vm, memory);

	/* If a collection has begun meanwhile, a pair may have added up by chance. */
	if (!old_flags || read_progress(vm, memory).collections != collections)
		return;
	vm->ageing.old_flags = old_flags;
	vm->ageing.counts = counts;
}

bool ruby_collector_has_spared(const struct ruby_vm *vm, struct later_memory later)
{
	if (!has_epochs(vm))
		return true;

	struct progress progress = read_progress(vm, later.unchecked);
	uint64_t now = epoch_of(progress.collections, progress.flags % GC_PHASES);
	uint64_t then = vm->notes.gc.epoch;
	bool was_resting = then % GC_PHASES == GC_RESTING;

	/* Marking frees nothing.  If it counted, samples would be lost just before collections. */
	return now == then || (was_resting && now == epoch_of(then / GC_PHASES + 1, GC_MARKING));
}

struct lease ruby_lease_for(const struct ruby_vm *vm, uint64_t flags)
{
	const struct collector_notes *gc = &vm->notes.gc;
	bool is_old = (flags & vm->ageing.old_flags) == vm->ageing.old_flags;

	if (gc->grants_long_leases && is_old)
		return (struct lease){ gc->major_epoch, .is_long = true };
	return (struct lease){ gc->epoch, .is_long = false };
}
