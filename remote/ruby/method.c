#include "remote/ruby/method.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/mask.h"
#include "base/text.h"
#include "remote/ruby/collector.h"
#include "remote/ruby/label.h"
#include "remote/ruby/objects.h"

enum {
	FULL_CHECK_EVERY = 16,
	PARENT_REACH = 24, /* in words, behind the label */
	NESTED_EVALS_MAX = 8,
};

struct reader {
	struct ruby_vm *vm;
	struct memory *memory;
	struct witnesses *witnesses;
	struct ruby_text name;
	bool needs_file;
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

	for (size_t i = 0; i < MIN(witnesses->object_count, count_due(witnesses)); i++) {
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

		if (due && used + due <= filled)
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

static void append_label(struct reader *reader, struct label label)
{
	append_bytes(reader, label.bytes, label.size);
}

/* A name that the program may have put together from its data. */
static void append_made_name(struct reader *reader, struct label label)
{
	AUTO(free) char *name = xasprintf("%.*s", (int)label.size, label.bytes);
	char masked[sizeof reader->name.bytes];

	mask_name(masked, sizeof masked, name);
	append(reader, masked);
}

static struct label label_of(const struct ruby_text *text)
{
	return (struct label){ text->bytes, text->size };
}

static void append_class(struct reader *reader, addr_t class)
{
	bool is_module = ruby_object_type(reader->memory, &class) == TYPE_MODULE;
	struct ruby_text path;

	if (ruby_object_text(reader->vm, reader->memory, ruby_object_class_path(reader->vm, class),
			     &path)) {
		witness_text(reader, &path);
		append_label(reader, label_of(&path));
	} else {
		reader->witnesses->provisional = true;
		append(reader, is_module ? "#<Module>" : "#<Class>");
	}
}

/* The accessor may only have been caught at a bad moment, so it is asked again. */
static bool lacks_class_names(struct ruby_vm *vm)
{
	if (!vm->spells_classes) {
		addr_t class = mem_pointer(vm->recent, ruby_address(vm, RUBY_LATE_CLASS));
		addr_t path = ruby_object_class_path(vm, class);

		vm->spells_classes = ruby_object_type(vm->recent, &path) == TYPE_STRING;
	}
	return !vm->spells_classes;
}

/* "Class#" or "Class." */
static void append_owner(struct reader *reader, addr_t owner)
{
	if (lacks_class_names(reader->vm)) {
		reader->witnesses->provisional = true;
		return;
	}

	addr_t attached = ruby_object_attached(reader->vm, reader->memory, owner);
	if (!attached) {
		append_class(reader, owner);
		append(reader, "#");
		return;
	}

	enum object_type type = ruby_object_type(reader->memory, &attached);
	if (type == TYPE_CLASS || type == TYPE_MODULE) {
		append_class(reader, attached);
	} else {
		append(reader, "#<");
		append_class(reader, ruby_accessor_call(reader->vm, RUBY_CLASS_REAL, owner, 0));
		append(reader, ">");
	}
	append(reader, ".");
}

static addr_t member(const struct reader *reader, addr_t object, enum ruby_field field)
{
	return ruby_member(reader->vm, reader->memory, object, field);
}

/* Under the name that it was defined with, whatever alias it was called by. */
static bool append_method(struct reader *reader, addr_t entry, bool is_made)
{
	addr_t id =
		member(reader, member(reader, entry, RUBY_METHOD_DEFINITION), RUBY_DEFINITION_ID);
	struct ruby_text name;

	bool is_spelt = ruby_object_text(reader->vm, reader->memory,
					 ruby_object_id_string(reader->vm, id), &name);
	if (!is_spelt && reader->vm->spells_ids)
		return false;
	reader->witnesses->provisional |= !is_spelt;
	append_owner(reader, member(reader, entry, RUBY_METHOD_OWNER));
	if (is_spelt && is_made)
		append_made_name(reader, label_of(&name));
	else if (is_spelt)
		append_label(reader, label_of(&name));
	else
		append(reader, "<method>");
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
	return append_method(reader, callee->entry, true);
}

static bool read_label(const struct reader *reader, addr_t body, struct ruby_text *label)
{
	return ruby_object_text(reader->vm, reader->memory, member(reader, body, RUBY_BODY_LABEL),
				label);
}

/* The body of the code around it, which is the first iseq that it points at; 0 if there is none. */
static addr_t parent_of(const struct reader *reader, addr_t body)
{
	addr_t label = body + ruby_field(reader->vm, RUBY_BODY_LABEL);

	for (size_t i = 1; i <= PARENT_REACH; i++) {
		addr_t iseq = mem_pointer(reader->memory, label + i * sizeof iseq);

		if (ruby_object_type(reader->memory, &iseq) == TYPE_ISEQ)
			return member(reader, iseq, RUBY_ISEQ_BODY);
	}
	return 0;
}

/* Evaluated code has the label of the code that it was evaluated in, as it had until Ruby 3.3. */
static void inherit_label(const struct reader *reader, addr_t body, struct ruby_text *label)
{
	struct ruby_text outer;

	for (int level = 0; level < NESTED_EVALS_MAX; level++) {
		struct label base = ruby_label_base(label_of(label));

		if (!ruby_label_is_compiled(base))
			return;
		body = parent_of(reader, body);
		if (!read_label(reader, body, &outer))
			return;

		size_t kept = label->size - base.size;
		struct label added = kept ? ruby_label_base(label_of(&outer)) : label_of(&outer);
		label->size = MIN(kept + added.size, sizeof label->bytes);
		memcpy(label->bytes + kept, added.bytes, label->size - kept);
	}
}

static void append_template(struct reader *reader, const struct ruby_text *path)
{
	const char *slash = memrchr(path->bytes, '/', path->size);
	size_t start = slash ? (size_t)(slash + 1 - path->bytes) : 0;

	append_bytes(reader, path->bytes + start, path->size - start);
}

/* "(eval)", or "(eval at FILE:LINE)". */
static bool is_evaluated(const struct ruby_text *path)
{
	return path->size >= strlen("(eval") && !memcmp(path->bytes, "(eval", strlen("(eval"));
}

/* eval and ERB take any text for the name of the file. */
static struct ruby_text masked_path(const struct ruby_text *path)
{
	AUTO(free) char *text = xasprintf("%.*s", (int)path->size, path->bytes);
	struct ruby_text masked = *path;

	if (masked.size == sizeof masked.bytes)
		memcpy(masked.bytes + masked.size - strlen(TEXT_CUT), TEXT_CUT,
		       sizeof TEXT_CUT - 1);
	if (mask_names_a_file(text) || mask_keeps_name(text))
		return masked;
	mask_name(masked.bytes, sizeof masked.bytes, text);
	masked.size = strlen(masked.bytes);
	return masked;
}

/* A label is a prefix such as "block in ", and then the method's bare name.  Viewers merge
 * functions by name, so code that is in no method of its own needs its file too. */
static bool append_code(struct reader *reader, const struct callee *callee, addr_t body,
			const struct ruby_text *path)
{
	struct ruby_text label;

	if (!read_label(reader, body, &label))
		return false;
	witness_text(reader, &label);
	inherit_label(reader, body, &label);
	if (callee->defined_by_block)
		return append_block_method(reader, callee, &label);

	struct label base = ruby_label_base(label_of(&label));
	bool is_template = ruby_label_is_template(base), is_body = ruby_label_is_body(base);

	append_bytes(reader, label.bytes, label.size - base.size);
	if (is_template) {
		append_template(reader, path);
	} else {
		if (callee->entry && !is_body)
			append_owner(reader, member(reader, callee->entry, RUBY_METHOD_OWNER));
		if (is_evaluated(path))
			append_made_name(reader, base);
		else
			append_label(reader, base);
	}
	reader->needs_file = is_template || is_body;
	return true;
}

static struct function *intern(struct reader *reader, const struct ruby_text *path,
			       int32_t first_line)
{
	reader->name.size = ruby_label_drop_ids(reader->name.bytes, reader->name.size);
	if (reader->needs_file && path) {
		append(reader, " (");
		append_label(reader, label_of(path));
		append(reader, ")");
	}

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
	struct ruby_vm *vm = reader->vm;
	addr_t iseq = callee->iseq;
	struct ruby_text path;

	if ((ruby_object_type(reader->memory, &iseq) & 0xff) != TYPE_INTERNAL)
		return false;

	addr_t body = member(reader, iseq, RUBY_ISEQ_BODY);
	witness_object(reader, callee->iseq, RUBY_ISEQ_BODY);
	witness_struct(reader, body, ruby_field(vm, RUBY_BODY_LABEL) + 2 * sizeof(addr_t));
	if (!ruby_lines_are_known(vm)) {
		ruby_lines_probe(vm, reader->memory, body);
		reader->witnesses->provisional |= !ruby_lines_are_known(vm);
	}
	if (!ruby_lines_read_table(vm, reader->memory, body, &name->lines) ||
	    !ruby_object_path(vm, reader->memory, member(reader, body, RUBY_BODY_PATH), &path))
		return false;

	struct ruby_text shown = masked_path(&path);
	if (!append_code(reader, callee, body, &shown))
		return false;
	witness_text(reader, &path);

	int64_t first_line = (int64_t)member(reader, body, RUBY_BODY_FIRST_LINE);
	bool is_fixnum = ruby_field(vm, RUBY_FIRST_LINE_SIZE) == 8;
	name->function =
		intern(reader, &shown, (int32_t)(is_fixnum ? first_line >> 1 : first_line));
	return true;
}

static bool read_c_method(struct reader *reader, addr_t entry, struct method_name *name)
{
	if (!append_method(reader, entry, false))
		return false;
	name->c_function = member(reader, member(reader, entry, RUBY_METHOD_DEFINITION),
				  RUBY_DEFINITION_FUNCTION);
	name->function = intern(reader, NULL, 0);
	return true;
}

bool ruby_method_read(struct ruby_vm *vm, const struct callee *callee, struct method_name *name)
{
	struct reader reader = { vm, vm->recent, .witnesses = &name->witnesses };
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
