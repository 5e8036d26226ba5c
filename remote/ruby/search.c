#include "remote/ruby/search.h"

#include "base/hash.h"

enum {
	STRAYS_MAX = 1000,
	LEAVES_REMEMBERED = 16 << 10,
	STEPS_REMEMBERED = 16 << 10,
	BUDGET_FOR_EACH_BYTE = 16, /* An array of numbers takes long, and reports nothing. */

	/* Words of a slot. */
	ENV_ISEQ = 1,
	ENV_EP = 2,
	DATA_TYPE = 2, /* which starts with its name */
};

void ruby_search_queue(struct ruby_search *search, addr_t object, heap_way way)
{
	bool is_code = heap_path_at(search->paths, way)->is_one_row;

	if (!heap_queue_push(is_code ? &search->code : &search->data, heap_entry(object, way)))
		search->census->is_cut = true;
}

static bool take_reference(void *context, const uint64_t *arguments, uint64_t *result)
{
	struct ruby_search *search = context;
	const __auto_type holder = &search->holder;
	enum ruby_claim claim = ruby_slots_claim(search->slots, arguments[0]);

	*result = 0;
	holder->references += arguments[0] != holder->class;
	if (claim == RUBY_CLAIM_NO_SLOT) {
		search->census->missed++;
		holder->strays++;
		return holder->strays < STRAYS_MAX;
	}
	holder->strays = 0;
	if (claim == RUBY_CLAIM_TAKEN)
		return true;
	if (holder->step)
		holder->way = heap_paths_add_named_step(search->paths, holder->way, holder->step);
	holder->step = NULL;
	ruby_search_queue(search, arguments[0], holder->way);
	ruby_calls_note_progress(search->calls);
	return true;
}

static void add_variable(struct ruby_search *search, const struct ruby_variable *variable,
			 const char *owner, char separator, heap_way way)
{
	if (ruby_slots_claim(search->slots, variable->value) != RUBY_CLAIM_NEW)
		return;

	uint64_t key = hash_word(hash_word(hash_word(0, way), variable->id), (uintptr_t)owner);
	heap_way *known = cache_get_or_put(&search->steps, key);
	if (!*known) {
		const char *name = ruby_variables_name(&search->variables, variable->id);
		AUTO(free) char *step = name ? xasprintf("%s%c%s", owner, separator, name) : NULL;

		*known = step ? heap_paths_add_named_step(search->paths, way, step) : way;
	}
	ruby_search_queue(search, variable->value, *known);
}

static const char *name_of_code(struct ruby_search *search, addr_t iseq)
{
	const struct ruby_vm *vm = search->calls->vm;
	struct memory *memory = search->calls->memory;
	addr_t body = ruby_member(vm, memory, iseq, RUBY_ISEQ_BODY);
	struct ruby_text label;

	ruby_object_text(vm, memory, ruby_member(vm, memory, body, RUBY_BODY_BASE_LABEL), &label);
	return ruby_variables_mask(&search->variables, &label);
}

void ruby_search_add_locals(struct ruby_search *search, addr_t iseq, addr_t ep, heap_way way)
{
	const __auto_type locals = &search->variables.all;

	if (ruby_object_type(search->calls->memory, &iseq) != TYPE_ISEQ)
		return;

	const char *owner = name_of_code(search, iseq);
	ruby_variables_list_locals(&search->variables, iseq, ep);
	for (size_t i = 0; i < locals->count; i++)
		add_variable(search, &locals->items[i], owner, ':', way);
}

/* Queues what the object holds under a name.  Returns the step to the rest, or NULL for none. */
static const char *add_named(struct ruby_search *search, const struct ruby_slot *slot,
			     const char *class, heap_way way)
{
	switch (slot->type) {
	case TYPE_ARRAY:
		return HEAP_ITEMS;
	case TYPE_HASH:
		return HEAP_ENTRIES;
	case TYPE_STRING:
		return NULL;
	case TYPE_ENV:
		ruby_search_add_locals(search, slot->words[ENV_ISEQ], slot->words[ENV_EP], way);
		return NULL;
	default:
		break;
	}
	if (slot->type >= TYPE_UNDEF || !slot->words[OBJECT_CLASS / WORD])
		return NULL;
	/* The members of a collection are many, and would each be spread over many rows. */
	if (heap_path_at(search->paths, way)->is_in_collection)
		return class;
	ruby_variables_list_ivars(&search->variables, slot->address);
	for (size_t i = 0; i < search->variables.all.count; i++)
		add_variable(search, &search->variables.all.items[i], class, '.', way);
	return class;
}

static bool is_code(enum object_type type)
{
	return type == TYPE_ISEQ || type == TYPE_METHOD_ENTRY || type == TYPE_CREF;
}

/* Compiled code is marked last, by vector instructions, and leads to none of the program's data. */
static bool ends_in_compiler(struct ruby_search *search, const struct ruby_slot *slot)
{
	static const char wanted[] = "yjit_root";
	addr_t name = mem_pointer(search->calls->memory, slot->words[DATA_TYPE]);
	char text[sizeof wanted];

	if (slot->type != TYPE_DATA)
		return slot->type == TYPE_ISEQ;
	return mem_read(&search->calls->vm->code, name, text, sizeof text) &&
	       !memcmp(text, wanted, sizeof text);
}

static bool is_still_there(struct ruby_search *search, const struct ruby_slot *slot)
{
	struct ruby_slot now;

	return ruby_slots_read(search->slots, slot->address, &now) && now.type == slot->type &&
	       now.words[OBJECT_CLASS / WORD] == search->holder.class;
}

static void add_references(struct ruby_search *search, const struct ruby_slot *slot, uint64_t bytes)
{
	struct emulator_call call = { search->list_references,
				      { slot->address, search->take_reference },
				      .budget = (int64_t)bytes * BUDGET_FOR_EACH_BYTE };

	if (ruby_calls_make(search->calls, call) || ends_in_compiler(search, slot))
		return;

	/* It may have grown or died since its page was read. */
	search->holder.references++;
	search->holder.strays = 0;
	block_cache_refresh(search->calls->blocks);
	if (!is_still_there(search, slot))
		search->census->missed++;
	else if (!ruby_calls_make(search->calls, call))
		search->census->unopened++;
}

/* Most objects are strings that hold nothing, and their flags say so in a way that has changed
 * between versions.  So the marker is asked once for each kind. */
static void open_string(struct ruby_search *search, const struct ruby_slot *slot)
{
	uint64_t kind = hash_word(hash_word(0, slot->words[0]), search->holder.class);

	if (cache_get(&search->leaves, kind))
		return;
	add_references(search, slot, 0);
	if (search->holder.references)
		return;
	ruby_variables_list_ivars(&search->variables, slot->address);
	if (!search->variables.all.count)
		cache_put(&search->leaves, kind);
}

static void open_slot(struct ruby_search *search, const struct ruby_slot *slot, heap_way way)
{
	const char *class = ruby_slots_class_name(search->slots, slot);
	bool has_steps = !heap_path_at(search->paths, way)->is_one_row;
	uint64_t bytes;

	census_note_object(search->census);
	search->census->unmeasured += !ruby_slots_measure(search->slots, slot, true, &bytes);
	heap_paths_count(search->paths, way, class, bytes);
	search->holder = (__typeof__(search->holder)){
		way, has_steps ? add_named(search, slot, class, way) : NULL,
		.class = slot->words[OBJECT_CLASS / WORD]
	};
	if (slot->type == TYPE_STRING)
		open_string(search, slot);
	else
		add_references(search, slot, bytes);
}

static void open_entry(void *context, uint64_t entry)
{
	struct ruby_search *search = context;
	addr_t address = heap_entry_address(entry);
	heap_way way = heap_entry_tag(entry);
	struct ruby_slot slot;

	if (!ruby_slots_read(search->slots, address, &slot)) {
		search->census->missed++;
	} else if (slot.type == TYPE_MOVED) {
		ruby_object_type(search->calls->memory, &address);
		if (ruby_slots_claim(search->slots, address) == RUBY_CLAIM_NEW)
			ruby_search_queue(search, address, way);
	} else if (is_code(slot.type) && !heap_path_at(search->paths, way)->is_one_row) {
		ruby_search_queue(search, address, search->code_way);
	} else {
		open_slot(search, &slot, way);
	}
}

void ruby_search_data(struct ruby_search *search)
{
	heap_queue_drain(&search->data, open_entry, search);
}

void ruby_search_code(struct ruby_search *search)
{
	heap_queue_drain(&search->code, open_entry, search);
}

void ruby_search_init(struct ruby_search *search, struct ruby_slots *slots,
		      struct heap_paths *paths, struct census *census)
{
	struct ruby_calls *calls = slots->calls;
	uint64_t heap_size = slots->pages.count * ruby_field(calls->vm, RUBY_PAGE_SIZE);

	*search = (struct ruby_search){
		slots,
		calls,
		paths,
		census,
		.code_way = heap_paths_add_root(paths, "[code]", 0, 0),
		.list_references =
			ruby_code_symbol(calls->vm, "rb_objspace_reachable_objects_from"),
		.take_reference = emulator_add_hook(calls->emulator, take_reference, search),
		.leaves = CACHE_OF(bool, LEAVES_REMEMBERED, NULL),
		.steps = CACHE_OF(heap_way, STEPS_REMEMBERED, NULL),
	};
	heap_queue_init(&search->data, heap_queue_room_for(heap_size));
	heap_queue_init(&search->code, heap_queue_room_for(0));
	heap_path_at(paths, search->code_way)->is_one_row = true;
	ruby_variables_init(&search->variables, calls);
}

void ruby_search_deinit(struct ruby_search *search)
{
	ruby_variables_deinit(&search->variables);
	cache_clear(&search->leaves);
	cache_clear(&search->steps);
}
