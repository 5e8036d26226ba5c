#include "formats/folded.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define DOS_END_OF_FILE "\x1a"

struct span {
	const char *start, *end;
};

struct reader {
	struct import *import;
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

/* Digits, which may be followed by ".0". */
static bool parse_count(struct span word, int64_t *count)
{
	const char *next = word.start;

	for (*count = 0; next < word.end && isdigit((unsigned char)*next); next++)
		if (__builtin_mul_overflow(*count, 10, count) ||
		    __builtin_add_overflow(*count, *next - '0', count))
			return false;
	if (next == word.start)
		return false;
	/* Three zeroes might be a thousand. */
	if (next < word.end && *next == '.' && word.end - next != sizeof ".000" - 1)
		while (++next < word.end && *next == '0')
			;
	return next == word.end;
}

static const char *name_of(struct import *import, struct span frame)
{
	AUTO(free) char *name = xmalloc(length_of(frame));
	size_t length = 0;

	while (frame.start < frame.end) {
		bool separator = length_of(frame) >= 4 && !memcmp(frame.start, "\\x3b", 4);

		name[length++] = separator ? ';' : *frame.start;
		frame.start += separator ? 4 : 1;
	}
	return import_text(import, name, length);
}

static uint32_t location_of(struct reader *reader, struct span frame)
{
	const char *name = name_of(reader->import, frame);
	size_t index = strpool_index(name);

	VEC_RESERVE(reader->locations, index + 1);
	if (!reader->locations.items[index]) {
		struct profile_function function = { .kind = import_guess_kind(name, ""),
						     .name = name };
		struct profile_location location = { .function = import_function(reader->import,
										 &function) };

		reader->locations.items[index] =
			profile_add_location(reader->import->profile, &location);
	}
	return reader->locations.items[index];
}

static bool reject_line(struct span line, struct span word, struct err *err)
{
	int shown = (int)MIN(length_of(word), 40);

	if (word.start > line.start && (isdigit((unsigned char)*word.start) || *word.start == '-'))
		err_set(err, "the count '%.*s' is not a plain whole number of samples", shown,
			word.start);
	else
		err_set(err, "it ends in '%.*s', not in a count", shown, word.end - shown);
	return err_hint(err, "lspy reads pprof, and folded text such as `main;work;leaf 12`; "
			     "is this something else, or cut short?");
}

static bool read_line(struct reader *reader, struct span line, struct err *err)
{
	struct span word = { line.end, line.end };
	int64_t count;

	while (word.start > line.start && !blank_at((struct span){ line.start, word.start }, true))
		word.start--;

	/* "#<Class:Cart>#build 3" is a stack, and "# run 3" a comment. */
	bool counted = parse_count(word, &count);
	if (line.start == line.end ||
	    (*line.start == '#' &&
	     (!counted || blank_at((struct span){ line.start + 1, line.end }, false))))
		return true;
	if (!counted)
		return reject_line(line, word, err);

	reader->stack.count = 0;
	for (const char *end = word.start; end > line.start;) {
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
	return import_sample(reader->import, &sample, err);
}

static void reader_guard(struct reader *reader)
{
	free(reader->stack.items);
	free(reader->locations.items);
}

bool folded_read(struct import *import, const char *text, size_t size, struct err *err)
{
	static const struct profile_info info = { .type = "samples", .unit = "count", .period = 1 };
	AUTO(reader) struct reader reader = { .import = import };
	const char *end = text + size;

	if (!import_begin(import, &info, err))
		return false;
	for (size_t number = 1; text < end; number++) {
		struct span line = { text, text };

		while (line.end < end && *line.end != '\n' && *line.end != '\r')
			line.end++;
		if (!read_line(&reader, trimmed(line), err))
			return err_prefix(err, "line %zu", number);
		text = line.end;
		text += text < end && *text == '\r';
		text += text < end && *text == '\n';
	}
	return true;
}
