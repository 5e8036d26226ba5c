#include "src/sampling/collector_check.h"

#include <math.h>

struct measured_function {
	uint64_t function;

	double amounts[MEASURE_COUNT];
};

void collector_check_init(struct collector_check *check)
{
	*check = (struct collector_check){ .functions =
						   TABLE_OF(struct measured_function, amounts) };
}

void collector_check_deinit(struct collector_check *check)
{
	table_deinit(&check->functions);
}

void collector_check_add(struct collector_check *check, uint32_t function,
			 enum allocation_measure measure, double amount)
{
	struct measured_function key = { .function = function };
	struct measured_function *measured = table_get_or_add(&check->functions, &key);

	measured->amounts[measure] += amount;
	check->totals[measure] += amount;
}

/* The largest gap, and not their sum, which chance alone makes large among many functions. */
static double largest_gap(const struct collector_check *check, enum allocation_measure one,
			  enum allocation_measure other)
{
	double largest = 0;

	for (uint32_t id = 1; id <= check->functions.count; id++) {
		const struct measured_function *measured = table_at(&check->functions, id);
		double share = measured->amounts[one] / check->totals[one];
		double other_share = measured->amounts[other] / check->totals[other];

		largest = fmax(largest, fabs(share - other_share));
	}
	return largest;
}

/* Growth is seen all the time, so it shows what the collector misses.  During a cycle the collector
 * points at the very function, so it shows how far the window blurs one into the next. */
struct share_errors collector_check_errors(const struct collector_check *check)
{
	if (check->totals[MEASURE_COLLECTOR] <= 0 || check->totals[MEASURE_GROWTH_IN_CYCLE] <= 0)
		return (struct share_errors){ 0 };
	return (struct share_errors){
		.of_collector = largest_gap(check, MEASURE_GROWTH_IN_CYCLE, MEASURE_GROWTH),
		.of_window = largest_gap(check, MEASURE_GROWTH_IN_CYCLE, MEASURE_COLLECTOR),
	};
}
