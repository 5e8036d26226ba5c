#include "remote/ruby/paths.h"

#include "remote/ruby/ivars.h"
#include "remote/ruby/values.h"

static uint64_t item_at(struct ruby_vm *vm, uint64_t array, uint32_t index)
{
	if (ruby_object_type(vm->recent, &array) != TYPE_ARRAY)
		return 0;

	struct addr_range items = ruby_object_items(vm->recent, array);
	addr_t item = items.start + (addr_t)index * WORD;
	return range_contains(items, item) ? mem_pointer(vm->recent, item) : 0;
}

static uint64_t follow_key(struct ruby_vm *vm, uint64_t value, const struct path_key *key)
{
	if (key->kind == PATH_KEY_INDEX)
		return item_at(vm, value, key->index);
	if (key->kind == PATH_KEY_IVAR)
		return ruby_ivar(vm, value, key->text);
	return ruby_value_at(vm, value, key->text);
}

void ruby_path_follow(struct ruby_vm *vm, uint64_t value, const struct label_path *path,
		      size_t first_key, struct labels *labels)
{
	struct value_text shown = { 0 };
	struct ruby_text text;

	for (size_t i = first_key; i < path->key_count && value; i++)
		value = follow_key(vm, value, &path->keys[i]);
	if (!value)
		return;

	enum object_type type = ruby_object_type(vm->recent, &value);
	if (ruby_value_text(vm, value, &text))
		label_path_set(path, labels, text.bytes, text.size);
	else if ((type == TYPE_NONE || type == TYPE_FLOAT) && ruby_value_show(vm, value, &shown) &&
		 strcmp(shown.text, "nil") != 0)
		label_path_set(path, labels, shown.text, shown.length);
}
