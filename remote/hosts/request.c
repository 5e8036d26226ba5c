#include "remote/hosts/request.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

#define ID ":id"

enum {
	DIGITS_IN_A_WORD_MAX = 3, /* as in "v2", "oauth2" and "sha256" */
	TOKEN_LENGTH = 12,        /* from here on, one digit makes a token */
	MIXED_TOKEN_LENGTH = 16,
	WORD_LENGTH_MAX = 31,
	EXTENSION_LENGTH_MAX = 5,
};

void request_set_method(struct labels *labels, const char *method, size_t size)
{
	static const char *const methods[] = {
		"GET",     "POST",     "PUT",       "DELETE", "HEAD", "PATCH", "OPTIONS", "TRACE",
		"CONNECT", "PROPFIND", "PROPPATCH", "MKCOL",  "COPY", "MOVE",  "LOCK",    "UNLOCK",
	};

	labels_set(labels, LABEL_METHOD, size ? LABEL_OTHER : "");
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (size == strlen(methods[i]) && !memcmp(method, methods[i], size))
			labels_set(labels, LABEL_METHOD, methods[i]);
}

/* Words have few digits and keep to one case.  Addresses and encoded text have other signs. */
static bool may_be_data(const char *text, size_t size)
{
	size_t digits = 0, capitals = 0;

	for (size_t i = 0; i < size; i++) {
		unsigned char character = (unsigned char)text[i];

		if (!isalnum(character) && character != '_' && character != '-' && character != '.')
			return true;
		digits += isdigit(character) ? 1 : 0;
		capitals += isupper(character) ? 1 : 0;
	}

	bool is_mixed = capitals > size / 4 && capitals < size * 3 / 4;
	return size > WORD_LENGTH_MAX || digits > DIGITS_IN_A_WORD_MAX ||
	       (size && isdigit((unsigned char)text[0])) || (digits && size >= TOKEN_LENGTH) ||
	       (is_mixed && size >= MIXED_TOKEN_LENGTH);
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

void request_set_path(struct labels *labels, const char *path, size_t size)
{
	char input[REQUEST_PATH_MAX + 1], output[sizeof ID * REQUEST_PATH_MAX] = "";
	size_t length = 0;

	snprintf(input, sizeof input, "%.*s", (int)MIN(size, REQUEST_PATH_MAX), path);
	input[strcspn(input, "?#;")] = '\0';
	for (const char *segment = input; *segment;) {
		size_t whole = strcspn(segment, "/");
		size_t stem = find_extension(segment, whole);
		bool is_data = may_be_data(segment, stem);
		size_t end = segment[whole] ? whole + 1 : whole;
		size_t kept = is_data ? stem : 0;

		length += (size_t)snprintf(output + length, sizeof output - length, "%s%.*s",
					   is_data ? ID : "", (int)(end - kept), segment + kept);
		segment += end;
	}
	labels_set(labels, LABEL_PATH, output);
}

void request_set_endpoint(struct labels *labels, const char *name, size_t size)
{
	char text[LABEL_VALUE_SIZE];

	snprintf(text, sizeof text, "%.*s", (int)MIN(size, sizeof text - 1), name);
	labels_set(labels, LABEL_ENDPOINT, text);
}
