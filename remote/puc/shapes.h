/* shapes.h - what each version of PUC Lua fixes about its heap, and so the size of each object.
 *
 * No function that is exported gives these away.  A census checks them as a whole: its sum must be
 * the VM's own total. */
#pragma once

#include "remote/lua/graph.h"
#include "remote/puc/objects.h"
#include "remote/target/space.h"

enum {
	PUC_THREAD_TOP = 16, /* an offset */
};

/* Members are offsets unless they are called a size, a tag or a mask.  0 if it has no such thing.
 */
struct puc_shape {
	uint8_t proto_tag, upvalue_tag;
	uint8_t proto_size, upvalue_size, upvalue_name_size;
	uint8_t upvalue_count; /* in a closure */

	/* A string is kept for ever if its mark has these bits. */
	uint8_t fixed_mask, fixed_bits;

	struct puc_userdata_shape {
		uint8_t size, length, metatable;
		uint8_t environment, value_tag, value, value_count, values;
	} userdata;

	struct puc_thread_shape {
		uint8_t size, call_size;
		uint8_t stack_limit; /* the stack's start follows it */
		uint8_t spare_slots; /* above the limit */
	} thread;

	struct puc_global_shape {
		uint16_t registry, total, strings;
		uint16_t buffer_size_at;
		int8_t debt_sign; /* The debt follows the total, and corrects it. */
		bool lists_strings_apart;
		struct {
			uint16_t start, end;
		} lists, roots;
	} global;
};

const struct puc_shape *puc_shape(struct puc_heap heap);

/* It sets the sizes, and whether the string is fixed. */
void puc_measure_string(struct puc_heap heap, addr_t string, struct lua_opened *opened);

uint64_t puc_table_size(struct puc_heap heap, const struct space *space,
			const struct puc_table *table);
uint64_t puc_proto_size(struct puc_heap heap, addr_t proto);

/* It charges `reach` for the calls that it counts. */

/* 0 if its stack makes no sense, as in one that has been freed. */
uint64_t puc_thread_size(struct puc_heap heap, addr_t state, struct lua_reach *reach);
