/* method.h - the name of a method or block, the same on every version of Ruby. */
#pragma once

#include "remote/ruby/lines.h"

enum {
	WITNESS_MAX = 6,
	WITNESS_SIZE_MAX = 96,
	METHOD_BATCH_MAX = 64,
};

/* Pieces of the target's memory that a name was made from, and their hash. */
struct witnesses {
	addr_t address[WITNESS_MAX];
	uint8_t size[WITNESS_MAX];
	uint8_t count;
	uint8_t object_count; /* The first ones are objects, which start with their flags. */
	uint8_t struct_count; /* Up to here they are Ruby's structs, and the rest are texts. */
	bool provisional;     /* the name may improve although none of them changes */
	uint32_t checks;
	uint64_t hash, struct_hash;
};

/* What a frame runs. */
struct callee {
	addr_t iseq;  /* 0 for a C method */
	addr_t entry; /* the method entry; 0 outside methods */
	bool defined_by_block;
	unsigned depth; /* of environments between the frame and that method's */
};

struct method_name {
	struct function *function;
	struct line_table lines;
	addr_t c_function;
	struct witnesses witnesses;
	struct lease lease; /* from when they last agreed */
};

bool ruby_method_read(struct ruby_vm *vm, const struct callee *callee, struct method_name *name);

/* Renews the lease of each name whose objects are still those that it was read from. */
void ruby_methods_check(const struct ruby_vm *vm, struct method_name *const *names, size_t count);
