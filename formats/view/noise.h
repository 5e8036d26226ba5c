/* noise.h - whether a difference between two profiles is more than chance.
 *
 * formats/write/web/noise.js repeats the test, for the samples that the page's filters leave. */
#pragma once

#include "formats/profile.h"

struct noise_side {
	double total;
	double samples;  /* how many of equal weight would give as exact a profile */
	double heaviest; /* the amount of one sample */
};

struct noise {
	struct noise_side base, main;
	bool absolute;         /* Amounts are compared, and not shares. */
	double least_surprise; /* the logarithm of the likelihood ratio that a change must reach */

	/* What it must also reach, as a part of the larger value and of the whole.  Two runs
	 * never do quite the same, and enough samples would prove as much. */
	double least_of_value, least_of_whole;
};

/* The more `comparisons` a view makes, the larger the largest change that chance brings. */
void noise_init(struct noise *noise, const struct profile *base, const struct profile *main,
		bool absolute, size_t comparisons);

/* As a part of the whole, from -1 to 1.  For amounts, the whole is the larger total. */
double noise_change(const struct noise *noise, int64_t base, int64_t main);

bool noise_is_exceeded(const struct noise *noise, int64_t base, int64_t main);
