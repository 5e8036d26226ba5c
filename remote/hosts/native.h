/* native.h - for hosts that are written in C: finding their binaries, and their offsets in those.
 */
#pragma once

#include "extract/code/pattern.h"
#include "remote/host.h"

/* The module that defines `name`, or NULL.  `*address` gets the symbol's, in the process. */
const struct module *host_find_symbol(const struct host *host, const char *name, addr_t *address);

/* The code of a function, in the process; empty if there is none. */
struct addr_range host_find_function(const struct host *host, const char *name);

/* Applies each rule to the module that defines its function.  Then it demands the first `required`
 * of the layout's fields, and names the one that is missing. */
bool host_extract(const struct host *host, const struct rule *rules, size_t count,
		  struct layout *layout, size_t required, struct err *err);

static inline addr_t host_field(const struct layout *layout, size_t field)
{
	return (addr_t)layout->value[field];
}
