#include "base/mask.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define JOINERS "_-."

enum {
	DIGITS_IN_A_WORD_MAX = 3, /* as in "v2", "oauth2" and "sha256" */
	TOKEN_LENGTH = 12,        /* from here on, one digit makes a token */
	MIXED_TOKEN_LENGTH = 16,
	WORD_LENGTH_MAX = 31,
	EXTENSION_LENGTH_MAX = 5,
	ASCII_END = 128,
};

static size_t count(const char *text, size_t size, int (*is_counted)(int))
{
	size_t found = 0;

	for (size_t i = 0; i < size; i++)
		found += is_counted((unsigned char)text[i]) ? 1 : 0;
	return found;
}

static int is_plain(int character)
{
	return isalnum(character) || (character && strchr(JOINERS, character));
}

/* The rule.  Words are short, have few digits and keep to one case. */
static bool is_no_word(const char *text, size_t size)
{
	size_t digits = count(text, size, isdigit), capitals = count(text, size, isupper);
	bool is_mixed = capitals > size / 4 && capitals < size * 3 / 4;

	return size > WORD_LENGTH_MAX || digits > DIGITS_IN_A_WORD_MAX ||
	       (size && isdigit((unsigned char)text[0])) || (digits && size >= TOKEN_LENGTH) ||
	       (is_mixed && size >= MIXED_TOKEN_LENGTH);
}

static void append(char *masked, size_t size, const char *text, size_t length)
{
	size_t used = strlen(masked);

	snprintf(masked + used, size - used, "%.*s", (int)length, text);
}

/* Where a format such as ".json" begins; `size` if there is none. */
static size_t find_extension(const char *segment, size_t size)
{
	size_t start = size;

	while (start && size - start < EXTENSION_LENGTH_MAX &&
	       islower((unsigned char)segment[start - 1]))
		start--;
	if (start < 2 || start == size || segment[start - 1] != '.')
		return size;
	/* The end of a mail address is no format. */
	return memchr(segment, '@', size) || memchr(segment, '%', size) ? size : start - 1;
}

void mask_path(char *masked, size_t size, const char *path)
{
	masked[0] = '\0';
	for (const char *segment = path; *segment;) {
		size_t whole = strcspn(segment, "/");
		size_t stem = find_extension(segment, whole);
		bool is_data = count(segment, stem, is_plain) < stem || is_no_word(segment, stem);
		size_t end = segment[whole] ? whole + 1 : whole;
		size_t hidden = is_data ? stem : 0;

		if (is_data)
			append(masked, size, MASK_ID, strlen(MASK_ID));
		append(masked, size, segment + hidden, end - hidden);
		segment += end;
	}
}

static bool is_letter_or_digit(char character)
{
	return isalnum((unsigned char)character) || (unsigned char)character >= ASCII_END;
}

/* As in a mail address, or in encoded text. */
static int is_sign(int character)
{
	return character == '@' || character == '%' || character == '+';
}

/* A word is made of parts, with joiners or signs between them. */
static size_t word_length(const char *text)
{
	size_t length = 0;

	while (is_letter_or_digit(text[length]) || is_plain((unsigned char)text[length]) ||
	       (length && is_sign(text[length]) && is_letter_or_digit(text[length + 1])))
		length++;
	return length;
}

/* Of an IPv6 or hardware address, whose groups would each pass for a word.  0 if none starts. */
static size_t hex_address_length(const char *text)
{
	size_t length = strspn(text, DIGITS "abcdefABCDEF:");
	size_t colons = length - count(text, length, isxdigit);

	if (colons < 2 || is_letter_or_digit(text[length]))
		return 0;
	return count(text, length, isdigit) > DIGITS_IN_A_WORD_MAX ? length : 0;
}

/* A name joins more words than a path does, so the rule is asked about each part.  All that follows
 * the first such part goes too, as the later groups of a UUID or an IP address must. */
static size_t harmless_length(const char *word, size_t length)
{
	bool has_many_digits = count(word, length, isdigit) > DIGITS_IN_A_WORD_MAX;

	if (count(word, length, is_sign))
		return 0;
	for (size_t start = 0, size; start < length; start += size + 1) {
		for (size = 0; start + size < length && is_letter_or_digit(word[start + size]);)
			size++;

		size_t digits = count(word + start, size, isdigit);
		if ((digits && has_many_digits) ||
		    (digits < size && is_no_word(word + start, size)))
			return start;
	}
	return length;
}

/* The length of the next word or separator, and in `*kept` how much of that may be shown. */
static size_t next_piece(const char *text, size_t *kept)
{
	size_t address = hex_address_length(text), word = word_length(text);

	if (address) {
		*kept = 0;
		return address;
	}
	*kept = word ? harmless_length(text, word) : 1;
	return word ? word : 1;
}

void mask_name(char *masked, size_t size, const char *name)
{
	masked[0] = '\0';
	for (size_t length, kept; *name; name += length) {
		length = next_piece(name, &kept);
		append(masked, size, name, kept);
		if (kept < length)
			append(masked, size, MASK_ID, strlen(MASK_ID));
	}
}

bool mask_keeps_name(const char *name)
{
	for (size_t length, kept; *name; name += length) {
		length = next_piece(name, &kept);
		if (kept < length)
			return false;
	}
	return true;
}

bool mask_names_a_file(const char *text)
{
	const char *dot = strrchr(text, '.');
	size_t suffix = dot ? strspn(dot + 1, LOWER_CASE) : 0;

	if (text[0] == '/')
		return true;
	if (!suffix || strchr(text, '@'))
		return false;

	const char *rest = dot + 1 + suffix;
	return !rest[strspn(rest, DIGITS ":)")];
}

void mask_file(char *masked, size_t size, const char *file)
{
	if (mask_names_a_file(file))
		snprintf(masked, size, "%s", file);
	else
		mask_name(masked, size, file);
}
