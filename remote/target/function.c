#include "remote/target/function.h"

#include <string.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "base/strpool.h"
#include "base/table.h"
#include "base/text.h"

/* Bounds what a target that makes ever-new code can cost. */
enum {
	TABLE_BYTES_MAX = 16 << 20,
	TEXT_LENGTH_MAX = 2048,
};

/* Texts are interned, so equal functions have equal bytes. */
struct identity {
	const char *name, *file;
	uint64_t variant;
	int32_t first_line;
	uint32_t kind;
};

struct entry {
	struct function function;
	const char *untagged_name;
	struct entry *next; /* among the Lua functions with that name */
	struct entry *prev;
};

struct namesakes {
	const char *name;
	struct entry *list;
	bool are_tagged;
};

struct functions {
	struct table identities; /* in the order of by_id */
	VEC(struct entry *) by_id;
	struct table namesakes;
	struct strpool texts;
	bool overflowed;
};

struct functions *functions_create(void)
{
	struct functions *functions = xcalloc(1, sizeof *functions);

	functions->identities = TABLE_OF_KEYS(struct identity);
	functions->namesakes = TABLE_OF(struct namesakes, list);
	return functions;
}

void functions_destroy(struct functions *functions)
{
	if (!functions)
		return;
	for (size_t i = 0; i < functions->by_id.count; i++)
		free(functions->by_id.items[i]);
	table_deinit(&functions->identities);
	free(functions->by_id.items);
	table_deinit(&functions->namesakes);
	strpool_deinit(&functions->texts);
	free(functions);
}

static bool is_full(const struct functions *functions)
{
	return functions->texts.bytes + table_bytes(&functions->identities) +
		       functions->by_id.count * sizeof(struct entry) >
	       TABLE_BYTES_MAX;
}

/* Unless `may_add`, a new text gives NULL. */
static const char *intern_text(struct functions *functions, const char *text, bool may_add)
{
	if (!text)
		return NULL;

	AUTO(free) char *escaped = text_escape(text, strnlen(text, TEXT_LENGTH_MAX));
	return may_add ? strpool_intern(&functions->texts, escaped)
		       : strpool_find(&functions->texts, escaped);
}

static void add_tag(struct functions *functions, struct entry *entry)
{
	AUTO(free)
	char *tagged = xasprintf("%s #%06x", entry->untagged_name, function_tag(&entry->function));

	entry->function.name = strpool_intern(&functions->texts, tagged);
}

static struct namesakes *namesakes_of(struct functions *functions, const struct entry *entry)
{
	struct namesakes wanted = { .name = entry->untagged_name };

	return table_get_or_add(&functions->namesakes, &wanted);
}

static void leave_namesakes(struct functions *functions, struct entry *entry)
{
	struct namesakes *namesakes = namesakes_of(functions, entry);

	*(entry->prev ? &entry->prev->next : &namesakes->list) = entry->next;
	if (entry->next)
		entry->next->prev = entry->prev;
	if (namesakes->list && !namesakes->list->next) {
		namesakes->list->function.name = namesakes->name;
		namesakes->are_tagged = false;
	}
}

static void join_namesakes(struct functions *functions, struct entry *entry)
{
	struct namesakes *namesakes = namesakes_of(functions, entry);

	entry->prev = NULL;
	entry->next = namesakes->list;
	if (entry->next)
		entry->next->prev = entry;
	namesakes->list = entry;
	if (namesakes->are_tagged) {
		add_tag(functions, entry);
	} else if (entry->next &&
		   function_tag(&entry->next->function) != function_tag(&entry->function)) {
		namesakes->are_tagged = true;
		for (struct entry *each = namesakes->list; each; each = each->next)
			add_tag(functions, each);
	}
}

/* `name` is interned. */
static void set_name(struct functions *functions, struct entry *entry, const char *name)
{
	bool may_be_tagged = entry->function.kind == FUNCTION_LUA && entry->function.file;

	if (may_be_tagged && entry->untagged_name)
		leave_namesakes(functions, entry);
	entry->untagged_name = entry->function.name = name;
	if (may_be_tagged)
		join_namesakes(functions, entry);
}

static struct function *intern(struct functions *functions, const struct function *wanted,
			       bool may_add)
{
	struct identity identity = {
		.name = intern_text(functions, wanted->name, may_add),
		.file = intern_text(functions, wanted->file, may_add),
		.variant = wanted->variant,
		.first_line = wanted->first_line,
		.kind = wanted->kind,
	};
	uint32_t known = table_find(&functions->identities, &identity);

	if (known || !may_add)
		return known ? &functions->by_id.items[known - 1]->function : NULL;

	struct entry *entry = xcalloc(1, sizeof *entry);
	entry->function = (struct function){
		.kind = wanted->kind,
		.mangled = intern_text(functions, wanted->mangled, true),
		.file = identity.file,
		.first_line = wanted->first_line,
		.variant = wanted->variant,
		.place = wanted->place,
		.id = (uint32_t)functions->by_id.count,
	};
	set_name(functions, entry, identity.name);
	table_add(&functions->identities, &identity);
	*VEC_PUSH(functions->by_id) = entry;
	return &entry->function;
}

struct function *functions_marker(struct functions *functions, const char *name)
{
	return intern(functions, &(struct function){ .kind = FUNCTION_MARKER, .name = name }, true);
}

struct function *functions_intern(struct functions *functions, const struct function *wanted)
{
	struct function *function = intern(functions, wanted, !is_full(functions));

	if (function)
		return function;
	functions->overflowed = true;
	return functions_marker(functions, "[too many functions]");
}

bool function_name_beats(const char *name, int rank, const char *other, int other_rank)
{
	if (rank != other_rank)
		return rank > other_rank;

	size_t length = strlen(name), other_length = strlen(other);
	if (length != other_length)
		return length < other_length;
	return strcmp(name, other) < 0;
}

void functions_offer_name(struct functions *functions, struct function *function, const char *name,
			  int rank)
{
	struct entry *entry = CONTAINER_OF(function, struct entry, function);

	if (function->kind == FUNCTION_MARKER || is_full(functions) ||
	    !function_name_beats(name, rank, entry->untagged_name, function->name_rank))
		return;
	set_name(functions, entry, intern_text(functions, name, true));
	function->name_rank = rank;
}

size_t functions_count(const struct functions *functions)
{
	return functions->by_id.count;
}

const struct function *functions_at(const struct functions *functions, uint32_t id)
{
	return &functions->by_id.items[id]->function;
}

bool functions_overflowed(const struct functions *functions)
{
	return functions->overflowed;
}
