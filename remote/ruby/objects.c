#include "remote/ruby/objects.h"

#include <sys/param.h>

#include "base/hash.h"
#include "remote/ruby/code.h"
#include "remote/ruby/collector.h"

enum {
	MOVED_DESTINATION = 16,

	STRING_LENGTH = 16,
	STRING_POINTER = 24,
	STRING_LENGTH_SHIFT = 14, /* before 3.2, an embedded string has its length in the flags */

	ARRAY_ITEMS = 16,
	ARRAY_POINTER = 32,
	ARRAY_LENGTH_SHIFT = 15, /* An embedded array has its length in the flags. */
	ARRAY_LENGTH_MASK = 127,

	ACCESSOR_BUDGET = 5000,
	ANSWERS_MAX = 8192,
};

/* A string that an accessor has returned. */
struct answer {
	addr_t string;
	struct lease lease;
};

static uint64_t flags_of(struct memory *memory, addr_t object)
{
	return object < PAGE || object % 8 ? 0 : mem_pointer(memory, object);
}

enum object_type ruby_type_in(uint64_t flags)
{
	if ((flags & TYPE_MASK) == TYPE_INTERNAL)
		return TYPE_INTERNAL | (flags >> FIRST_USER_FLAG & 15) << 8;
	return flags & TYPE_MASK;
}

enum object_type ruby_object_type(struct memory *memory, addr_t *object)
{
	uint64_t flags = flags_of(memory, *object);

	if ((flags & TYPE_MASK) == TYPE_MOVED) {
		*object = mem_pointer(memory, *object + MOVED_DESTINATION);
		flags = flags_of(memory, *object);
	}
	return ruby_type_in(flags);
}

bool ruby_object_text(const struct ruby_vm *vm, struct memory *memory, addr_t string,
		      struct ruby_text *text)
{
	uint64_t words[4];

	text->size = 0;
	if (ruby_object_type(memory, &string) != TYPE_STRING ||
	    !mem_read(memory, string, words, sizeof words))
		return false;

	uint64_t length = words[STRING_LENGTH / 8];
	if (words[0] & STRING_NOT_EMBEDDED) {
		text->source = words[STRING_POINTER / 8];
	} else {
		text->source = string + ruby_field(vm, RUBY_STRING_EMBEDDED);
		if (ruby_field(vm, RUBY_STRING_EMBEDDED) == STRING_LENGTH)
			length = words[0] >> STRING_LENGTH_SHIFT & 31;
	}
	length = MIN(length, sizeof text->bytes);
	if (!mem_read(memory, text->source, text->bytes, length))
		return false;
	text->size = length;
	return true;
}

struct addr_range ruby_object_items(struct memory *memory, addr_t array)
{
	uint64_t flags = flags_of(memory, array);
	addr_t items = array + ARRAY_ITEMS;
	uint64_t count = flags >> ARRAY_LENGTH_SHIFT & ARRAY_LENGTH_MASK;

	if (!(flags & ARRAY_EMBEDDED)) {
		items = mem_pointer(memory, array + ARRAY_POINTER);
		count = mem_pointer(memory, array + ARRAY_LENGTH);
	}
	return (struct addr_range){ items, items + count * sizeof(uint64_t) };
}

bool ruby_object_path(const struct ruby_vm *vm, struct memory *memory, addr_t path,
		      struct ruby_text *text)
{
	if (ruby_object_type(memory, &path) == TYPE_ARRAY)
		path = mem_pointer(memory, ruby_object_items(memory, path).start);
	return ruby_object_text(vm, memory, path, text);
}

void ruby_objects_init(struct ruby_vm *vm)
{
	ruby_workbench_join(vm);
	vm->answers = CACHE_OF(struct answer, ANSWERS_MAX, NULL);
	ruby_code_init(vm);
}

static addr_t evaluate(struct ruby_vm *vm, addr_t function, uint64_t first, uint64_t second)
{
	uint64_t result;

	/* Accessors take the VM's lock unless they believe that there is only one ractor. */
	if (ruby_has(vm, RUBY_SINGLE_RACTOR))
		eval_poke(vm->eval, ruby_address(vm, RUBY_SINGLE_RACTOR), vm->address);
	eval_set_argument(vm->eval, 0, first);
	eval_set_argument(vm->eval, 1, second);
	return eval_call(vm->eval, function, ACCESSOR_BUDGET, &result) ? result : 0;
}

addr_t ruby_accessor_call(struct ruby_vm *vm, enum ruby_field accessor, uint64_t first,
			  uint64_t second)
{
	if (!ruby_has(vm, accessor))
		return 0;
	ruby_eval_begin(vm, &vm->data);
	return evaluate(vm, ruby_address(vm, accessor), first, second);
}

uint64_t ruby_object_ask(struct ruby_vm *vm, const struct ruby_question *question)
{
	addr_t function = ruby_code_symbol(vm, question->function);

	if (!function)
		return 0;
	ruby_eval_begin(vm, &vm->data);
	for (size_t i = 0; i < ARRAY_SIZE(question->made_up); i++)
		eval_poke(vm->eval, MADE_UP_OBJECT + i * WORD, question->made_up[i]);
	return evaluate(vm, function, question->first, question->second);
}

/* Ruby must find the last item where ruby_object_items does, inside an array and apart from it. */
bool ruby_object_arrays_fit(struct ruby_vm *vm)
{
	enum {
		LAST = 0x4c415355, /* the only word with this value */
		LAST_WORD = 3,
	};
	const uint64_t flags[] = { ARRAY_EMBEDDED | (LAST_WORD - 1) << ARRAY_LENGTH_SHIFT, 0 };
	bool can_answer = false;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		struct ruby_question question = { "rb_ary_entry",
						  MADE_UP_OBJECT,
						  UINT64_MAX,
						  { TYPE_ARRAY | flags[i], [LAST_WORD] = LAST } };
		struct buffer_memory memory =
			buffer_memory(MADE_UP_OBJECT, question.made_up, sizeof question.made_up);

		question.made_up[ARRAY_LENGTH / WORD] = flags[i] ? 1 : LAST_WORD + 1;
		question.made_up[ARRAY_POINTER / WORD] = MADE_UP_OBJECT;

		addr_t end = ruby_object_items(&memory.memory, MADE_UP_OBJECT).end;
		uint64_t answer = ruby_object_ask(vm, &question);

		/* Code that has answered once fails only by following another word as the pointer.
		 */
		can_answer |= answer != 0;
		if (can_answer && (!answer || answer != mem_pointer(&memory.memory, end - WORD)))
			return false;
	}
	return true;
}

/* Evaluating an accessor takes as long as many reads.  `argument_flags` is as for a lease. */
static addr_t call_for_string(struct ruby_vm *vm, enum ruby_field accessor, uint64_t argument,
			      uint64_t argument_flags)
{
	uint64_t key = hash_word(hash_word(0, accessor), argument);
	struct answer *answer = cache_get(&vm->answers, key);

	if (answer && ruby_lease_holds(vm, answer->lease))
		return answer->string;

	addr_t string = ruby_accessor_call(vm, accessor, argument, 0);
	uint64_t flags = flags_of(vm->recent, string);
	if ((flags & TYPE_MASK) == TYPE_STRING) {
		answer = cache_put(&vm->answers, key);
		*answer = (struct answer){ string, ruby_lease_for(vm, flags & argument_flags) };
	}
	return string;
}

addr_t ruby_object_class_path(struct ruby_vm *vm, addr_t class)
{
	return call_for_string(vm, RUBY_CLASS_PATH, class, flags_of(vm->recent, class));
}

addr_t ruby_object_id_string(struct ruby_vm *vm, uint64_t id)
{
	/* An ID is no object, and is never used for another name. */
	return call_for_string(vm, RUBY_ID_TO_STRING, id, UINT64_MAX);
}

addr_t ruby_object_attached(struct ruby_vm *vm, struct memory *memory, addr_t class)
{
	uint64_t flags = flags_of(memory, class);

	if ((flags & TYPE_MASK) != TYPE_CLASS || !(flags & ruby_field(vm, RUBY_SINGLETON_FLAG)))
		return 0;
	if (ruby_has(vm, RUBY_CLASS_ATTACHED))
		return ruby_member(vm, memory, class, RUBY_CLASS_ATTACHED);
	return ruby_accessor_call(vm, RUBY_ATTRIBUTE_GET, class, ruby_field(vm, RUBY_ATTACHED_ID));
}
