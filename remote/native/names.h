/* names.h - naming native code from its binary. */
#pragma once

#include "remote/catalog.h"
#include "remote/walk.h"

/* What is at one address: a function, after those that were inlined into it there. */
struct native_name {
	bool has_symbol;
	size_t count;
	struct native_source {
		struct function *function;
		int32_t line;
	} * sources;
};

/* Valid until the next call.  `root` is the prefix of the target's paths. */
const struct native_name *native_name_at(struct catalog *catalog, const struct module *module,
					 const char *root, addr_t address);

void native_names_destroy(struct native_names *names);
