/* walk.c - capturing all threads of a real core file, with damage to the memory and registers
 * that a clean capture reads, or to the CFI that it unwinds with. */
#include <string.h>
#include <sys/param.h>

#include "extract/elf/cfi.h"
#include "extract/elf/image_private.h"
#include "remote/heap/malloc.h"
#include "remote/host.h"
#include "remote/luajit/survey/survey.h"
#include "remote/sample/tasks.h"
#include "remote/target/core.h"
#include "src/snapshots/heap_profile.h"
#include "tests/fuzz/damage.h"
#include "tests/fuzz/target.h"

enum {
	MAX_DEPTH = 4096,
	TASKS_MAX = 64,
	FUNCTIONS_KEPT = 10000,
	PROBE_READ_MAX = 512, /* larger reads are searches, or fill the page cache */
};

/* What an input's spare bits choose. */
enum {
	DAMAGED_AT_ATTACH = 1,
	ONLY_PC_AND_SP = 6,
	NOT_STOPPED = 24,
	LIBUNWIND = 32,
};

/* The threads' registers are given addresses, where no process has memory. */
#define REGISTERS (UINT64_C(1) << 62)

static struct catalog catalog;
static struct core *core;
static struct capturer capturers[2]; /* by whether libunwind does all the work */
static struct target clean_target;
static struct label_paths chosen;
static bool damaged;
static size_t script_frames;

static size_t read_clean(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct buffer_memory threads = buffer_memory(
		REGISTERS, core->threads.items, core->threads.count * sizeof(struct core_thread));

	memory = spans->address >= REGISTERS ? &threads.memory : &core->memory;
	return memory->read(memory, spans, count);
}

static size_t read_damaged(struct memory *memory, const struct memory_span *spans, size_t count)
{
	size_t filled = core->memory.read(&core->memory, spans, count);

	(void)memory;
	for (size_t i = 0; damaged && i < filled; i++)
		damage_apply(spans[i].address, spans[i].buffer, spans[i].size);
	return filled;
}

static struct memory clean_memory = { .read = read_clean }, memory = { .read = read_damaged };

static void check_stack(const struct stack *stack)
{
	assert(stack->frames.count && stack->frames.count <= MAX_DEPTH + 1);
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct function *function = stack->frames.items[i].function;

		assert(!strchr(function->name, '\n'));
		script_frames += function->kind == FUNCTION_LUA || function->kind == FUNCTION_RUBY;
	}
}

static void capture(struct capturer *capturer, struct target *target, pid_t tid,
		    const struct thread_state *state)
{
	struct thread thread;

	thread_init(&thread, core->pid, tid);
	thread.inner_tid = tid;
	capture_still(capturer, target, &thread, state);
	thread_deinit(&thread);
	check_stack(&capturer->stack);
	if (capturer->stack.lock_wait.lock)
		target_find_holder(target, &capturer->stack.lock_wait);
}

static struct thread_state state_of(size_t index, unsigned choices)
{
	struct core_thread thread = core->threads.items[index];
	addr_t at = REGISTERS + index * sizeof thread;

	damage_add_site(at + offsetof(struct core_thread, state.regs.pc), sizeof(addr_t));
	damage_add_site(at + offsetof(struct core_thread, state.thread_pointer), sizeof(addr_t));
	for (size_t i = 0; i < REG_COUNT; i++)
		if (thread.state.regs.known >> i & 1)
			damage_add_site(at + offsetof(struct core_thread, state.regs.value[i]),
					sizeof(addr_t));
	if (damaged)
		damage_apply(at, &thread, sizeof thread);
	if ((choices & ONLY_PC_AND_SP) == ONLY_PC_AND_SP)
		thread.state.regs.known = 1u << cpu_of_host()->sp;
	return (choices & NOT_STOPPED) == NOT_STOPPED ? THREAD_STATE_UNKNOWN : thread.state;
}

struct task_checker {
	struct task_listing listing;
	struct capturer *capturer;
	struct target *target;
	size_t count;
};

static void check_task(struct task_listing *listing, const struct vm_task *task)
{
	struct task_checker *checker = CONTAINER_OF(listing, struct task_checker, listing);

	checker->count++;
	if (checker->count > TASKS_MAX)
		return;

	if (task->host && task->host->kind->task_version)
		task->host->kind->task_version(task->host, task->address);

	enum task_outcome outcome = tasks_capture(checker->capturer, checker->target, task);
	if (outcome == TASK_CAPTURED)
		check_stack(&checker->capturer->stack);
}

static void check_request(struct request_listing *listing, const struct request_mark *mark,
			  const char *endpoint)
{
	(void)listing;
	assert(mark->key && strlen(endpoint) < LABEL_VALUE_SIZE);
}

static void list_requests(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++) {
		for (size_t k = 0; k < target->vms.items[i]->hosts.count; k++) {
			struct host *host = target->vms.items[i]->hosts.items[k];

			if (host->kind->list_requests)
				host->kind->list_requests(
					host, &(struct request_listing){ check_request });
		}
	}
}

static void capture_all(struct target *target, unsigned choices)
{
	struct capturer *capturer = &capturers[!!(choices & LIBUNWIND)];
	struct task_checker checker = { { TASKS_ALL, .visit = check_task },
					capturer,
					.target = target };

	for (size_t i = 0; i < core->threads.count; i++) {
		struct thread_state state = state_of(i, choices);

		capture(capturer, target, core->threads.items[i].tid, &state);
	}
	tasks_list(target, &checker.listing, &(struct err){ 0 });
	list_requests(target);
}

static void attach(struct target *target, struct memory *through)
{
	core->space = &target->space;
	target_init_fixed(target, &catalog, core->pid, through, &core->maps, "");
}

static void open_core(const char *path)
{
	static const char *const paths[] = { "a=ngx.ctx.route.id", "b=package.loaded.math.pi",
					     "c=Thread.current[:state][list][0].@NAME",
					     "d=env[REQUEST_METHOD]" };
	struct err err;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		label_paths_add(&chosen, paths[i], &err);
	assert(chosen.count == ARRAY_SIZE(paths));
	catalog_init(&catalog);
	core = core_open(path, &err);
	assert(core);
	for (size_t i = 0; i < ARRAY_SIZE(capturers); i++)
		capturer_init(&capturers[i],
			      &(struct capture_options){
				      .max_depth = MAX_DEPTH,
				      .reference_unwinder = i,
				      .locals = true,
				      .requests = { true, true, true, .turns = true,
						    .follows = true, .chosen = &chosen } });
}

static void load_walk(const char *path)
{
	struct damage_spy probes = damage_spy(&memory, PROBE_READ_MAX), walks;
	struct target target;

	open_core(path);
	walks = damage_spy(capturers[0].walk.in.memory, SIZE_MAX);
	capturers[0].walk.in.memory = &walks.memory;
	attach(&target, &probes.memory);
	capture_all(&target, 0);
	assert(script_frames);
	target_deinit(&target);
	capturers[0].walk.in.memory = walks.source;
	attach(&clean_target, &core->memory);
	damage_begin(&clean_memory);
}

static void run_walk(const uint8_t *bytes, size_t size)
{
	struct target target;

	core->space = &clean_target.space;

	unsigned choices = damage_choose(bytes, size);
	damaged = choices & DAMAGED_AT_ATTACH;
	attach(&target, &memory);
	damaged = true;
	capture_all(&target, choices);

	/* What a VM remembers of damaged objects must not harm it once they have changed. */
	damaged = false;
	capture_all(&target, 0);
	target_deinit(&target);
	if (functions_count(catalog.functions) > FUNCTIONS_KEPT)
		catalog_forget_functions(&catalog);
}

static bool take_heap(struct target *target)
{
	struct err err;
	AUTO(heap_profile) struct heap_profile heap;

	heap_profile_init(&heap, false);

	bool is_read = heap_profile_add(&heap, target, &err);
	heap_profile_finish(&heap);
	return is_read;
}

/* Surveys every thread's place as if it were hot. */
static void survey_compiler(struct target *target)
{
	struct budget tallies = LJ_TALLIES;
	struct lj_survey survey;

	lj_survey_init(&survey, &tallies);
	capture(&capturers[0], target, core->pid, &core->threads.items[0].state);
	lj_survey_add(&survey, &capturers[0].walk, &capturers[0].stack);
	for (size_t i = 0; i < target->vms.count; i++) {
		struct lj_findings findings;

		if (target->vms.items[i]->runtime != &luajit_runtime)
			continue;
		lj_findings_init(&findings);
		lj_survey_conclude(&survey, target->vms.items[i], &findings);
		lj_findings_finish(&findings, 1);
		lj_findings_deinit(&findings);
	}
	lj_survey_deinit(&survey);
}

static void load_heap(const char *path)
{
	struct damage_spy reads = damage_spy(&memory, SIZE_MAX);
	struct target target;

	open_core(path);
	attach(&target, &reads.memory);
	survey_compiler(&target);

	bool has_heap = take_heap(&target);
	assert(has_heap);
	target_deinit(&target);
	attach(&clean_target, &core->memory);
	damage_begin(&clean_memory);
}

static void run_heap(const uint8_t *bytes, size_t size)
{
	struct target target;

	core->space = &clean_target.space;
	damage_choose(bytes, size);
	damaged = false;
	attach(&target, &memory);
	capture_all(&target, 0);
	damaged = true;
	survey_compiler(&target);
	take_heap(&target);
	target_deinit(&target);
}

struct chunk_checker {
	struct malloc_visitor visitor;
	struct addr_range mapping;
	size_t counts[MALLOC_FREE + 1];
};

/* A fast bin may lead to a free chunk anywhere. */
static void check_chunk(struct malloc_visitor *visitor, enum malloc_part part,
			struct addr_range range)
{
	struct chunk_checker *checker = CONTAINER_OF(visitor, struct chunk_checker, visitor);

	assert(range.start <= range.end && range_size(range) <= range_size(checker->mapping));
	assert(part == MALLOC_FREE ||
	       (range.start >= checker->mapping.start && range.end <= checker->mapping.end));
	checker->counts[part]++;
}

static bool is_always_present(struct malloc_visitor *visitor, addr_t address)
{
	(void)visitor, (void)address;
	return true;
}

/* A core file does not say which mapping is [heap], so each is walked in both ways. */
static struct chunk_checker walk_chunks(struct memory *through)
{
	struct chunk_checker checker = { .visitor = { check_chunk, is_always_present } };
	struct space *space = &clean_target.space;

	space->memory = through;
	for (size_t i = 0; i < space->mappings.count; i++) {
		const struct mapping *mapping = &space->mappings.items[i];

		checker.mapping = mapping->range;
		for (int is_break = 0; mapping->anonymous && mapping->writable && is_break < 2;
		     is_break++)
			malloc_walk(space, through, mapping->range, is_break, &checker.visitor);
	}
	space->memory = &core->memory;
	return checker;
}

/* Most reads find only the zeroes of untouched pages, which are not worth damaging. */
static size_t read_and_mark_used(struct memory *spy, const struct memory_span *spans, size_t count)
{
	static const uint8_t zeroes[4 * WORD];
	size_t filled = read_damaged(spy, spans, count);

	for (size_t i = 0; i < filled; i++)
		if (memcmp(spans[i].buffer, zeroes, MIN(spans[i].size, sizeof zeroes)) != 0)
			damage_add_site(spans[i].address, spans[i].size);
	return filled;
}

static void load_malloc(const char *path)
{
	open_core(path);
	attach(&clean_target, &core->memory);

	struct chunk_checker clean = walk_chunks(&(struct memory){ .read = read_and_mark_used });
	assert(clean.counts[MALLOC_AREA] > 1 && clean.counts[MALLOC_FREE]);
	damage_begin(&clean_memory);
}

static void run_malloc(const uint8_t *bytes, size_t size)
{
	damage_choose(bytes, size);
	damaged = true;
	walk_chunks(&memory);
}

/* An entry of .eh_frame is its length, then for an FDE the distance back to its CIE. */
static void mark_cfi(const struct native_frame *frame)
{
	addr_t bias = frame->module->bias;
	addr_t fde = cfi_fde_at(frame->module->image, native_frame_address(frame) - bias) + bias;
	uint32_t length, back;

	if (fde == bias)
		return;
	assert(mem_u32(&memory, fde, &length) && mem_u32(&memory, fde + 4, &back));
	damage_add_site(fde, 4 + length);
	assert(mem_u32(&memory, fde + 4 - back, &length));
	damage_add_site(fde + 4 - back, 4 + length);
}

static void load_cfi(const char *path)
{
	const struct walk *walk = &capturers[0].walk;

	open_core(path);
	attach(&clean_target, &memory);
	capture(&capturers[0], &clean_target, core->pid, &core->threads.items[0].state);
	assert(capturers[0].stack.status == WALK_OK);
	for (size_t i = 0; i < walk->native.count; i++)
		if (walk->native.items[i].module)
			mark_cfi(&walk->native.items[i]);
	damage_begin(&memory);
}

static void change_images(void (*change)(addr_t address, void *copy, size_t size))
{
	for (size_t i = 0; i < clean_target.space.modules.count; i++) {
		const struct module *module = clean_target.space.modules.items[i];
		struct image *image = module->image;

		if (image->cfi)
			image->free_cfi(TAKE(image->cfi));
		cache_clear(&module->binary->derived_rules);
		cache_clear(&module->binary->frame_distances);
		for (size_t k = 0; k < image->segments.count; k++) {
			const struct segment *segment = &image->segments.items[k];

			change(module->bias + segment->range.start,
			       image->file + segment->file_offset, segment->file_size);
		}
	}
}

static void run_cfi(const uint8_t *bytes, size_t size)
{
	unsigned choices = damage_choose(bytes, size);

	change_images(damage_apply);
	capture_all(&clean_target, choices & (ONLY_PC_AND_SP | LIBUNWIND));
	change_images(damage_undo);
}

const struct fuzz_target fuzz_walk = { "walk", load_walk, run_walk };
const struct fuzz_target fuzz_cfi = { "cfi", load_cfi, run_cfi };
const struct fuzz_target fuzz_heap = { "heap", load_heap, run_heap };
const struct fuzz_target fuzz_malloc = { "malloc", load_malloc, run_malloc };
