/* names.h - naming native code from its binary. */
#pragma once

#include "remote/target/catalog.h"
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

/* From symbols alone, which is quick: one function, without a file or line.  Valid until the next
 * call.  `root` is the prefix of the target's paths. */
const struct native_name *native_name_at(struct catalog *catalog, const struct module *module,
					 const char *root, addr_t address);

/* From DWARF, for an address of the file that native_name_at() has named; NULL if there is none.
 * The first call for a binary may take long, so keep it out of the sampling loop. */
const struct native_name *native_sources_at(struct catalog *catalog, struct binary *binary,
					    addr_t file_address);

/* The build id of the next file that would give DWARF to a binary that has been seen in a stack:
 * its debug file, and then the one that this shares with others.  NULL if there is none. */
const char *native_names_lacking_build_id(const struct binary *binary);

/* Gives the binary that file.  False if `fd` is another; the caller keeps `fd`. */
bool native_names_adopt(struct binary *binary, int fd);
