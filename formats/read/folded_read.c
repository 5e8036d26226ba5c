#include "formats/read/import.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "formats/read/match.h"
#include "formats/read/names.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define DOS_END_OF_FILE "\x1a"

enum {
	GROUP_DIGITS = 3,
	NUMBER_LENGTH_MAX = 64,
};

struct span {
	const char *start, *end;
};

struct folded_count {
	int64_t whole, millionths;
	bool has_point;
	bool may_be_thousands; /* "1.250" is 1250 in much of the world */
};

/* What all the counts of a file show together.  All zeroes is the start. */
struct folded_survey {
	size_t counts, with_point, like_thousands, fractions;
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

/* Digits, with a point or without, and perhaps an exponent. */
static bool parse_count(struct span word, struct folded_count *count)
{
	const char *start = word.start, *end = word.end;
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

static void folded_survey_add(struct folded_survey *survey, const struct folded_count *count)
{
	survey->counts++;
	if (count->has_point)
		survey->with_point++;
	if (count->may_be_thousands)
		survey->like_thousands++;
	if (count->millionths)
		survey->fractions++;
}

/* Whether its points may stand between thousands, so that its counts cannot be known. */
static bool folded_survey_is_in_doubt(const struct folded_survey *survey)
{
	if (!survey->like_thousands || survey->like_thousands < survey->with_point)
		return false;
	/* A program that prints three decimals prints them on every line. */
	return survey->with_point < survey->counts || survey->counts == 1;
}

/* What the lines of a file have in common. */
struct layout {
	size_t stacks, stacks_with_two_counts;
	struct folded_survey counts[2]; /* the last of each line, and the one before it */
};

/* It reads one column of counts. */
struct reader {
	struct import *import;
	size_t column, columns; /* The last count of a line is column 0. */
	bool in_millionths, in_doubt;
	bool only_offers; /* It shows the functions to the matcher, and adds nothing. */
	VEC(uint32_t) stack;
	VEC(uint32_t) locations; /* by the index of a name in the import's pool */
};

static size_t length_of(struct span span)
{
	return (size_t)(span.end - span.start);
}

/* The length of the blank that `span` starts or ends with.  Joined files have marks inside. */
static size_t blank_at(struct span span, bool at_end)
{
	static const char *const blanks[] = { " ", "\t", BYTE_ORDER_MARK, NO_BREAK_SPACE,
					      DOS_END_OF_FILE };

	if (!length_of(span))
		return 0;

	/* Nearly every byte is plain, and this is asked of most. */
	char edge = at_end ? span.end[-1] : *span.start;
	if (edge > ' ' && edge <= '~')
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(blanks); i++) {
		size_t length = strlen(blanks[i]);

		if (length <= length_of(span) &&
		    !memcmp(at_end ? span.end - length : span.start, blanks[i], length))
			return length;
	}
	return 0;
}

static struct span trimmed(struct span span)
{
	size_t length;

	while ((length = blank_at(span, false)))
		span.start += length;
	while ((length = blank_at(span, true)))
		span.end -= length;
	return span;
}

/* Takes the last word off `line`. */
static struct span take_last_word(struct span *line)
{
	struct span word = { line->end, line->end };

	while (word.start > line->start &&
	       !blank_at((struct span){ line->start, word.start }, true))
		word.start--;
	*line = trimmed((struct span){ line->start, word.start });
	return word;
}

/* Takes the next line off `text`, and trims it. */
static struct span take_line(struct span *text)
{
	struct span line = { text->start, text->start };

	while (line.end < text->end && *line.end != '\n' && *line.end != '\r')
		line.end++;
	text->start = line.end;
	if (text->start < text->end && *text->start == '\r')
		text->start++;
	if (text->start < text->end && *text->start == '\n')
		text->start++;
	return trimmed(line);
}

/* "#<Class:Cart>#build 3" is a stack, and "# run 3" a comment. */
static bool is_blank_or_comment(struct span line)
{
	struct folded_count count;

	if (!length_of(line))
		return true;
	if (*line.start != '#')
		return false;
	return blank_at((struct span){ line.start + 1, line.end }, false) ||
	       !parse_count(take_last_word(&line), &count);
}

static struct layout survey(struct span text)
{
	struct layout layout = { 0 };

	while (length_of(text)) {
		struct span line = take_line(&text);
		struct folded_count count;

		if (is_blank_or_comment(line) || !parse_count(take_last_word(&line), &count))
			continue;
		layout.stacks++;
		folded_survey_add(&layout.counts[0], &count);
		if (parse_count(take_last_word(&line), &count) && length_of(line)) {
			layout.stacks_with_two_counts++;
			folded_survey_add(&layout.counts[1], &count);
		}
	}
	return layout;
}

static const char *name_of(struct import *import, struct span frame)
{
	if (!memchr(frame.start, '\\', length_of(frame)))
		return import_text(import, frame.start, length_of(frame));

	AUTO(free) char *name = xmalloc(length_of(frame));
	size_t length = 0;

	while (frame.start < frame.end) {
		bool separator = length_of(frame) >= 4 && !memcmp(frame.start, "\\x3b", 4);

		name[length++] = separator ? ';' : *frame.start;
		frame.start += separator ? 4 : 1;
	}
	return import_text(import, name, length);
}

static uint32_t add_location(struct reader *reader, const char *name)
{
	struct import *import = reader->import;
	struct profile_location location = { 0 };
	struct profile_function function = names_parse_folded(import, name, &location.line);

	if (reader->only_offers) {
		matcher_offer(import->matcher, &function);
		return UINT32_MAX;
	}
	if (import->matcher)
		matcher_apply(import->matcher, &function);
	location.function = import_function(import, &function);
	return profile_add_location(import->profile, &location);
}

static uint32_t location_of(struct reader *reader, struct span frame)
{
	const char *name = name_of(reader->import, frame);
	size_t index = strpool_index(name);

	VEC_RESERVE(reader->locations, index + 1);
	if (!reader->locations.items[index])
		reader->locations.items[index] = add_location(reader, name);
	return reader->locations.items[index];
}

static bool reject_line(struct span line, struct span word, struct err *err)
{
	int shown = (int)MIN(length_of(word), 40);

	if (word.start > line.start && (isdigit((unsigned char)*word.start) || *word.start == '-'))
		err_set(err, "the count '%.*s' is not a plain number of samples", shown,
			word.start);
	else
		err_set(err, "it ends in '%.*s', not in a count", shown, word.end - shown);
	return err_hint(err, "lspy reads pprof, and folded text such as `main;work;leaf 12`; "
			     "is this something else, or cut short?");
}

/* Takes the counts off `line`, and gives the value of the reader's column. */
static bool take_counts(const struct reader *reader, struct span *line, int64_t *value,
			struct err *err)
{
	for (size_t column = 0; column < reader->columns; column++) {
		struct span whole = *line, word = take_last_word(line);
		struct folded_count count;

		if (!parse_count(word, &count))
			return reject_line(whole, word, err);
		if (column != reader->column)
			continue;
		if (count.may_be_thousands && reader->in_doubt) {
			err_set(err,
				"the count '%.*s' may be a fraction, or have a point between "
				"thousands",
				(int)length_of(word), word.start);
			return err_hint(err,
					"take such points out, or give fractions a fourth decimal");
		}
		*value = count.whole;
		if (!reader->in_millionths)
			continue;
		if (count.whole >= INT64_MAX / PROFILE_MILLION - 1)
			return err_set(err, "its count is too large to stand beside fractions");
		*value = count.whole * PROFILE_MILLION + count.millionths;
	}
	return true;
}

static bool read_line(struct reader *reader, struct span line, struct err *err)
{
	int64_t count = 0;
	uint32_t number;

	if (is_blank_or_comment(line))
		return true;
	if (!take_counts(reader, &line, &count, err))
		return false;

	reader->stack.count = 0;
	for (const char *end = line.end; end > line.start;) {
		const char *separator = memrchr(line.start, ';', (size_t)(end - line.start));
		struct span frame =
			trimmed((struct span){ separator ? separator + 1 : line.start, end });

		if (length_of(frame)) {
			uint32_t location = location_of(reader, frame);

			*VEC_PUSH(reader->stack) = location;
		}
		end = separator ? separator : line.start;
	}

	struct profile_sample sample = {
		.locations = reader->stack.items,
		.depth = reader->stack.count,
		.count = count,
		.amount = count,
	};
	return reader->only_offers || import_sample(reader->import, &sample, &number, err);
}

static void reader_guard(struct reader *reader)
{
	free(reader->stack.items);
	free(reader->locations.items);
}

static bool read_lines(struct reader *reader, struct span text, struct err *err)
{
	for (size_t number = 1; length_of(text); number++)
		if (!read_line(reader, take_line(&text), err))
			return err_prefix(err, "line %zu", number);
	return true;
}

/* A line that is bad is reported when it is read for its samples. */
static void match_functions(const struct reader *model, struct span text)
{
	AUTO(reader) struct reader reader = *model;
	struct import *import = reader.import;

	reader.only_offers = true;
	matcher_begin(import->matcher);
	read_lines(&reader, text, &(struct err){ 0 });
	matcher_pair(import->matcher, import->is_base);
}

static bool read_column(struct import *import, struct span text, const struct layout *layout,
			size_t column, size_t columns, struct err *err)
{
	AUTO(reader)
	struct reader reader = {
		.import = import,
		.column = column,
		.columns = columns,
		.in_millionths = layout->counts[column].fractions > 0,
		.in_doubt = folded_survey_is_in_doubt(&layout->counts[column]),
	};
	struct profile_info info = {
		.type = "samples",
		.unit = reader.in_millionths ? PROFILE_MILLIONTHS : "count",
		.period = 1,
	};

	if (import->sample_type && strcmp(import->sample_type, info.type) != 0)
		return err_set_kind(err, ERR_USAGE,
				    "it is folded text, whose only sample type is 'samples'");
	if (!import_begin(import, &info, err))
		return false;
	if (import->matcher)
		match_functions(&reader, text);
	return read_lines(&reader, text, err);
}

bool folded_read(struct import *import, const char *text, size_t size, struct err *err)
{
	struct span whole = { text, text + size };
	struct layout layout = survey(whole);

	if (!layout.stacks || layout.stacks_with_two_counts < layout.stacks)
		return read_column(import, whole, &layout, 0, 1, err);
	if (!import->base) {
		err_set(err, "it has two counts on each line, so it is a comparison already");
		return err_hint(err, "give it alone, without --diff");
	}
	return read_column(import->base, whole, &layout, 1, 2, err) &&
	       read_column(import, whole, &layout, 0, 2, err);
}
