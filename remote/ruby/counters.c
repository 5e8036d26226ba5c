/* counters.c - the counters of GC.stat.  Each is a sum of words, which are found once. */
#include <string.h>

#include "extract/runtimes/ruby_stat.h"
#include "remote/ruby/collector.h"
#include "remote/ruby/heap.h"
#include "remote/ruby/objects.h"

enum {
	OBJSPACE_SIZE_MAX = 4096,
	BUDGET = 20000,
	CALL_DEPTH = 3,
	PAGE_PROBES_MAX = 5,
};

static const char *const key_names[RUBY_SUM_COUNT] = {
	[RUBY_SUM_MADE] = "total_allocated_objects",
	[RUBY_SUM_FREED] = "total_freed_objects",
	[RUBY_SUM_TIME] = "time",
};

static uint64_t made_up_symbol(size_t index)
{
	return (index + 1) << SYMBOL_SHIFT | SYMBOL_TAG;
}

static void add_word(struct ruby_sum *sum, addr_t address)
{
	for (size_t i = 0; i < sum->count; i++)
		if (sum->words[i] == address)
			return;
	if (sum->count < ARRAY_SIZE(sum->words))
		sum->words[sum->count++] = address;
}

/* Runs GC.stat on paper for the key of that name.  Returns its symbol, or 0 if there is none. */
static uint64_t evaluate(struct ruby_vm *vm, const struct ruby_stat *stat, const char *name)
{
	addr_t bias = vm->base.module->bias;
	uint64_t key = 0;

	ruby_eval_begin(vm, &vm->data);
	for (size_t i = 0; i < stat->keys.count; i++) {
		eval_poke(vm->eval, stat->keys.items[i].cell + bias, made_up_symbol(i));
		if (!strcmp(stat->keys.items[i].name, name))
			key = made_up_symbol(i);
	}
	eval_set_argument(vm->eval, 0, key);
	if (key)
		eval_explore(vm->eval, stat->function + bias,
			     &(struct eval_options){ BUDGET, .call_depth = CALL_DEPTH });
	return key;
}

static bool is_in_objspace(const struct ruby_vm *vm, addr_t address)
{
	return address - vm->objspace < OBJSPACE_SIZE_MAX;
}

static bool touches_word(const struct event *event, enum event_kind kind)
{
	return event->kind == kind && event->size == WORD && !event->a.expr;
}

static bool passes_other_key(const struct event *event, uint64_t key)
{
	uint64_t a = event->a.constant, b = event->b.constant;
	bool are_symbols = (uint8_t)a == SYMBOL_TAG && (uint8_t)b == SYMBOL_TAG &&
			   a != SYMBOL_TAG && b != SYMBOL_TAG;

	return event->kind == EVENT_COMPARE && !event->a.expr && !event->b.expr && are_symbols &&
	       (a == key) != (b == key);
}

/* From 4.0, a ractor counts its newest objects apart.  GC.stat adds those counts and clears them.
 */
static bool clears_pending_count(const struct ruby_vm *vm, const struct event *before,
				 const struct event *event)
{
	return touches_word(before, EVENT_STORE) && is_in_objspace(vm, before->a.constant) &&
	       touches_word(event, EVENT_STORE) && value_equal(event->b, value_of(0)) &&
	       !is_in_objspace(vm, event->a.constant);
}

/* A key's own words are those that are loaded once all earlier keys have been passed. */
static struct ruby_sum find_sum(struct ruby_vm *vm, const struct ruby_stat *stat, const char *name,
				struct ruby_sum *pending)
{
	uint64_t key = evaluate(vm, stat, name);
	struct ruby_sum sum = { 0 };
	bool has_passed_keys = false;
	size_t count;
	const struct event *events = eval_events(vm->eval, &count);

	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_RETURN && has_passed_keys)
			break;
		if (passes_other_key(event, key)) {
			has_passed_keys = true;
			sum.count = 0;
		} else if (touches_word(event, EVENT_LOAD) &&
			   is_in_objspace(vm, event->a.constant)) {
			add_word(&sum, event->a.constant);
		} else if (event > events && clears_pending_count(vm, event - 1, event)) {
			add_word(pending, event->a.constant);
		}
	}
	return has_passed_keys ? sum : (struct ruby_sum){ 0 };
}

static void find_sums(struct ruby_vm *vm)
{
	struct ruby_sum *made = &vm->sums[RUBY_SUM_MADE], pending = { 0 };
	struct ruby_stat stat;

	ruby_stat_find(vm->base.module->image, &stat);
	for (size_t i = 0; i < RUBY_SUM_COUNT; i++)
		vm->sums[i] = find_sum(vm, &stat, key_names[i], &pending);
	for (size_t i = 0; made->count && i < pending.count; i++)
		add_word(made, pending.words[i]);
	free(stat.keys.items);
}

static uint64_t read_sum(const struct ruby_vm *vm, enum ruby_sum_kind kind)
{
	const struct ruby_sum *sum = &vm->sums[kind];
	struct memory *memory = vm->base.space->memory;
	struct memory_span spans[ARRAY_SIZE(sum->words)];
	uint64_t words[ARRAY_SIZE(sum->words)], total = 0;

	for (size_t i = 0; i < sum->count; i++)
		spans[i] = (struct memory_span){ sum->words[i], &words[i], WORD };
	if (!sum->count || memory->read(memory, spans, sum->count) < sum->count)
		return 0;
	for (size_t i = 0; i < sum->count; i++)
		total += words[i];
	return total;
}

bool ruby_read_counters(struct vm *base, struct vm_counters *counters)
{
	struct ruby_vm *vm = ruby_vm_of(base);

	ruby_collector_check_ractors(vm, base->space->memory);
	if (vm->ready && !vm->objspace && ruby_has(vm, RUBY_RACTOR_OBJSPACE))
		notices_add(base->notices,
			    "%s has a heap for each of several ractors, so from now on it has no "
			    "[gc], counters, heap or allocations",
			    base->layout.version);
	if (!vm->ready || !vm->objspace)
		return false;

	/* A probe may have met the list in the midst of a change. */
	bool probes_pages = !ruby_has(vm, RUBY_PAGE_LIST) && vm->page_probes < PAGE_PROBES_MAX;
	if (!vm->has_sought_counters || probes_pages)
		ruby_objects_refresh(vm);
	if (!vm->has_sought_counters)
		find_sums(vm);
	vm->has_sought_counters = true;
	if (probes_pages) {
		vm->page_probes++;
		ruby_pages_probe(vm);
		checks_note(base, CHECK_RUBY_PAGES,
			    ruby_has(vm, RUBY_PAGE_LIST) || ruby_has_ended(vm));
	}
	if (!ruby_has(vm, RUBY_PAGE_LIST))
		return false;

	struct addr_range pages = ruby_pages_list(vm);
	counters->heap_bytes += range_size(pages) / WORD * ruby_field(vm, RUBY_PAGE_SIZE);
	counters->collections += ruby_member(vm, base->space->memory, vm->objspace, RUBY_GC_COUNT);
	counters->collection_ns += read_sum(vm, RUBY_SUM_TIME);
	counters->objects_made += read_sum(vm, RUBY_SUM_MADE);
	counters->objects += ruby_live_objects(vm);
	return true;
}

uint64_t ruby_live_objects(const struct ruby_vm *vm)
{
	uint64_t freed = read_sum(vm, RUBY_SUM_FREED), made = read_sum(vm, RUBY_SUM_MADE);

	return vm->sums[RUBY_SUM_FREED].count && made > freed ? made - freed : 0;
}
