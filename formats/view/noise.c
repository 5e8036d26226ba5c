#include "formats/view/noise.h"

#include <math.h>

#include "base/clock.h"

/* A bound on the chance that sampling alone marks anything in a whole view. */
#define FALSE_ALARM 0.01

/* Samples in quick succession catch the same request or the same collection, so a higher rate
 * soon stops adding knowledge.  Beyond the first few, one counts for each stretch of this length.
 */
#define INDEPENDENT_NS (10 * NS_PER_MS)
#define FREE_SAMPLES 200

/* A census counts everything, so any change in it is real. */
#define CENSUS_SAMPLES 1e18

#define LEAST_OF_WHOLE 0.005
#define LEAST_OF_HEAVIEST 2 /* After a stall, one sample may stand for a long time. */
#define LEAST_OF_SHARE 0.05
#define LEAST_OF_AMOUNT 0.10 /* Amounts also move with the speed of the machine. */

static struct noise_side measure(const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { .labels_only = true };
	double total = (double)profile_info(profile)->total, squares = 0, heaviest = 0;
	double scale = (double)profile_count_scale(profile);

	/* Samples differ in weight when the rate was lowered.  This is Kish's effective size. */
	while (profile_next(profile, &cursor)) {
		double amount = (double)cursor.sample.amount;
		double weight = amount * scale / fmax((double)cursor.sample.count, 1);

		squares += amount * weight;
		heaviest = fmax(heaviest, fmin(weight, amount));
	}

	double samples = squares > 0 ? total * total / squares : 0;
	if (profile_is_time(profile))
		samples = fmin(samples, FREE_SAMPLES + total / INDEPENDENT_NS);
	return (struct noise_side){ total, samples, heaviest };
}

static double part_of(const struct noise *noise, const struct noise_side *side, double value)
{
	double whole = noise->absolute ? fmax(noise->base.total, noise->main.total) : side->total;

	return whole > 0 ? value / whole : 0;
}

void noise_init(struct noise *noise, const struct profile *base, const struct profile *main,
		bool absolute, size_t comparisons)
{
	*noise = (struct noise){
		.base = measure(base),
		.main = measure(main),
		.absolute = absolute,
		/* Chance exceeds a surprise of s about exp(-s) of the time, at most. */
		.least_surprise = log(fmax((double)comparisons, 1) / FALSE_ALARM),
		.least_of_value = absolute ? LEAST_OF_AMOUNT : LEAST_OF_SHARE,
	};

	if (profile_is_heap(base) && profile_is_heap(main)) {
		noise->base.samples = noise->main.samples = CENSUS_SAMPLES;
		noise->least_of_value = 0;
		return;
	}

	double heaviest = fmax(part_of(noise, &noise->base, noise->base.heaviest),
			       part_of(noise, &noise->main, noise->main.heaviest));
	noise->least_of_whole = fmax(LEAST_OF_WHOLE, LEAST_OF_HEAVIEST * heaviest);
}

double noise_change(const struct noise *noise, int64_t base, int64_t main)
{
	return part_of(noise, &noise->main, (double)main) -
	       part_of(noise, &noise->base, (double)base);
}

/* What one sample stands for.  An empty side is taken to have been sampled like the other. */
static double sample_weight(const struct noise *noise, const struct noise_side *side)
{
	if (side->samples <= 0)
		side = side == &noise->base ? &noise->main : &noise->base;
	return side->samples > 0 ? part_of(noise, side, side->total) / side->samples : 1;
}

static double log_ratio_term(double seen, double expected)
{
	return seen > 0 && expected > 0 ? seen * log(seen / expected) : 0;
}

/* Per sample.  A share's count is binomial, and an amount's is taken to be Poisson. */
static double surprise_at(const struct noise *noise, double seen, double expected)
{
	double of_rest = noise->absolute ? 0 : log_ratio_term(1 - seen, 1 - expected);

	return log_ratio_term(seen, expected) + of_rest;
}

bool noise_is_exceeded(const struct noise *noise, int64_t base, int64_t main)
{
	double before = part_of(noise, &noise->base, (double)base);
	double after = part_of(noise, &noise->main, (double)main);
	double change = fabs(after - before);

	if (change < noise->least_of_whole || change < noise->least_of_value * fmax(before, after))
		return false;

	/* If nothing has changed, both sides estimate one value.  This is the likelihood-ratio
	 * test of that, which also holds for a few samples and for runs of unequal length. */
	double base_weight = sample_weight(noise, &noise->base);
	double main_weight = sample_weight(noise, &noise->main);
	double common = (before * main_weight + after * base_weight) / (base_weight + main_weight);
	double surprise = surprise_at(noise, before, common) / base_weight +
			  surprise_at(noise, after, common) / main_weight;
	return surprise > noise->least_surprise;
}
