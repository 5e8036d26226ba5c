/* folded_counts.h - the numbers at the ends of the lines of folded text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct folded_count {
	int64_t whole, millionths;
	bool has_point;
	bool may_be_thousands; /* "1.250" is 1250 in much of the world */
};

/* Digits, with a point or without, and perhaps an exponent. */
bool folded_count_parse(const char *start, const char *end, struct folded_count *count);

/* What all the counts of a file show together.  All zeroes is the start. */
struct folded_survey {
	size_t counts, with_point, like_thousands, fractions;
};

void folded_survey_add(struct folded_survey *survey, const struct folded_count *count);

/* Whether its points may stand between thousands, so that its counts cannot be known. */
bool folded_survey_is_in_doubt(const struct folded_survey *survey);
