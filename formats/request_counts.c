#include "formats/request_counts.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define FIRST_STEP_NS 1e5
#define GROWTH 1.05

static int32_t step_of(double ns)
{
	double step = log(fmax(ns, FIRST_STEP_NS) / FIRST_STEP_NS) / log(GROWTH);

	return (int32_t)lround(fmin(step, DURATION_STEPS - 1));
}

int32_t duration_step(int64_t ns)
{
	return step_of((double)ns);
}

int64_t duration_of_step(int32_t step)
{
	return llround(FIRST_STEP_NS * pow(GROWTH, step));
}

/* Three digits are enough to tell the steps apart. */
struct age_text request_age_text(int32_t step)
{
	double ms = (double)duration_of_step(step) / NS_PER_MS;
	int decimals = ms >= 100 ? 0 : ms >= 10 ? 1 : ms >= 1 ? 2 : 3;
	struct age_text age;

	snprintf(age.text, sizeof age.text, "%.*fms", decimals, ms);
	return age;
}

int32_t request_age_step(const char *text)
{
	char *unit;

	if (!text)
		return -1;

	double ms = strtod(text, &unit);
	return ms > 0 && !strcmp(unit, "ms") ? step_of(ms * NS_PER_MS) : -1;
}
