/* Unwraps a file's bytes, and hands them to the reader that they are meant for. */
#include "formats/read/import.h"

#define ZLIB_CONST
#include <ctype.h>
#include <regex.h>
#include <string.h>
#include <sys/param.h>
#include <unistr.h>
#include <zlib.h>

#define GZIP_MAGIC "\x1f\x8b"
#define CONVERT_BACK "give the pprof file that it was made from"
#define UNPACK_FIRST "unpack it first; lspy reads only gzip"

#define FOLD_PERF "fold it first: perf script report stackcollapse > perf.folded"
#define FOLD_PERF_SCRIPT \
	"fold it first, with FlameGraph's script: stackcollapse-perf.pl FILE > perf.folded"
#define FOLD_STACKPROF "record with raw: true, then: stackprof --stackcollapse FILE > stacks.folded"
#define FOLD_RBSPY \
	"convert it first: rbspy report --format collapsed --input FILE --output rbspy.folded"
#define FOLD_SPEEDSCOPE                                                                     \
	"give the pprof file that it was made from; or fold its sampled profiles:\n"        \
	"jq -r '.shared.frames as $f | .profiles[] | [.samples, .weights] | transpose[] | " \
	"\"\\([$f[.[0][]].name] | join(\";\")) \\(.[1])\"' FILE > stacks.folded"

/* The root of a stack, or a Lua function, as lspy writes them in folded text. */
#define FOLDED_BY_LSPY "(^|\n)(_start;|_*clone3?;|\\[vm];)|<main> [(]|[.]lua:[0-9]+[)]"

enum {
	HEAD_SIZE = 4096, /* of a file, in which a pattern is looked for */
};

struct foreign_file {
	const char *magic, *what, *advice;
};

/* Text, whose `magic` is a regular expression.  These are tried first. */
static const struct foreign_file foreign_texts[] = {
	{ "^[{].*(\"[$]schema\" *: *\"[^\"]*speedscope|\"shared\" "
	  "*:[[:space:]]*[{][[:space:]]*\"frames\")",
	  "speedscope's JSON", FOLD_SPEEDSCOPE },
	{ "^[{][[:space:]]*\"version\" *:[^{]*\"mode\" *:[^{]*\"interval\"", "stackprof's JSON",
	  FOLD_STACKPROF },
	{ "^(#[^\n]*\n|\n)*[^;\n]* [0-9]+(/[0-9]+)? +([[][0-9]+] +)?[0-9]+[.][0-9]+: ",
	  "the output of perf script", FOLD_PERF_SCRIPT },
};

static const struct foreign_file foreign_files[] = {
	{ "\177ELF", "a program or a core file", "for a core file, use `lspy dump --core`" },
	{ "PERFILE2", "perf's own data", FOLD_PERF },
	{ "\4\10{", "a stackprof dump, or other data from Ruby's Marshal", FOLD_STACKPROF },
	{ "<?xml", "SVG or other XML", CONVERT_BACK },
	{ "<svg", "SVG", CONVERT_BACK },
	{ "<!DOCTYPE", "a web page", CONVERT_BACK },
	{ "<html", "a web page", CONVERT_BACK },
	{ "{\"", "JSON", CONVERT_BACK },
	{ "{\n", "JSON", CONVERT_BACK },
	{ "{\r", "JSON", CONVERT_BACK },
	{ "rbspy0", "rbspy's raw data", FOLD_RBSPY },
	{ "\x89PNG", "an image", CONVERT_BACK },
	{ "PK\3\4", "a zip archive", UNPACK_FIRST },
	{ "\3757zXZ", "packed with xz", UNPACK_FIRST },
	{ "\x28\xb5\x2f\xfd", "packed with zstd", UNPACK_FIRST },
	{ "BZh9", "packed with bzip2", UNPACK_FIRST },
	{ GZIP_MAGIC, "gzipped twice", "unpack it once with gunzip" },
};

struct bytes {
	uint8_t *items;
	size_t count;
};

static void bytes_guard(struct bytes *bytes)
{
	free(bytes->items);
}

static bool starts_with(const uint8_t *bytes, size_t size, const char *magic)
{
	return size >= strlen(magic) && !memcmp(bytes, magic, strlen(magic));
}

static bool inflate_all(z_stream *stream, struct bytes *out, struct err *err)
{
	for (size_t capacity = 0;;) {
		if (out->count > IMPORT_MAX_BYTES)
			return err_set(err, "too large: it unpacks to over %d MiB", IMPORT_MAX_MIB);
		if (out->count == capacity) {
			capacity = MIN(capacity * 4 + 65536, IMPORT_MAX_BYTES + 1);
			out->items = xreallocarray(out->items, capacity, 1);
		}
		stream->next_out = out->items + out->count;
		stream->avail_out = (uInt)(capacity - out->count);

		int status = inflate(stream, Z_NO_FLUSH);
		out->count = capacity - stream->avail_out;
		if (status == Z_STREAM_END) {
			/* Files that were joined with cat are one, as they are to gunzip. */
			if (!starts_with(stream->next_in, stream->avail_in, GZIP_MAGIC))
				return true;
			inflateReset(stream);
		} else if (status == Z_BUF_ERROR) {
			err_set(err, "truncated: the gzip data ends early");
			return err_hint(err, "was it still being written, or copied in part?");
		} else if (status != Z_OK) {
			return err_set(err, "damaged gzip data: %s",
				       stream->msg ? stream->msg : "");
		}
	}
}

static bool gunzip(const uint8_t *bytes, size_t size, struct bytes *out, struct err *err)
{
	z_stream stream = { .next_in = bytes, .avail_in = (uInt)size };

	if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK)
		out_of_memory();

	bool whole = inflate_all(&stream, out, err);
	inflateEnd(&stream);
	return whole;
}

/* PowerShell's ">" saves text as UTF-16.  iconv would need modules that a static build lacks.
 * The byte-order mark is left out, and so is an odd last byte. */
static void utf16_to_utf8(const uint8_t *bytes, size_t size, struct bytes *out)
{
	enum {
		BYTE_ORDER_MARK = 0xfeff,
		REPLACEMENT_CHARACTER = 0xfffd,
	};
	size_t count = size / sizeof(uint16_t);
	AUTO(free) uint16_t *units = xmemdup(bytes, size);
	const uint16_t *end = units + count;

	if (units[0] != BYTE_ORDER_MARK)
		swab(bytes, units, (ssize_t)size);

	/* The library refuses a whole text for one half of a surrogate pair. */
	for (const uint16_t *lone = u16_check(units, count); lone;
	     lone = u16_check(lone, (size_t)(end - lone)))
		units[lone - units] = REPLACEMENT_CHARACTER;

	out->items = u16_to_u8(units + 1, count - 1, NULL, &out->count);
	if (!out->items)
		out_of_memory();
}

/* pprof is full of small numbers from its first bytes on. */
static bool looks_binary(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < MIN(size, 256); i++)
		if (bytes[i] < '\t')
			return true;
	return false;
}

static bool is_utf16(const uint8_t *bytes, size_t size)
{
	return starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff");
}

static bool head_matches(const uint8_t *bytes, size_t size, const char *pattern)
{
	char head[HEAD_SIZE + 1] = "";
	regex_t compiled;

	if (size)
		memcpy(head, bytes, MIN(size, HEAD_SIZE));
	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
		out_of_memory();

	bool is_match = !regexec(&compiled, head, 0, NULL, 0);
	regfree(&compiled);
	return is_match;
}

static const struct foreign_file *find_foreign(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; !looks_binary(bytes, size) && i < ARRAY_SIZE(foreign_texts); i++)
		if (head_matches(bytes, size, foreign_texts[i].magic))
			return &foreign_texts[i];
	for (size_t i = 0; i < ARRAY_SIZE(foreign_files); i++)
		if (starts_with(bytes, size, foreign_files[i].magic))
			return &foreign_files[i];
	return NULL;
}

bool import_is_gzip(const uint8_t *bytes, size_t size)
{
	return starts_with(bytes, size, GZIP_MAGIC);
}

enum import_content import_sniff(const uint8_t *bytes, size_t size)
{
	if (find_foreign(bytes, size))
		return IMPORT_FOREIGN;
	return !is_utf16(bytes, size) && looks_binary(bytes, size) ? IMPORT_PPROF : IMPORT_TEXT;
}

/* A count that has lost its last digits is still a count.  lspy ends every line, but people and
 * other tools may not end the last. */
static bool check_last_line(struct import *import, const uint8_t *bytes, size_t size,
			    struct err *err)
{
	if (!isdigit(bytes[size - 1]))
		return true;
	if (head_matches(bytes, size, FOLDED_BY_LSPY)) {
		err_set(err, "truncated: its last line has no end, so its count may lack digits");
		return err_hint(err, "was it copied in part? If it is whole, add a newline");
	}
	import_comment(import, "a file's last line has no end, so it may have been cut short");
	return true;
}

bool import_bytes(struct import *import, const uint8_t *bytes, size_t size, struct err *err)
{
	AUTO(bytes) struct bytes unpacked = { 0 }, converted = { 0 };

	if (import_is_gzip(bytes, size)) {
		if (!gunzip(bytes, size, &unpacked, err))
			return false;
		bytes = unpacked.items;
		size = unpacked.count;
	}
	if (is_utf16(bytes, size)) {
		utf16_to_utf8(bytes, size, &converted);
		bytes = converted.items;
		size = converted.count;
	}
	if (!size)
		return err_set(err, "it is empty");

	const struct foreign_file *foreign = find_foreign(bytes, size);
	if (foreign) {
		err_set(err, "it is %s, not pprof or folded text", foreign->what);
		return err_hint(err, "%s", foreign->advice);
	}
	if (looks_binary(bytes, size))
		return pprof_read(import, bytes, size, err);
	return folded_read(import, (const char *)bytes, size, err) &&
	       check_last_line(import, bytes, size, err);
}
