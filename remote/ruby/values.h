/* values.h - Ruby's values: the entries of a hash, the name of an object's class, and all as text.
 *
 * These read vm->recent, and belong to a walk. */
#pragma once

#include "remote/locals.h"
#include "remote/ruby/objects.h"

struct ruby_pair {
	uint64_t key, value;
	uint64_t hash; /* of the key; 0 in a small hash, which does not keep it */
};

/* Fills `pairs` with the first entries, in their order.  Returns how many it has filled. */
size_t ruby_value_pairs(struct ruby_vm *vm, uint64_t hash, struct ruby_pair *pairs, size_t most);

/* The text of a string or a symbol. */
bool ruby_value_text(struct ruby_vm *vm, uint64_t value, struct ruby_text *text);

/* The value under the string or symbol `key`; 0 if there is none. */
uint64_t ruby_value_at(struct ruby_vm *vm, uint64_t hash, const char *key);

/* False for an anonymous class, and for a value that is no object on the heap. */
bool ruby_value_class_name(struct ruby_vm *vm, uint64_t object, struct ruby_text *name);

/* Arrays and hashes are shown one level deep.  False if the value cannot be read. */
bool ruby_value_show(struct ruby_vm *vm, uint64_t value, struct value_text *text);
