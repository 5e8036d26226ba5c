#include "remote/ruby/probe.h"

#include <string.h>

#include "extract/code/pattern.h"
#include "remote/ruby/collector.h"
#include "remote/ruby/context.h"
#include "remote/ruby/lines.h"
#include "remote/ruby/objects.h"
#include "remote/ruby/threads.h"

enum {
	ATTEMPTS = 20, /* the VM runs on meanwhile */
	VM_WORDS = 64,
	THREAD_WORDS = 12,
	RACTOR_WORDS = 96,
	THREAD_SIZE_MAX = 2048,
	SCHEDULER_WORDS = 32,
	MACHINE_STACK_MIN = 32 << 10,
	FRAME_SIZE_MIN = 48,
	FRAME_SIZE_MAX = 96,
	FRAMES_CHECKED = 16,
	FRAMES_THAT_SHOW_THE_SIZE = 2,
	NO_FAILURE = RUBY_FIELD_COUNT,
};

/* Offsets and values that all versions share. */
enum {
	LIST_PREVIOUS = WORD,
	MAIN_RACTOR_BEFORE_MAIN_THREAD = WORD,
	DATA_TYPE_MARK_FUNCTION = WORD,
	DATA_TYPE_FLAGS = WORD - 1, /* in the low bits of the pointer to it */
};

/* What differs between versions, and is tried both ways. */
enum {
	FIRST_MEMBER = 2 * WORD, /* of an object, behind its flags and its class */
	SECOND_MEMBER = 3 * WORD,
	OLD_NIL = 8,
	NEW_NIL = 4,
};

enum {
	MARK_FUNCTION_BUDGET = 1000
};

struct probe {
	struct ruby_vm *vm;
	struct memory *memory;
	addr_t thread; /* the main one */
	struct context context;
	struct script_frame frames[FRAMES_CHECKED]; /* from the root on */
	size_t frame_count;
};

static void learn(const struct probe *probe, enum ruby_field field, uint64_t value)
{
	layout_set(&probe->vm->base.layout, field, (int64_t)value, ORIGIN_PROBE);
}

static addr_t member(const struct probe *probe, addr_t object, enum ruby_field field)
{
	return ruby_member(probe->vm, probe->memory, object, field);
}

/* A thread has a slot for a context that points back at it.  0 if `thread` has none. */
static size_t context_slot(const struct probe *probe, addr_t thread)
{
	uint64_t words[THREAD_WORDS];

	if (!thread || !mem_read(probe->memory, thread, words, sizeof words))
		return 0;
	for (size_t i = ruby_field(probe->vm, RUBY_THREAD_SELF) / WORD + 1; i < THREAD_WORDS; i++)
		if (member(probe, words[i], RUBY_EC_THREAD) == thread)
			return i * WORD;
	return 0;
}

/* A ractor has the context that it is running, and then its main thread. */
static void probe_main_ractor(const struct probe *probe, addr_t ractor, addr_t thread)
{
	uint64_t words[RACTOR_WORDS];
	struct context context;

	if (!mem_read(probe->memory, ractor, words, sizeof words))
		return;
	for (size_t i = 1; i < RACTOR_WORDS; i++)
		if (words[i] == thread &&
		    ruby_context_read(probe->vm, probe->memory, words[i - 1], &context) &&
		    context_slot(probe, context.thread))
			learn(probe, RUBY_RACTOR_MAIN_THREAD, i * WORD);
}

/* In Ruby 3, the VM has the list of ractors, then the main one, then its main thread.
 * In Ruby 2, it has the GVL, then the main thread and the running one. */
static bool is_main_thread(const struct probe *probe, const uint64_t *words, size_t index)
{
	if (!ruby_has(probe->vm, RUBY_RACTOR_MAIN_THREAD) && !ruby_has(probe->vm, RUBY_EC_GLOBAL))
		probe_main_ractor(probe, words[index - 1], words[index]);
	if (ruby_has(probe->vm, RUBY_RACTOR_MAIN_THREAD))
		return member(probe, words[index - 1], RUBY_RACTOR_MAIN_THREAD) == words[index];
	return context_slot(probe, words[index + 1]);
}

static bool probe_main_thread(struct probe *probe)
{
	uint64_t words[VM_WORDS];

	if (!mem_read(probe->memory, probe->vm->address, words, sizeof words))
		return false;
	for (size_t i = 1; i + 1 < VM_WORDS; i++) {
		size_t slot = context_slot(probe, words[i]);

		if (slot && is_main_thread(probe, words, i)) {
			probe->thread = words[i];
			learn(probe, RUBY_VM_MAIN_THREAD, i * WORD);
			learn(probe, RUBY_THREAD_EC, slot);
			return true;
		}
	}
	return false;
}

static bool probe_context(struct probe *probe)
{
	struct context *context = &probe->context;

	if (!ruby_context_of_thread(probe->vm, probe->memory, probe->thread, context))
		return false;
	learn(probe, RUBY_FIBER_EC, context->address - context->fiber);
	return context->address - context->fiber < THREAD_SIZE_MAX;
}

static bool is_writable(const struct probe *probe, addr_t address)
{
	const struct mapping *mapping = space_mapping_at(probe->vm->base.space, address);

	return mapping && mapping->writable;
}

/* stack_start, stack_end (0 until it is first saved), stack_maxsize */
static bool probe_machine_stack(struct probe *probe)
{
	uint64_t words[CONTEXT_WORDS_MAX];

	if (!mem_read(probe->memory, probe->context.address, words, sizeof words))
		return false;
	for (size_t i = ruby_field(probe->vm, RUBY_EC_THREAD) / WORD + 1; i + 2 < ARRAY_SIZE(words);
	     i++) {
		uint64_t start = words[i], end = words[i + 1], size = words[i + 2];

		if (size >= MACHINE_STACK_MIN && size < start && (!end || start - end < 2 * size) &&
		    !is_writable(probe, size) &&
		    (probe->context.tag ? start - probe->context.tag < 2 * size
					: is_writable(probe, start - 1))) {
			learn(probe, RUBY_EC_MACHINE_STACK, i * WORD);
			return true;
		}
	}
	return false;
}

/* Only the frames at the root end hold still.  Any number of the others may have returned since
 * the context was read, so the list ends at the first that is not valid.  Taking that for a misfit
 * would cost a busy program all its Ruby frames. */
static bool read_root_frames(struct probe *probe, uint64_t size)
{
	const struct context *context = &probe->context;

	probe->frame_count = 0;
	for (addr_t cfp = context->vm_stack.end - size;
	     cfp >= context->cfp && probe->frame_count < FRAMES_CHECKED; cfp -= size) {
		struct script_frame *frame = &probe->frames[probe->frame_count];

		if (!ruby_context_read_frame(probe->vm, probe->memory, context, cfp, frame))
			return probe->frame_count >= FRAMES_THAT_SHOW_THE_SIZE;
		probe->frame_count++;
	}
	return probe->frame_count;
}

static bool probe_frame_size(struct probe *probe)
{
	for (uint64_t size = FRAME_SIZE_MIN; size <= FRAME_SIZE_MAX; size += WORD) {
		if ((probe->context.vm_stack.end - probe->context.cfp) % size == 0 &&
		    read_root_frames(probe, size)) {
			learn(probe, RUBY_FRAME_SIZE, size);
			return true;
		}
	}
	return false;
}

static bool spells(const struct probe *probe, addr_t string, const char *wanted)
{
	struct ruby_text text;

	return ruby_object_text(probe->vm, probe->memory, string, &text) &&
	       ruby_text_is(&text, wanted);
}

/* An operator's ID is its character. */
static bool spells_ids(const struct probe *probe)
{
	return spells(probe, ruby_accessor_call(probe->vm, RUBY_ID_TO_STRING, '+', 0), "+") &&
	       spells(probe, ruby_accessor_call(probe->vm, RUBY_ID_TO_STRING, '*', 0), "*");
}

static bool spells_classes(const struct probe *probe)
{
	addr_t class = mem_pointer(probe->memory, ruby_address(probe->vm, RUBY_LATE_CLASS));
	addr_t path = ruby_accessor_call(probe->vm, RUBY_CLASS_PATH, class, 0);

	return spells(probe, path, "Complex") || spells(probe, path, "Rational");
}

/* The names that are spelt here are short, so they do not show where a long text is. */
static bool finds_long_text(struct probe *probe)
{
	/* The argument points at the second word, and each word leads to a different place. */
	const addr_t at = MADE_UP_OBJECT;
	struct ruby_question question = { "rb_string_value_ptr", at + WORD,
					  .made_up = { TYPE_STRING | STRING_NOT_EMBEDDED, at, 1,
						       at + 1, at + 2, at + 3 } };
	struct buffer_memory memory = buffer_memory(at, question.made_up, sizeof question.made_up);
	uint64_t answer = ruby_object_ask(probe->vm, &question);
	struct ruby_text text;

	return !answer ||
	       (ruby_object_text(probe->vm, &memory.memory, at, &text) && text.source == answer);
}

/* Either accessor shows where a short string has its text.  The other may then be done without. */
static bool probe_strings(struct probe *probe)
{
	for (uint64_t offset = FIRST_MEMBER; offset <= SECOND_MEMBER; offset += WORD) {
		learn(probe, RUBY_STRING_EMBEDDED, offset);
		probe->vm->spells_ids = spells_ids(probe);
		probe->vm->spells_classes = spells_classes(probe);
		if (probe->vm->spells_ids || probe->vm->spells_classes)
			return true;
	}
	return false;
}

static bool check_frames(const struct probe *probe,
			 bool (*check)(const struct probe *, const struct script_frame *))
{
	/* Neither the dummy at the root, nor the last, which may be the leaf. */
	for (size_t i = 1; i + 1 < probe->frame_count; i++)
		if (!check(probe, &probe->frames[i]))
			return false;
	return true;
}

/* 0 for a frame that has no Ruby code, or no position in it. */
static addr_t body_of(const struct probe *probe, const struct script_frame *frame)
{
	if (!frame->position || (frame->kind & FRAME_KIND_MASK) == FRAME_DUMMY)
		return 0;
	return member(probe, frame->code, RUBY_ISEQ_BODY);
}

static bool has_location(const struct probe *probe, const struct script_frame *frame)
{
	addr_t body = body_of(probe, frame);
	struct ruby_text text;

	return !body || (ruby_object_text(probe->vm, probe->memory,
					  member(probe, body, RUBY_BODY_LABEL), &text) &&
			 ruby_object_path(probe->vm, probe->memory,
					  member(probe, body, RUBY_BODY_PATH), &text));
}

static bool has_lines(const struct probe *probe, const struct script_frame *frame)
{
	addr_t body = body_of(probe, frame);
	struct line_table table;

	if (!frame->code || !frame->position || (frame->kind & FRAME_KIND_MASK) == FRAME_DUMMY)
		return true;
	if (!ruby_lines_are_known(probe->vm))
		ruby_lines_probe(probe->vm, probe->memory, body);
	return ruby_lines_read_table(probe->vm, probe->memory, body, &table) &&
	       frame->position - table.code.start <= table.code.end - table.code.start &&
	       ruby_lines_table_is_sound(probe->memory, &table);
}

static bool has_method(const struct probe *probe, const struct script_frame *frame)
{
	addr_t entry = frame->detail[DETAIL_ENTRY];

	if ((frame->kind & FRAME_KIND_MASK) != FRAME_CFUNC)
		return true;

	addr_t owner = member(probe, entry, RUBY_METHOD_OWNER);
	addr_t id = member(probe, member(probe, entry, RUBY_METHOD_DEFINITION), RUBY_DEFINITION_ID);
	addr_t name = ruby_accessor_call(probe->vm, RUBY_ID_TO_STRING, id, 0);
	enum object_type type = ruby_object_type(probe->memory, &owner);

	return ruby_object_type(probe->memory, &entry) == TYPE_METHOD_ENTRY &&
	       (type == TYPE_CLASS || type == TYPE_MODULE) &&
	       (!probe->vm->spells_ids || ruby_object_type(probe->memory, &name) == TYPE_STRING);
}

static bool has_flags_of_its_kind(const struct probe *probe, const struct script_frame *frame)
{
	uint32_t kind = frame->kind & FRAME_KIND_MASK,
		 flags = frame->kind & (FRAME_IN_C | ENV_LOCAL);

	(void)probe;
	if (kind == FRAME_CFUNC)
		return flags == (FRAME_IN_C | ENV_LOCAL);
	return (kind != FRAME_METHOD || flags == ENV_LOCAL) && (kind != FRAME_BLOCK || !flags);
}

/* Without any of the rest, stacks are still right: they lack a name, a wait or a parked thread. */

static bool is_list_head(const struct probe *probe, addr_t head)
{
	addr_t next = mem_pointer(probe->memory, head),
	       last = mem_pointer(probe->memory, head + LIST_PREVIOUS);

	return next && last && mem_pointer(probe->memory, next + LIST_PREVIOUS) == head &&
	       mem_pointer(probe->memory, last) == head;
}

/* The first list head behind `start`; 0 if there is none. */
static addr_t next_list_head(const struct probe *probe, addr_t start)
{
	for (size_t i = 1; start && i < SCHEDULER_WORDS; i++)
		if (is_list_head(probe, start + i * WORD))
			return start + i * WORD;
	return 0;
}

static void probe_ractors(const struct probe *probe)
{
	struct ruby_vm *vm = probe->vm;
	addr_t ractor =
		mem_pointer(probe->memory, vm->address + ruby_field(vm, RUBY_VM_MAIN_THREAD) -
						   MAIN_RACTOR_BEFORE_MAIN_THREAD);
	addr_t ractors = next_list_head(probe, vm->address);
	addr_t queue = next_list_head(probe, ruby_threads_list_head(vm, probe->thread));
	uint64_t node = mem_pointer(probe->memory, ractors) - ractor;

	for (uint64_t slot = 0; slot < ruby_field(vm, RUBY_THREAD_EC); slot += WORD)
		if (mem_pointer(probe->memory, probe->thread + slot) == ractor)
			learn(probe, RUBY_THREAD_RACTOR, slot);
	if (node < THREAD_SIZE_MAX) {
		learn(probe, RUBY_VM_RACTORS, ractors - vm->address);
		learn(probe, RUBY_RACTOR_NODE, node);
	}
	if (queue - ractor < ruby_field(vm, RUBY_RACTOR_MAIN_THREAD))
		learn(probe, RUBY_GVL_QUEUE, queue - ractor);
}

static void probe_scheduler(const struct probe *probe)
{
	struct ruby_vm *vm = probe->vm;
	uint64_t before_ec = ruby_field(vm, RUBY_THREAD_EC) - WORD;

	if (mem_pointer(probe->memory, probe->thread + before_ec) != vm->address)
		learn(probe, RUBY_THREAD_NATIVE, before_ec);
	if (ruby_has(vm, RUBY_RACTOR_MAIN_THREAD)) {
		probe_ractors(probe);
		return;
	}

	uint64_t queue = next_list_head(probe, vm->address) - vm->address;
	if (queue < ruby_field(vm, RUBY_VM_MAIN_THREAD))
		learn(probe, RUBY_GVL_QUEUE, queue);
}

/* A Thread object points at its type, which starts with a name and the function that marks it. */
static addr_t find_mark_function(const struct probe *probe)
{
	static const char wanted[] = "VM/thread";
	addr_t self = member(probe, probe->thread, RUBY_THREAD_SELF);
	char name[sizeof wanted];

	for (addr_t slot = self + FIRST_MEMBER; slot <= self + SECOND_MEMBER; slot += WORD) {
		addr_t type = mem_pointer(probe->memory, slot) & ~(addr_t)DATA_TYPE_FLAGS;

		if (mem_read(&probe->vm->data, mem_pointer(probe->memory, type), name,
			     sizeof name) &&
		    !memcmp(name, wanted, sizeof name))
			return mem_pointer(probe->memory, type + DATA_TYPE_MARK_FUNCTION);
	}
	return 0;
}

/* The name is the last of the objects that a thread marks. */
static void probe_thread_name(const struct probe *probe)
{
	struct eval *eval = probe->vm->eval;
	const struct pattern *marks = EITHER(CALLS(ANY, LOAD(ARG(0), HOLE(RUBY_THREAD_NAME))),
					     JUMPS(ANY, LOAD(ARG(0), HOLE(RUBY_THREAD_NAME))));
	const struct event *event = NULL;
	uint64_t last = 0;

	/* With live data, the search would go on into a running collector, and be spent there. */
	ruby_eval_begin(probe->vm, &probe->vm->code);
	eval_explore(eval, find_mark_function(probe),
		     &(struct eval_options){ .budget = MARK_FUNCTION_BUDGET });
	for (struct match match = { 0 }; (event = pattern_find(eval, marks, event, &match));
	     match = (struct match){ 0 }) {
		uint64_t offset = (uint64_t)match_hole(&match, RUBY_THREAD_NAME);
		addr_t name = mem_pointer(probe->memory, probe->thread + offset);
		bool is_nil = name == NEW_NIL || name == OLD_NIL;

		if (offset > last &&
		    (is_nil || ruby_object_type(probe->memory, &name) == TYPE_STRING))
			last = offset;
	}
	if (last)
		learn(probe, RUBY_THREAD_NAME, last);
}

static const struct {
	enum ruby_field field;
	bool (*run)(struct probe *probe); /* or else, for each frame: */
	bool (*check)(const struct probe *probe, const struct script_frame *frame);
} steps[] = {
	{ RUBY_VM_MAIN_THREAD, .run = probe_main_thread },
	{ RUBY_EC_CFP, .run = probe_context },
	{ RUBY_FRAME_SIZE, .run = probe_frame_size },
	{ RUBY_EC_MACHINE_STACK, .run = probe_machine_stack },
	{ RUBY_ID_TO_STRING, .run = probe_strings },
	{ RUBY_STRING_EMBEDDED, .run = finds_long_text },
	{ RUBY_BODY_LABEL, .check = has_location },
	{ RUBY_BODY_LINE_RANKS, .check = has_lines },
	{ RUBY_DEFINITION_ID, .check = has_method },
	{ RUBY_FRAME_EP, .check = has_flags_of_its_kind },
};

static unsigned first_failure(struct probe *probe)
{
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i].run ? !steps[i].run(probe) : !check_frames(probe, steps[i].check))
			return steps[i].field;
	return NO_FAILURE;
}

/* Neither still booting nor taking itself apart. */
static bool is_up(const struct probe *probe)
{
	struct ruby_vm *vm = probe->vm;
	addr_t late_class = mem_pointer(probe->memory, ruby_address(vm, RUBY_LATE_CLASS));

	vm->address = mem_pointer(probe->memory, ruby_address(vm, RUBY_VM_POINTER));

	bool is_per_ractor = ruby_has(vm, RUBY_RACTOR_OBJSPACE);
	vm->objspace = is_per_ractor ? member(probe, ruby_collector_only_ractor(vm, probe->memory),
					      RUBY_RACTOR_OBJSPACE)
				     : member(probe, vm->address, RUBY_VM_OBJSPACE);
	return vm->address && (vm->objspace || is_per_ractor || !ruby_has(vm, RUBY_VM_OBJSPACE)) &&
	       ruby_object_type(probe->memory, &late_class) == TYPE_CLASS &&
	       (!probe->thread ||
		member(probe, member(probe, probe->thread, RUBY_THREAD_EC), RUBY_EC_CFP));
}

enum vm_readiness ruby_probe_vm(struct ruby_vm *vm, struct err *err)
{
	struct probe probe = { .vm = vm, .memory = vm->base.space->memory };
	unsigned failure = NO_FAILURE;

	for (int attempt = 0; is_up(&probe); attempt++) {
		if (attempt == ATTEMPTS) {
			err_set(err, "%s does not fit the running VM",
				vm->base.layout.names[failure]);
			return VM_REFUSED;
		}
		ruby_objects_refresh(vm);
		failure = first_failure(&probe);
		if (failure == NO_FAILURE) {
			probe_scheduler(&probe);
			probe_thread_name(&probe);
			return VM_READY;
		}
	}
	return VM_STARTING;
}
