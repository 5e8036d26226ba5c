/* collector_check.h - whether samples in LuaJIT's collector stand for all that is allocated.
 *
 * The collector rests between two cycles, while more than half of all bytes are allocated.  That
 * does no harm if the program does the same then as during a cycle.  A program that repeats itself
 * exactly can fall into step with the cycle, and what runs only in the rest is missed. */
#pragma once

#include "base/table.h"

/* Three measures of what a function allocates.  Only their shares are compared. */
enum allocation_measure {
	MEASURE_COLLECTOR,       /* samples in the collector */
	MEASURE_GROWTH,          /* the heap's growth just before a sample */
	MEASURE_GROWTH_IN_CYCLE, /* that part of it which fell into a cycle */
	MEASURE_COUNT
};

struct collector_check {
	struct table functions;
	double totals[MEASURE_COUNT];
};

/* For each method, the most by which it has the share of one function wrong, from 0 to 1. */
struct share_errors {
	double of_collector, of_window;
};

void collector_check_init(struct collector_check *check);
void collector_check_deinit(struct collector_check *check);

void collector_check_add(struct collector_check *check, uint32_t function,
			 enum allocation_measure measure, double amount);

/* Both are 0 until each measure has seen something. */
struct share_errors collector_check_errors(const struct collector_check *check);
