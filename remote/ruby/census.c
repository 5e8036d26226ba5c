/* census.c - Ruby's heap by holder: which roots there are, and in what order they claim objects.
 *
 * An object goes to the first of these that leads to it: constants, globals and the variables of
 * classes; threads; code; the VM.  Classes and threads are claimed before all that, so that no path
 * passes through one. */
#include "base/text.h"
#include "remote/ruby/context.h"
#include "remote/ruby/search.h"
#include "remote/ruby/threads.h"

enum {
	PATHS_MAX = 128 << 10,
	FRAMES_MAX = 16 << 10,
	CATEGORY_MAX = 32,
};

struct named_class {
	addr_t address;
	const char *name;
};

struct roots {
	struct ruby_search search;
	VEC(struct named_class) classes;
	VEC(addr_t) threads;
	heap_way vm_way;
};

static void claim_class(struct roots *roots, uint64_t value)
{
	struct ruby_search *search = &roots->search;
	struct ruby_calls *calls = search->calls;
	struct ruby_slot slot;
	struct ruby_text name;

	if (!ruby_slots_read(search->slots, value, &slot) ||
	    (slot.type != TYPE_CLASS && slot.type != TYPE_MODULE))
		return;

	/* The name of a class within an anonymous one holds an address. */
	addr_t path = ruby_calls_ask(calls, RUBY_CLASS_PATH, value);
	bool is_named = ruby_object_text(calls->vm, calls->memory, path, &name) && name.size &&
			name.bytes[0] != '#';
	if (is_named && ruby_slots_claim(search->slots, value) == RUBY_CLAIM_NEW)
		*VEC_PUSH(roots->classes) =
			(struct named_class){ value, strpool_intern_part(&search->paths->names,
									 name.bytes, name.size) };
}

/* Object comes first. */
static void claim_classes(struct roots *roots)
{
	struct ruby_calls *calls = roots->search.calls;
	struct ruby_variables *constants = &roots->search.variables;

	claim_class(roots, mem_pointer(calls->memory, ruby_code_symbol(calls->vm, "rb_cObject")));
	for (size_t i = 0; i < roots->classes.count; i++) {
		ruby_variables_list_constants(constants, roots->classes.items[i].address);
		for (size_t j = 0; j < constants->all.count; j++)
			claim_class(roots, constants->all.items[j].value);
	}
}

static addr_t object_of_thread(const struct ruby_calls *calls, addr_t thread)
{
	return ruby_member(calls->vm, calls->memory, thread, RUBY_THREAD_SELF);
}

static void claim_threads(struct roots *roots)
{
	struct ruby_search *search = &roots->search;
	struct ruby_vm *vm = search->calls->vm;

	ruby_threads_list(vm);
	for (size_t i = 0; i < vm->threads.count; i++) {
		addr_t thread = vm->threads.items[i].address;
		addr_t object = object_of_thread(search->calls, thread);

		if (ruby_slots_claim(search->slots, object) == RUBY_CLAIM_NEW)
			*VEC_PUSH(roots->threads) = thread;
	}
}

/* Ruby's own variables have names that no program could write.  The main script's locals go with
 * its thread, and not with the constant for their binding. */
static bool is_root(const char *name)
{
	return name && !text_starts_with(name, "__") && strcmp(name, "TOPLEVEL_BINDING") != 0;
}

/* For the variables that were last listed.  With `parent` they are steps, and otherwise roots. */
static void add_listed(struct ruby_search *search, heap_way parent, const char *before,
		       const char *after)
{
	for (size_t i = 0; i < search->variables.all.count; i++) {
		struct ruby_variable variable = search->variables.all.items[i];
		struct ruby_slot slot;

		if (!ruby_slots_read(search->slots, variable.value, &slot))
			continue;

		const char *name = ruby_variables_name(&search->variables, variable.id);
		if (!is_root(name) ||
		    ruby_slots_claim(search->slots, variable.value) != RUBY_CLAIM_NEW)
			continue;

		AUTO(free) char *text = xasprintf("%s%s%s", before, name, after);
		ruby_search_queue(
			search, variable.value,
			parent ? heap_paths_add_named_step(search->paths, parent, text)
			       : heap_paths_add_root(search->paths, text, 0, search->code_way));
	}
}

static void add_program_roots(struct roots *roots)
{
	struct ruby_search *search = &roots->search;

	for (size_t i = 0; i < roots->classes.count; i++) {
		const struct named_class *class = &roots->classes.items[i];
		AUTO(free) char *scope = xasprintf("%s::", class->name);
		AUTO(free) char *owner = xasprintf("%s.", class->name);

		ruby_variables_list_constants(&search->variables, class->address);
		add_listed(search, 0, i ? scope : "", "");
		ruby_variables_list_ivars(&search->variables, class->address);
		add_listed(search, 0, owner, "");
	}
	ruby_variables_list_globals(&search->variables);
	add_listed(search, 0, "", "");
}

/* From the outermost, so that an argument goes by the name that its owner has for it. */
static void add_frames(struct ruby_search *search, const struct context *context, heap_way way)
{
	const struct ruby_vm *vm = search->calls->vm;
	struct memory *memory = search->calls->memory;
	size_t size = ruby_field(vm, RUBY_FRAME_SIZE);
	struct script_frame frame;

	for (size_t depth = 1; depth <= FRAMES_MAX; depth++) {
		addr_t cfp = context->vm_stack.end - depth * size;

		if (cfp < context->cfp)
			return;
		if (ruby_context_read_frame(vm, memory, context, cfp, &frame) && frame.code)
			ruby_search_add_locals(search, frame.code,
					       ruby_member(vm, memory, cfp, RUBY_FRAME_EP), way);
	}
}

static void add_threads(struct roots *roots, heap_way way)
{
	struct ruby_search *search = &roots->search;
	struct ruby_calls *calls = search->calls;
	struct context context;

	for (size_t i = 0; i < roots->threads.count; i++) {
		addr_t thread = roots->threads.items[i];

		if (ruby_context_of_thread(calls->vm, calls->memory, thread, &context)) {
			ruby_variables_list_fiber_locals(&search->variables, context.address);
			add_listed(search, way, "Thread.current[:", "]");
			add_frames(search, &context, way);
			search->census->stack_bytes += range_size(context.vm_stack);
		}
	}
	/* What has a name is claimed before the marker finds it on a stack. */
	ruby_search_data(search);
	for (size_t i = 0; i < roots->threads.count; i++)
		ruby_search_queue(search, object_of_thread(calls, roots->threads.items[i]), way);
}

static void add_classes(struct roots *roots)
{
	struct ruby_search *search = &roots->search;

	for (size_t i = 0; i < roots->classes.count; i++) {
		const struct named_class *class = &roots->classes.items[i];
		heap_way way = heap_paths_add_step(search->paths, search->code_way, class->name);

		heap_path_at(search->paths, way)->is_one_row = true;
		ruby_search_queue(search, class->address, way);
	}
}

/* Ruby says which of its roots it is: "end_proc", "finalizers", "global_list". */
static bool take_vm_root(void *context, const uint64_t *arguments, uint64_t *result)
{
	struct roots *roots = context;
	struct ruby_search *search = &roots->search;
	char category[CATEGORY_MAX];
	heap_way way = roots->vm_way;

	*result = 0;
	if (ruby_slots_claim(search->slots, arguments[1]) != RUBY_CLAIM_NEW)
		return true;
	if (mem_cstring(&search->calls->vm->code, arguments[0], category, sizeof category))
		way = heap_paths_add_named_step(search->paths, way, category);
	ruby_search_queue(search, arguments[1], way);
	ruby_calls_note_progress(search->calls);
	return true;
}

static bool add_vm_roots(struct roots *roots)
{
	struct ruby_calls *calls = roots->search.calls;
	/* It marks every symbol and every registered object. */
	struct emulator_call call = {
		ruby_code_symbol(calls->vm, "rb_objspace_reachable_objects_from_root"),
		{ emulator_add_hook(calls->emulator, take_vm_root, roots) },
		.budget = (int64_t)space_writable_size(calls->vm->base.space),
	};

	return ruby_calls_make(calls, call);
}

/* False if some roots are not known. */
static bool search_from_roots(struct ruby_slots *slots, struct heap_paths *paths,
			      struct census *census)
{
	heap_way threads_way = heap_paths_add_root(paths, "[threads]", 0, 0);
	struct roots roots = { .vm_way = heap_paths_add_root(paths, "[vm]", 0, 0) };
	struct ruby_search *search = &roots.search;

	ruby_search_init(search, slots, paths, census);
	claim_classes(&roots);
	claim_threads(&roots);
	add_classes(&roots);
	add_program_roots(&roots);
	ruby_search_data(search);
	add_threads(&roots, threads_way);
	ruby_search_data(search);
	ruby_search_code(search);

	bool has_all_roots = add_vm_roots(&roots);
	ruby_search_data(search);
	ruby_search_code(search);

	ruby_search_deinit(search);
	free(roots.classes.items);
	free(roots.threads.items);
	return has_all_roots;
}

void ruby_take_census(struct vm *base, struct census *census)
{
	struct ruby_vm *vm = ruby_vm_of(base);
	struct ruby_calls calls;
	struct ruby_slots slots;
	struct heap_paths paths;

	census->measure = CENSUS_OBJECTS;
	census->expected += ruby_live_objects(vm);
	ruby_calls_init(&calls, vm);
	ruby_slots_init(&slots, &calls);
	heap_paths_init(&paths, PATHS_MAX);

	heap_way unknown = heap_paths_add_root(&paths, "[holder unknown]", 0, 0);
	bool has_all_roots = calls.emulator && search_from_roots(&slots, &paths, census);
	census->is_cut |= calls.emulator && ruby_calls_are_spent(&calls);
	/* What the search has not reached is garbage only if it has searched everywhere. */
	bool is_whole = has_all_roots && !census->is_cut && !census->unopened;
	if (!has_all_roots)
		census->caveat = "Ruby's own marker could not be followed, so some holders are "
				 "unknown, and some objects count with their slots alone";
	ruby_slots_count_unclaimed(&slots, &paths, is_whole ? paths.garbage : unknown, census);

	heap_paths_add_rows(&paths, census);
	ruby_slots_describe_store(&slots, census);
	heap_paths_deinit(&paths);
	ruby_slots_deinit(&slots);
	ruby_calls_deinit(&calls);
}
