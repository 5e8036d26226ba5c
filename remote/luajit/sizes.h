/* sizes.h - how many bytes LuaJIT counts for each kind of object. */
#pragma once

#include "remote/luajit/snapshot.h"

struct lj_buffer {
	addr_t position, end, start, thread;
};

uint64_t lj_string_size(struct lj_heap heap, addr_t string);
uint64_t lj_table_size(struct lj_heap heap, addr_t address, const struct lj_table *table);
uint64_t lj_function_size(struct lj_heap heap, const struct lj_function *function);
uint64_t lj_upvalue_size(struct lj_heap heap);
uint64_t lj_thread_size(struct lj_heap heap, addr_t thread);
uint64_t lj_trace_size(struct lj_heap heap, const struct lj_trace *trace);

/* With its bytes, if it is a string buffer. */
uint64_t lj_userdata_size(struct lj_heap heap, addr_t userdata);

/* `c_types` is the FFI's state. */
uint64_t lj_cdata_size(struct lj_heap heap, addr_t cdata, addr_t c_types);
uint64_t lj_c_types_size(struct lj_heap heap, addr_t c_types);
