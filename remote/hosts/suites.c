/* suites.c - the RSpec example or the Minitest test that is running, with its hooks. */
#include "base/text.h"
#include "remote/hosts/framework.h"
#include "remote/ruby/ivars.h"
#include "remote/ruby/locals.h"

enum landmark {
	RSPEC,
	MINITEST,
};

/* The receiver of each is the test. */
static const char *const landmarks[LANDMARKS_MAX] = {
	[RSPEC] = "RSpec::Core::Example#run",
	[MINITEST] = "Minitest::Test#run",
};

/* A long name loses its middle, since tests differ at its end. */
static void set_endpoint(struct labels *labels, const struct ruby_text *first, const char *between,
			 const struct ruby_text *second, const char *after)
{
	char name[LABEL_VALUE_SIZE];

	text_fit(name, sizeof name, "%.*s%s%.*s%s", (int)first->size, first->bytes, between,
		 (int)second->size, second->bytes, after);
	labels_set(labels, LABEL_ENDPOINT, name);
}

static void label_example(struct ruby_vm *vm, uint64_t example, struct labels *labels)
{
	uint64_t metadata = ruby_ivar(vm, example, "@metadata");
	struct ruby_text description, location;

	if (!ruby_value_text(vm, ruby_value_at(vm, metadata, "full_description"), &description) ||
	    !ruby_value_text(vm, ruby_value_at(vm, metadata, "location"), &location))
		return;
	/* One that has no description of its own ends in a space. */
	if (description.size && description.bytes[description.size - 1] == ' ')
		description.size--;
	set_endpoint(labels, &description, " (", &location, ")");
}

/* The class that `describe` makes is anonymous, and keeps its name in a variable. */
static bool read_group(struct ruby_vm *vm, uint64_t test, struct ruby_text *name)
{
	return ruby_value_class_name(vm, test, name) ||
	       ruby_value_text(vm,
			       ruby_ivar(vm, mem_pointer(vm->recent, test + OBJECT_CLASS), "@name"),
			       name);
}

static void label_test(struct ruby_vm *vm, uint64_t test, struct labels *labels)
{
	struct ruby_text group, method;

	if (!ruby_value_text(vm, ruby_ivar(vm, test, "@NAME"), &method))
		return;
	if (!read_group(vm, test, &group))
		group.size = 0;
	set_endpoint(labels, &group, group.size ? "#" : "", &method, "");
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	struct ruby_vm *vm = ruby_vm_of(host->vm);
	const struct script_frame *frames[LANDMARKS_MAX];

	framework_find(host, landmarks, walk, stack, frames);
	if (frames[RSPEC])
		label_example(vm, ruby_locals_self(vm, walk, frames[RSPEC]), &stack->labels);
	else if (frames[MINITEST])
		label_test(vm, ruby_locals_self(vm, walk, frames[MINITEST]), &stack->labels);
	else
		return NAMING_DONE;
	return framework_conclude(host, walk);
}

const struct host_kind suites_host = FRAMEWORK_HOST("RSpec and Minitest", label);
