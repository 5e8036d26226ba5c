/* trace.h - finding the trace that some machine code belongs to. */
#pragma once

#include "remote/luajit/vm.h"

/* The machine code of a trace; empty if that is no trace. */
struct addr_range lj_trace_mcode(struct lj_heap heap, addr_t trace);

/* Numbers of traces are below this. */
uint32_t lj_trace_slots(struct lj_heap heap, addr_t g);

/* The trace with that number, or 0. */
addr_t lj_trace_by_number(struct lj_heap heap, addr_t g, uint32_t number);

/* 0 if no trace of `g` holds `address`. */
addr_t lj_trace_at(struct luajit *lj, struct memory *memory, addr_t g, addr_t address);

/* After lj_trace_at: whether `address` shares a mapping with traces, as their exit stubs do. */
bool lj_is_among_traces(struct luajit *lj, struct memory *memory, addr_t g, addr_t address);
