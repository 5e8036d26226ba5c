#include "remote/ruby/label.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

enum {
	ADDRESS_DIGITS_MIN = 8,
	HASH_DIGITS_MIN = 13, /* Before Ruby 2.7, an object_id is this long too. */
	TIMESTAMP_DIGITS = 14,
};

static bool starts_with(struct label label, const char *start)
{
	return label.size >= strlen(start) && !memcmp(label.bytes, start, strlen(start));
}

static bool equals(struct label label, const char *text)
{
	return label.size == strlen(text) && starts_with(label, text);
}

static struct label skip(struct label label, size_t count)
{
	return (struct label){ label.bytes + count, label.size - count };
}

static size_t count_leading(struct label label, int (*is_wanted)(int))
{
	size_t count = 0;

	while (count < label.size && is_wanted((unsigned char)label.bytes[count]))
		count++;
	return count;
}

static size_t prefix_size(struct label label)
{
	static const char *const starts[] = { "block ", "rescue ", "ensure " };
	static const char end[] = " in ";
	const char *found = memmem(label.bytes, label.size, end, strlen(end));

	for (size_t i = 0; found && i < ARRAY_SIZE(starts); i++)
		if (starts_with(label, starts[i]))
			return (size_t)(found - label.bytes) + strlen(end);
	return 0;
}

struct label ruby_label_base(struct label label)
{
	for (size_t size = prefix_size(label); size; size = prefix_size(label))
		label = skip(label, size);
	return label;
}

bool ruby_label_is_body(struct label base)
{
	/* `<`, `<<` and `<=>` are methods. */
	return equals(base, "singleton class") ||
	       (starts_with(base, "<") && count_leading(skip(base, 1), isalpha));
}

bool ruby_label_is_compiled(struct label base)
{
	return equals(base, "<compiled>");
}

/* False unless `label` ends in `separator` and a number, which are then taken off. */
static bool cut_number(struct label *label, const char *separator)
{
	size_t end = label->size;

	while (end && isdigit((unsigned char)label->bytes[end - 1]))
		end--;
	if (end == label->size || end < strlen(separator) ||
	    !starts_with(skip(*label, end - strlen(separator)), separator))
		return false;
	label->size = end - strlen(separator);
	return true;
}

/* Tilt's is __tilt_THREAD, and that of Rails _PATH__HASH_OBJECTID. */
bool ruby_label_is_template(struct label base)
{
	if (!starts_with(base, "_") || !cut_number(&base, "_"))
		return false;
	return equals(base, "__tilt") || cut_number(&base, "__");
}

/* The size of an address such as ":0x000055d0c0ffee00" at the start of `rest`, or 0. */
static size_t address_size(struct label rest)
{
	size_t colon = starts_with(rest, ":") ? 1 : 0;

	if (!starts_with(skip(rest, colon), "0x"))
		return 0;

	size_t start = colon + strlen("0x");
	size_t digits = count_leading(skip(rest, start), isxdigit);
	return digits >= ADDRESS_DIGITS_MIN ? start + digits : 0;
}

/* A migration is named after the second in which it was written, which is the same everywhere. */
static bool is_hash(struct label number)
{
	bool is_timestamp = number.size == TIMESTAMP_DIGITS && starts_with(number, "20");

	return number.size >= HASH_DIGITS_MIN && !is_timestamp;
}

size_t ruby_label_drop_ids(char *name, size_t size)
{
	struct label rest = { name, size };
	size_t kept = 0;

	while (rest.size) {
		struct label number = { rest.bytes, count_leading(rest, isdigit) };
		size_t taken = address_size(rest);

		if (!taken && is_hash(number)) {
			taken = number.size;
			/* A hash that is negative has its sign turned into one more of these. */
			while (kept > 1 && name[kept - 1] == '_' && name[kept - 2] == '_')
				kept--;
			name[kept++] = 'N';
		} else if (!taken) {
			taken = number.size ? number.size : 1;
			memmove(name + kept, rest.bytes, taken);
			kept += taken;
		}
		rest = skip(rest, taken);
	}
	return kept;
}
