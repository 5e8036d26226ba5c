#include "remote/ruby/values.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/guard.h"
#include "base/hash.h"
#include "base/text.h"
#include "remote/ruby/st_table.h"

/* Values that are no objects.  Nil and undef changed in 3.2, to numbers that had been unused. */
enum {
	VALUE_FALSE = 0,
	VALUE_NIL = 4,
	VALUE_OLD_NIL = 8,
	VALUE_TRUE = 0x14,
	VALUE_UNDEF = 0x24,
	VALUE_OLD_UNDEF = 0x34,

	FIXNUM_MASK = 1,
	FLONUM_MASK = 3,
	FLONUM_TAG = 2,
	SYMBOL_MASK = 0xff,
};

#define FLONUM_ZERO UINT64_C(0x8000000000000002)

enum {
	FLOAT_NUMBER = 16, /* offset */
	SYMBOL_STRING = 24,

	HASH_SMALL_BOUND_SHIFT = 20,
	HASH_SMALL_BOUND_MASK = 15,
	HASH_EMBEDDED_PAIRS = 32,
	TABLE_PLACES_MAX = 1024,
	PAIRS_SEARCHED = 512,
};

static bool is_static_symbol(uint64_t value)
{
	return (value & SYMBOL_MASK) == SYMBOL_TAG;
}

static bool read_table(struct ruby_vm *vm, addr_t hash, struct ruby_st_table *table)
{
	addr_t address = ruby_field(vm, RUBY_HASH_EMBEDS)
				 ? hash + HASH_EMBEDDED_TABLE
				 : mem_pointer(vm->recent, hash + HASH_TABLE_POINTER);

	return ruby_st_table_read(vm->recent, address, table);
}

static size_t read_large(struct ruby_vm *vm, addr_t hash, struct ruby_pair *pairs, size_t most)
{
	struct ruby_st_table table;
	struct ruby_st_entry entry;
	size_t count = 0;

	if (!read_table(vm, hash, &table))
		return 0;

	addr_t start = table.entries.start;
	uint64_t places = MIN((table.entries.end - start) / sizeof entry, TABLE_PLACES_MAX);
	mem_prefetch(vm->recent,
		     (struct addr_range){ start, start + MIN(places, most) * sizeof entry });
	for (uint64_t i = 0; i < places && count < most; i++) {
		if (!mem_read(vm->recent, start + i * sizeof entry, &entry, sizeof entry))
			break;
		if (entry.hash != DELETED_HASH)
			pairs[count++] = (struct ruby_pair){ entry.key, entry.value, entry.hash };
	}
	return count;
}

static size_t read_small(struct ruby_vm *vm, addr_t start, uint64_t places, struct ruby_pair *pairs,
			 size_t most)
{
	uint64_t size = ruby_field(vm, RUBY_HASH_PAIR_SIZE), words[2];
	size_t count = 0;

	for (uint64_t i = 1; i <= places && count < most; i++) {
		/* A pair ends in its key and its value. */
		if (!mem_read(vm->recent, start + i * size - sizeof words, words, sizeof words))
			break;
		if (words[0] != VALUE_UNDEF && words[0] != VALUE_OLD_UNDEF)
			pairs[count++] = (struct ruby_pair){ words[0], .value = words[1] };
	}
	return count;
}

size_t ruby_value_pairs(struct ruby_vm *vm, uint64_t hash, struct ruby_pair *pairs, size_t most)
{
	if (ruby_object_type(vm->recent, &hash) != TYPE_HASH || !ruby_has(vm, RUBY_HASH_EMBEDS))
		return 0;

	uint64_t flags = mem_pointer(vm->recent, hash);
	if (flags & HASH_IS_LARGE)
		return read_large(vm, hash, pairs, most);

	addr_t start = ruby_field(vm, RUBY_HASH_EMBEDS)
			       ? hash + HASH_EMBEDDED_PAIRS
			       : mem_pointer(vm->recent, hash + HASH_TABLE_POINTER);
	return read_small(vm, start, flags >> HASH_SMALL_BOUND_SHIFT & HASH_SMALL_BOUND_MASK, pairs,
			  most);
}

bool ruby_value_text(struct ruby_vm *vm, uint64_t value, struct ruby_text *text)
{
	if (is_static_symbol(value))
		value = vm->spells_ids ? ruby_object_id_string(vm, value >> SYMBOL_SHIFT) : 0;
	else if (ruby_object_type(vm->recent, &value) == TYPE_SYMBOL)
		value = mem_pointer(vm->recent, value + SYMBOL_STRING);
	return ruby_object_text(vm, vm->recent, value, text);
}

/* A key's hash stands for its text throughout a process, so most keys are read only once. */
static uint64_t digest_key(struct ruby_vm *vm, const struct ruby_pair *pair)
{
	const uint64_t *known = pair->hash ? cache_get(&vm->keys, pair->hash) : NULL;
	struct ruby_text text;

	if (known)
		return *known;
	if (!ruby_value_text(vm, pair->key, &text))
		return 0;

	uint64_t digest = hash_bytes(0, text.bytes, text.size);
	if (pair->hash)
		*(uint64_t *)cache_put(&vm->keys, pair->hash) = digest;
	return digest;
}

uint64_t ruby_value_at(struct ruby_vm *vm, uint64_t hash, const char *key)
{
	struct ruby_pair pairs[PAIRS_SEARCHED];
	size_t count = ruby_value_pairs(vm, hash, pairs, ARRAY_SIZE(pairs));
	uint64_t wanted = hash_text(key);
	struct ruby_text text;

	for (size_t i = 0; i < count; i++) {
		if (digest_key(vm, &pairs[i]) != wanted)
			continue;
		/* The hash may have been changing when the digest was taken. */
		if (ruby_value_text(vm, pairs[i].key, &text) && ruby_text_is(&text, key))
			return pairs[i].value;
	}
	return 0;
}

static bool read_class_name(struct ruby_vm *vm, addr_t class, struct ruby_text *name)
{
	addr_t path = vm->spells_classes ? ruby_object_class_path(vm, class) : 0;

	/* The name of a class within an anonymous one holds an address. */
	return ruby_object_text(vm, vm->recent, path, name) && name->size && name->bytes[0] != '#';
}

bool ruby_value_class_name(struct ruby_vm *vm, uint64_t object, struct ruby_text *name)
{
	if (ruby_object_type(vm->recent, &object) == TYPE_NONE)
		return false;

	addr_t class = mem_pointer(vm->recent, object + OBJECT_CLASS);
	if (mem_pointer(vm->recent, class) & ruby_field(vm, RUBY_SINGLETON_FLAG))
		class = ruby_accessor_call(vm, RUBY_CLASS_REAL, class, 0);
	return ruby_object_type(vm->recent, &class) == TYPE_CLASS &&
	       read_class_name(vm, class, name);
}

/* A flonum is a double whose bits are rotated, less two bits of the exponent. */
static double flonum_number(uint64_t value)
{
	enum {
		ROTATION = 3,
		BITS = 64,
	};
	uint64_t rotated = (value & ~(uint64_t)FLONUM_MASK) | (2 - (value >> (BITS - 1)));
	uint64_t bits = rotated >> ROTATION | rotated << (BITS - ROTATION);
	double number;

	memcpy(&number, &bits, sizeof number);
	return value == FLONUM_ZERO ? 0 : number;
}

static void add_name(struct value_text *text, const char *before, const struct ruby_text *name,
		     const char *after)
{
	AUTO(free) char *escaped = text_escape(name->bytes, name->size);

	value_text_add(text, "%s%s%s", before, escaped, after);
}

static bool show_object(struct ruby_vm *vm, uint64_t object, struct value_text *text)
{
	enum object_type type = ruby_object_type(vm->recent, &object);
	struct ruby_text name;
	double number;

	if (type == TYPE_NONE || (type & UINT8_MAX) >= TYPE_UNDEF)
		return false;
	if (type == TYPE_STRING)
		return ruby_object_text(vm, vm->recent, object, &name) &&
		       value_text_add_string(text, vm->recent, name.source, name.size);
	if (type == TYPE_FLOAT &&
	    mem_read(vm->recent, object + FLOAT_NUMBER, &number, sizeof number))
		value_text_add_float(text, number, true);
	else if (type == TYPE_SYMBOL && ruby_value_text(vm, object, &name))
		add_name(text, ":", &name, "");
	else if (type == TYPE_ARRAY || type == TYPE_HASH)
		value_text_add(text, "%s", type == TYPE_ARRAY ? "[...]" : "{...}");
	else if ((type == TYPE_CLASS || type == TYPE_MODULE) && read_class_name(vm, object, &name))
		add_name(text, "", &name, "");
	else if (ruby_value_class_name(vm, object, &name))
		add_name(text, "#<", &name, ">");
	else
		value_text_add(text, "#<anonymous>");
	return true;
}

static bool show_plainly(struct ruby_vm *vm, uint64_t value, struct value_text *text)
{
	struct ruby_text name;

	if (value & FIXNUM_MASK)
		value_text_add(text, "%" PRId64, (int64_t)value >> 1);
	else if ((value & FLONUM_MASK) == FLONUM_TAG)
		value_text_add_float(text, flonum_number(value), true);
	else if (value == VALUE_NIL || value == VALUE_OLD_NIL)
		value_text_add(text, "nil");
	else if (value == VALUE_TRUE || value == VALUE_FALSE)
		value_text_add(text, "%s", value == VALUE_TRUE ? "true" : "false");
	else if (is_static_symbol(value) && ruby_value_text(vm, value, &name))
		add_name(text, ":", &name, "");
	else
		return show_object(vm, value, text);
	return true;
}

static bool show_array(struct ruby_vm *vm, addr_t array, struct value_text *text)
{
	struct addr_range items = ruby_object_items(vm->recent, array);
	size_t count = (items.end - items.start) / sizeof(uint64_t);

	value_text_add(text, "[");
	for (size_t i = 0; i < MIN(count, VALUE_ENTRIES_MAX); i++) {
		uint64_t item;

		value_text_add(text, "%s", i ? ", " : "");
		if (!mem_u64(vm->recent, items.start + i * sizeof item, &item) ||
		    !show_plainly(vm, item, text))
			return false;
	}
	value_text_add(text, "%s]", count > VALUE_ENTRIES_MAX ? ", ..." : "");
	return true;
}

static bool show_hash(struct ruby_vm *vm, addr_t hash, struct value_text *text)
{
	struct ruby_pair pairs[VALUE_ENTRIES_MAX + 1];
	size_t count = ruby_value_pairs(vm, hash, pairs, ARRAY_SIZE(pairs));
	uint64_t size =
		ruby_object_ask(vm, &(struct ruby_question){ "rb_hash_size", .first = hash });
	struct ruby_st_table table;

	/* One that cannot be read must not pass for an empty one, or for a smaller one. */
	bool fits =
		!(mem_pointer(vm->recent, hash) & HASH_IS_LARGE) || read_table(vm, hash, &table);
	if (size & FIXNUM_MASK)
		fits &= count == MIN(size >> 1, ARRAY_SIZE(pairs));
	if ((count || !fits) && !checks_note(&vm->base, CHECK_RUBY_HASHES, fits))
		return show_plainly(vm, hash, text);
	value_text_add(text, "{");
	for (size_t i = 0; i < MIN(count, VALUE_ENTRIES_MAX); i++) {
		value_text_add(text, "%s", i ? ", " : "");
		if (!show_plainly(vm, pairs[i].key, text))
			return false;
		value_text_add(text, " => ");
		if (!show_plainly(vm, pairs[i].value, text))
			return false;
	}
	value_text_add(text, "%s}", count > VALUE_ENTRIES_MAX ? ", ..." : "");
	return true;
}

/* Ruby's own code must give each kind of value its class, and nil for an item that is not there. */
static bool values_fit(struct ruby_vm *vm)
{
	static const struct {
		uint64_t value;
		const char *class;
	} known[] = {
		{ VALUE_FALSE, "FalseClass" }, { VALUE_TRUE, "TrueClass" },
		{ FIXNUM_MASK, "Integer" },    { FLONUM_TAG, "Float" },
		{ SYMBOL_TAG, "Symbol" },
	};
	static const struct ruby_question no_item = {
		"rb_ary_entry", MADE_UP_OBJECT, 0, { TYPE_ARRAY }
	};
	static const struct ruby_question plus = { "rb_sym2id",
						   .first = '+' << SYMBOL_SHIFT | SYMBOL_TAG };
	uint64_t nil = ruby_object_ask(vm, &no_item), id = ruby_object_ask(vm, &plus);
	struct ruby_text name;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		struct ruby_question class = { "rb_obj_class", .first = known[i].value };

		if (read_class_name(vm, ruby_object_ask(vm, &class), &name) &&
		    !ruby_text_is(&name, known[i].class))
			return false;
	}
	return (!nil || nil == VALUE_NIL || nil == VALUE_OLD_NIL) && (!id || id == '+') &&
	       ruby_object_arrays_fit(vm);
}

bool ruby_value_show(struct ruby_vm *vm, uint64_t value, struct value_text *text)
{
	enum object_type type = ruby_object_type(vm->recent, &value);

	if (!CHECKS_PASS(&vm->base, CHECK_RUBY_VALUES, values_fit(vm)))
		return false;
	if (type == TYPE_ARRAY)
		return show_array(vm, value, text);
	if (type == TYPE_HASH && ruby_has(vm, RUBY_HASH_EMBEDS))
		return show_hash(vm, value, text);
	return show_plainly(vm, value, text);
}
