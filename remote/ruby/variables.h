/* variables.h - the names under which a Ruby program keeps its objects. */
#pragma once

#include "base/strpool.h"
#include "remote/ruby/calls.h"
#include "remote/ruby/id_table.h"
#include "remote/ruby/objects.h"

struct ruby_variables {
	ruby_variable_list all; /* of the last listing */

	struct ruby_calls *calls;
	addr_t list_ivars, take_ivar; /* a function, and the hook for it */
	struct {
		bool is_known;
		size_t pointer,
			offset; /* in the class itself if `pointer` is 0, or else behind that */
	} constants;
	struct cache spellings;
	struct strpool names;
};

/* The calls must have an emulator. */
void ruby_variables_init(struct ruby_variables *variables, struct ruby_calls *calls);
void ruby_variables_deinit(struct ruby_variables *variables);

/* With what looks like data masked.  NULL for an ID that has no name. */
const char *ruby_variables_name(struct ruby_variables *variables, uint64_t id);

/* For any other name that the program may have made at run time. */
const char *ruby_variables_mask(struct ruby_variables *variables, const struct ruby_text *name);

/* Each of these fills variables->all, with nothing if it cannot be read. */
void ruby_variables_list_globals(struct ruby_variables *variables);
void ruby_variables_list_constants(struct ruby_variables *variables, addr_t class);
void ruby_variables_list_ivars(struct ruby_variables *variables, addr_t object); /* and @@ ones */
void ruby_variables_list_locals(struct ruby_variables *variables, addr_t iseq, addr_t ep);
void ruby_variables_list_fiber_locals(struct ruby_variables *variables, addr_t context);
