/* active_record.c - the SQL statement that Active Record is running. */
#include <sys/param.h>

#include "base/sql.h"
#include "remote/hosts/framework.h"
#include "remote/ruby/locals.h"

/* Its second argument is a hash that is new for each run of a statement. */
#define INSTRUMENT "ActiveSupport::Notifications::Instrumenter#instrument"

enum {
	SQL_READ_MAX = 16384,
	PAYLOAD_ARGUMENT = 1,
	LONG_STRING_LENGTH = 16, /* offset */
};

/* Its receiver is the connection, and its first argument the statement. */
static const char *const landmarks[LANDMARKS_MAX] = {
	"ActiveRecord::ConnectionAdapters::AbstractAdapter#log",
};

static bool is_postgresql(struct ruby_vm *vm, uint64_t connection)
{
	struct ruby_text class;

	return ruby_value_class_name(vm, connection, &class) &&
	       ruby_text_is(&class, "ActiveRecord::ConnectionAdapters::PostgreSQLAdapter");
}

static bool set_query(struct ruby_vm *vm, const struct walk *walk, const struct script_frame *log,
		      struct labels *labels)
{
	char text[SQL_READ_MAX], masked[LABEL_QUERY_SIZE];
	struct ruby_text string;
	uint64_t sql = ruby_locals_first_argument(vm, walk, log);

	if (ruby_object_type(vm->recent, &sql) != TYPE_STRING ||
	    !ruby_object_text(vm, vm->recent, sql, &string))
		return false;

	uint64_t length = string.size < sizeof string.bytes
				  ? string.size
				  : mem_pointer(vm->recent, sql + LONG_STRING_LENGTH);
	struct sql_source source = { text, MIN(length, sizeof text), length > sizeof text,
				     is_postgresql(vm, ruby_locals_self(vm, walk, log)) };
	if (!mem_read(vm->recent, string.source, text, source.length))
		return false;
	sql_mask(masked, sizeof masked, &source);
	labels_set(labels, LABEL_QUERY, masked);
	return true;
}

/* 0 unless `log` has got as far as that call. */
static uint64_t find_payload(struct ruby_vm *vm, const struct walk *walk, const struct stack *stack,
			     const struct script_frame *log)
{
	const struct script_frame *found = NULL;

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, &vm->base, &cursor) &&
						&walk->script.items[cursor.index] != log;) {
		const struct function *function = stack->script.items[cursor.index].function;

		if (function && !strcmp(function->name, INSTRUMENT))
			found = &walk->script.items[cursor.index];
	}
	return found && found->position ? ruby_locals_at(vm, walk, found, PAYLOAD_ARGUMENT) : 0;
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];

	if (!walk->in.requests.follows)
		return NAMING_DONE;
	framework_find(host, landmarks, walk, stack, frames);
	if (!frames[0] || !set_query(vm, walk, frames[0], &stack->labels))
		return NAMING_DONE;
	stack->query_run = (struct query_run){ find_payload(vm, walk, stack, frames[0]),
					       vm->notes.gc.major_epoch };
	return framework_conclude(host, walk);
}

const struct host_kind active_record_host = FRAMEWORK_HOST("Active Record", label);
