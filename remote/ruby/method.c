#include "remote/ruby/method.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"
#include "remote/ruby/collector.h"
#include "remote/ruby/objects.h"

enum {
	FULL_CHECK_EVERY = 16
};

struct reader {
	struct ruby_vm *vm;
	struct memory *memory;
	struct witnesses *witnesses;
	struct ruby_text name;
};

static void witness(const struct reader *reader, addr_t address, size_t size)
{
	struct witnesses *witnesses = reader->witnesses;

	if (size && witnesses->count < WITNESS_MAX) {
		witnesses->address[witnesses->count] = address;
		witnesses->size[witnesses->count++] = (uint8_t)MIN(size, WITNESS_SIZE_MAX);
	}
}

static void witness_struct(const struct reader *reader, addr_t address, size_t size)
{
	witness(reader, address, size);
	reader->witnesses->struct_count = reader->witnesses->count;
}

static void witness_object(const struct reader *reader, addr_t object, enum ruby_field last)
{
	witness_struct(reader, object, ruby_field(reader->vm, last) + sizeof(addr_t));
	reader->witnesses->object_count = reader->witnesses->count;
}

/* Its end, where generated names and long paths differ. */
static void witness_text(const struct reader *reader, const struct ruby_text *text)
{
	size_t size = MIN(text->size, WITNESS_SIZE_MAX);

	witness(reader, text->source + text->size - size, size);
}

/* A new object with all the addresses of a dead one comes from the same churn, and that is
 * short-lived.  Once a name has lasted, its texts are looked at only now and then. */
static size_t count_due(const struct witnesses *witnesses)
{
	bool in_full =
		witnesses->checks < FULL_CHECK_EVERY || !(witnesses->checks % FULL_CHECK_EVERY);

	return in_full ? witnesses->count : witnesses->struct_count;
}

/* Where the pieces go: one after another, from `bytes` on. */
static size_t list_spans(const struct witnesses *witnesses, uint8_t *bytes,
			 struct memory_span *spans)
{
	size_t count = count_due(witnesses);

	for (size_t i = 0; i < count; bytes += witnesses->size[i++])
		spans[i] = (struct memory_span){ witnesses->address[i], bytes, witnesses->size[i] };
	return count;
}

static uint64_t hash_spans(const struct memory_span *spans, size_t count)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < count; i++)
		hash = hash_bytes(hash, spans[i].buffer, spans[i].size);
	return hash;
}

/* Returns the AND of the objects' flags.  It clears them, since the collector changes them. */
static uint64_t take_flags(const struct witnesses *witnesses, const struct memory_span *spans)
{
	uint64_t all = UINT64_MAX;

	for (size_t i = 0; i < witnesses->object_count; i++) {
		uint64_t flags;

		memcpy(&flags, spans[i].buffer, sizeof flags);
		memset(spans[i].buffer, 0, sizeof flags);
		all &= flags;
	}
	return all;
}

static bool hash_witnesses(const struct reader *reader, struct method_name *name)
{
	struct witnesses *witnesses = &name->witnesses;
	uint8_t bytes[WITNESS_MAX * WITNESS_SIZE_MAX];
	struct memory_span spans[WITNESS_MAX] = { 0 };
	size_t count = list_spans(witnesses, bytes, spans);

	if (reader->memory->read(reader->memory, spans, count) != count)
		return false;
	name->lease = ruby_lease_for(reader->vm, take_flags(witnesses, spans));
	witnesses->hash = hash_spans(spans, count);
	witnesses->struct_hash = hash_spans(spans, witnesses->struct_count);
	return true;
}

/* `spans` hold those of its witnesses that are due. */
static void renew(const struct ruby_vm *vm, struct method_name *name,
		  const struct memory_span *spans)
{
	struct witnesses *witnesses = &name->witnesses;
	size_t due = count_due(witnesses);
	uint64_t expected = due == witnesses->count ? witnesses->hash : witnesses->struct_hash;
	uint64_t flags = take_flags(witnesses, spans);

	if (witnesses->provisional || hash_spans(spans, due) != expected)
		return;
	name->lease = ruby_lease_for(vm, flags);
	witnesses->checks++;
}

void ruby_methods_check(const struct ruby_vm *vm, struct method_name *const *names, size_t count)
{
	uint8_t bytes[METHOD_BATCH_MAX][WITNESS_MAX * WITNESS_SIZE_MAX];
	struct memory_span spans[METHOD_BATCH_MAX * WITNESS_MAX];
	struct memory *memory = vm->base.space->memory;
	size_t used = 0;

	for (size_t i = 0; i < count; i++)
		used += list_spans(&names[i]->witnesses, bytes[i], spans + used);

	size_t filled = used ? memory->read(memory, spans, used) : 0;
	used = 0;
	for (size_t i = 0; i < count; i++) {
		size_t due = count_due(&names[i]->witnesses);

		if (used + due <= filled)
			renew(vm, names[i], spans + used);
		used += due;
	}
}

static void append_bytes(struct reader *reader, const char *bytes, size_t size)
{
	struct ruby_text *name = &reader->name;

	size = MIN(size, sizeof name->bytes - name->size);
	memcpy(name->bytes + name->size, bytes, size);
	name->size += size;
}

static void append(struct reader *reader, const char *text)
{
	append_bytes(reader, text, strlen(text));
}

/* A constant of an anonymous module is called "#<Module:0x...>::Name": drop the address. */
static void append_path(struct reader *reader, const struct ruby_text *path)
{
	const char *address = memmem(path->bytes, path->size, ":0x", 3),
		   *end = path->bytes + path->size;
	const char *rest = address ? memchr(address, '>', (size_t)(end - address)) : NULL;

	if (!rest)
		address = rest = end;
	append_bytes(reader, path->bytes, (size_t)(address - path->bytes));
	append_bytes(reader, rest, (size_t)(end - rest));
}

static void append_class(struct reader *reader, addr_t class)
{
	bool is_module = ruby_object_type(reader->memory, &class) == TYPE_MODULE;
	struct ruby_text path;

	if (ruby_object_text(reader->vm, reader->memory, ruby_object_class_path(reader->vm, class),
			     &path)) {
		witness_text(reader, &path);
		append_path(reader, &path);
	} else {
		reader->witnesses->provisional = true;
		append(reader, is_module ? "#<Module>" : "#<Class>");
	}
}

static void append_instance(struct reader *reader, addr_t singleton)
{
	addr_t class = ruby_accessor_call(reader->vm, RUBY_CLASS_REAL, singleton, 0);

	append(reader, "#<");
	append_class(reader, class);
	append(reader, ">");
}

/* "Class#" or "Class." */
static void append_owner(struct reader *reader, addr_t owner)
{
	addr_t attached = ruby_object_attached(reader->vm, reader->memory, owner);

	if (!attached) {
		append_class(reader, owner);
		append(reader, "#");
		return;
	}

	enum object_type type = ruby_object_type(reader->memory, &attached);
	if (type == TYPE_CLASS || type == TYPE_MODULE)
		append_class(reader, attached);
	else
		append_instance(reader, owner);
	append(reader, ".");
}

static addr_t member(const struct reader *reader, addr_t object, enum ruby_field field)
{
	return ruby_member(reader->vm, reader->memory, object, field);
}

/* Under the name that it was defined with, whatever alias it was called by. */
static bool append_method(struct reader *reader, addr_t entry)
{
	addr_t id =
		member(reader, member(reader, entry, RUBY_METHOD_DEFINITION), RUBY_DEFINITION_ID);
	struct ruby_text name;

	if (!ruby_object_text(reader->vm, reader->memory, ruby_object_id_string(reader->vm, id),
			      &name))
		return false;
	append_owner(reader, member(reader, entry, RUBY_METHOD_OWNER));
	append_bytes(reader, name.bytes, name.size);
	return true;
}

/* Ruby calls define_method's block, and those inside it, after the place that defined it. */
static bool append_block_method(struct reader *reader, const struct callee *callee,
				const struct ruby_text *label)
{
	const char *space = memchr(label->bytes, ' ', label->size);
	char levels[32] = "";

	if (callee->depth && space) {
		if (callee->depth > 1 && label->bytes[0] == 'b')
			snprintf(levels, sizeof levels, " (%u levels)", callee->depth);
		append_bytes(reader, label->bytes, (size_t)(space - label->bytes));
		append(reader, levels);
		append(reader, " in ");
	}
	return append_method(reader, callee->entry);
}

/* A label is a prefix such as "block in ", and the base label: the method's bare name. */
static bool append_label(struct reader *reader, const struct callee *callee, addr_t body)
{
	struct ruby_text label, base;

	if (!ruby_object_text(reader->vm, reader->memory, member(reader, body, RUBY_BODY_LABEL),
			      &label) ||
	    !ruby_object_text(reader->vm, reader->memory,
			      member(reader, body, RUBY_BODY_BASE_LABEL), &base))
		return false;
	witness_text(reader, &label);
	if (callee->defined_by_block)
		return append_block_method(reader, callee, &label);

	size_t prefix = label.size - base.size;
	if (!callee->entry || base.size > label.size ||
	    memcmp(label.bytes + prefix, base.bytes, base.size) != 0) {
		append_bytes(reader, label.bytes, label.size);
		return true;
	}
	append_bytes(reader, label.bytes, prefix);
	append_owner(reader, member(reader, callee->entry, RUBY_METHOD_OWNER));
	append_bytes(reader, base.bytes, base.size);
	return true;
}

static struct function *intern(const struct reader *reader, const struct ruby_text *path,
			       int32_t first_line)
{
	AUTO(free) char *name = text_escape(reader->name.bytes, reader->name.size);
	AUTO(free) char *file = path ? text_escape(path->bytes, path->size) : NULL;

	return functions_intern(reader->vm->base.functions,
				&(struct function){ .kind = FUNCTION_RUBY,
						    .name = name,
						    .file = file,
						    .first_line = first_line });
}

static bool read_iseq(struct reader *reader, const struct callee *callee, struct method_name *name)
{
	const struct ruby_vm *vm = reader->vm;
	addr_t iseq = callee->iseq;
	struct ruby_text path;

	if ((ruby_object_type(reader->memory, &iseq) & 0xff) != TYPE_INTERNAL)
		return false;

	addr_t body = member(reader, iseq, RUBY_ISEQ_BODY);
	witness_object(reader, callee->iseq, RUBY_ISEQ_BODY);
	witness_struct(reader, body, ruby_field(vm, RUBY_BODY_FIRST_LINE) + 8);
	if (!ruby_lines_read_table(vm, reader->memory, body, &name->lines) ||
	    !ruby_object_path(vm, reader->memory, member(reader, body, RUBY_BODY_PATH), &path) ||
	    !append_label(reader, callee, body))
		return false;
	witness_text(reader, &path);

	int64_t first_line = (int64_t)member(reader, body, RUBY_BODY_FIRST_LINE);
	bool is_fixnum = ruby_field(vm, RUBY_FIRST_LINE_SIZE) == 8;
	name->function = intern(reader, &path, (int32_t)(is_fixnum ? first_line >> 1 : first_line));
	return true;
}

static bool read_c_method(struct reader *reader, addr_t entry, struct method_name *name)
{
	if (!append_method(reader, entry))
		return false;
	name->c_function = member(reader, member(reader, entry, RUBY_METHOD_DEFINITION),
				  RUBY_DEFINITION_FUNCTION);
	name->function = intern(reader, NULL, 0);
	return true;
}

bool ruby_method_read(struct ruby_vm *vm, const struct callee *callee, struct method_name *name)
{
	struct reader reader = { vm, vm->recent, &name->witnesses, { 0 } };
	struct callee moved = *callee;

	*name = (struct method_name){ 0 };
	if (callee->entry) {
		/* That covers its class, definition, name and owner. */
		witness_object(&reader, callee->entry, RUBY_METHOD_OWNER);
		if (ruby_object_type(reader.memory, &moved.entry) != TYPE_METHOD_ENTRY)
			return false;
	}

	bool is_read = callee->iseq ? read_iseq(&reader, &moved, name)
				    : read_c_method(&reader, moved.entry, name);
	return is_read && hash_witnesses(&reader, name);
}
