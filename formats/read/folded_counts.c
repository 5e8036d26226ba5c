#include "formats/read/folded_counts.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/profile.h"

enum {
	GROUP_DIGITS = 3,
	NUMBER_LENGTH_MAX = 64,
};

/* Programs print very small and very large fractions so: "2.5e-05". */
static bool parse_with_exponent(const char *start, size_t length, struct folded_count *count)
{
	char text[NUMBER_LENGTH_MAX + 1] = "", *end;

	if (length > NUMBER_LENGTH_MAX)
		return false;
	memcpy(text, start, length);

	double value = strtod(text, &end);
	if (end != text + length || value >= (double)INT64_MAX)
		return false;
	*count = (struct folded_count){ .whole = (int64_t)value, .has_point = true };
	count->millionths = llround((value - floor(value)) * PROFILE_MILLION);
	return true;
}

bool folded_count_parse(const char *start, const char *end, struct folded_count *count)
{
	const char *next = start;

	*count = (struct folded_count){ 0 };
	for (; next < end && isdigit((unsigned char)*next); next++)
		if (__builtin_mul_overflow(count->whole, 10, &count->whole) ||
		    __builtin_add_overflow(count->whole, *next - '0', &count->whole))
			return false;
	if (next == start)
		return false;
	if (next < end && *next == '.') {
		count->has_point = true;
		count->may_be_thousands = end - (next + 1) == GROUP_DIGITS &&
					  next - start <= GROUP_DIGITS && *start != '0';

		int64_t place = PROFILE_MILLION;
		for (next++; next < end && isdigit((unsigned char)*next); next++) {
			place /= 10;
			count->millionths += place * (*next - '0');
		}
	}
	if (next < end && tolower((unsigned char)*next) == 'e')
		return parse_with_exponent(start, (size_t)(end - start), count);
	return next == end;
}

void folded_survey_add(struct folded_survey *survey, const struct folded_count *count)
{
	survey->counts++;
	if (count->has_point)
		survey->with_point++;
	if (count->may_be_thousands)
		survey->like_thousands++;
	if (count->millionths)
		survey->fractions++;
}

bool folded_survey_is_in_doubt(const struct folded_survey *survey)
{
	if (!survey->like_thousands || survey->like_thousands < survey->with_point)
		return false;
	/* A program that prints three decimals prints them on every line. */
	return survey->with_point < survey->counts || survey->counts == 1;
}
