#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <string.h>
#include <zlib.h>

#include "base/hash.h"
#include "formats/read/import.h"
#include "formats/view/ranking.h"
#include "formats/write/format.h"
#include "tests/fuzz/import.h"

static uint64_t seed = 1;

static uint32_t random_below(size_t limit)
{
	seed = hash_word(seed, 0x5eed);
	return (uint32_t)((seed >> 20) % limit);
}

static const char *random_name(void)
{
	static const char *const names[] = {
		"main",      "Shop::Cart#total", "f (a.lua:1)", "[gc]",         "a;b",
		"caf\xe9\n", "<&\"]]>",          "\033[2J",     "\xe2\x82\xac", "operator()",
	};

	return names[random_below(ARRAY_SIZE(names))];
}

static struct profile *random_profile(size_t samples)
{
	struct profile *profile = profile_create(random_below(2), 1000);
	uint32_t mapping = profile_add_mapping(
		profile, &(struct profile_mapping){ 0x1000, 0x9000, 0, random_name(), "abcd" });
	uint32_t locations[24], stack[12];

	for (size_t i = 0; i < ARRAY_SIZE(locations); i++) {
		struct profile_function function = { .kind = random_below(4),
						     .name = random_name(),
						     .file = random_name(),
						     .first_line = random_below(3) };
		bool native = function.kind == PROFILE_NATIVE;
		bool compiled = !native && function.kind != PROFILE_MARKER && random_below(2);

		locations[i] = profile_add_location(
			profile,
			&(struct profile_location){ profile_add_function(profile, &function),
						    native ? mapping : 0, native ? 0x1000 + i : 0,
						    (int64_t)i, .compiled = compiled });
	}
	while (samples--) {
		struct profile_label labels[] = { { "thread_name", random_name() },
						  { "vm_state", random_name() } };
		struct profile_sample sample = { .locations = stack, .labels = labels };

		sample.depth = random_below(ARRAY_SIZE(stack));
		sample.label_count = random_below(3);
		sample.values = (const int64_t[]){ 1 + random_below(5), 1 + random_below(9000) };
		for (size_t i = 0; i < sample.depth; i++)
			stack[i] = locations[random_below(ARRAY_SIZE(locations))];
		profile_add_sample(profile, &sample);
	}
	profile_set_time(profile, 1700000000000000000, 5000000);
	profile_add_comment(profile, random_name());
	return profile;
}

static char *written(const char *format, const struct profile *profile, size_t *size)
{
	char *text;
	FILE *out = open_memstream(&text, size);

	format_named(format)->write(out, &(struct view){ .profile = profile, .unsliced = profile });
	fclose(out);
	return text;
}

static void equal_samples_are_summed_and_come_back(void **state __attribute__((unused)))
{
	AUTO(profile_destroy) struct profile *profile = profile_create(PROFILE_CPU, 10);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	struct profile_label label = { "tid", "7" };
	const uint32_t stack[] = { 3, 2, 1 };

	profile_add_sample(profile, &(struct profile_sample){ stack, 3, &label, 1,
							      .values = (int64_t[]){ 1, 10 } });
	profile_add_sample(profile, &(struct profile_sample){ stack, 3, NULL, 0,
							      .values = (int64_t[]){ 1, 10 } });
	size_t bytes = profile_bytes(profile);
	profile_add_sample(profile, &(struct profile_sample){ stack, 3, &label, 1,
							      .values = (int64_t[]){ 2, 25 } });

	assert_int_equal(profile_bytes(profile), bytes);
	assert_int_equal(profile_sample_count(profile), 2);
	assert_true(profile_next(profile, &cursor));
	assert_int_equal(cursor.sample.depth, 3);
	assert_memory_equal(cursor.sample.locations, stack, sizeof stack);
	assert_string_equal(profile_sample_label(&cursor.sample, "tid"), "7");
	assert_int_equal(cursor.sample.count, 3);
	assert_int_equal(cursor.sample.amount, 35);
}

static void a_profile_sums_any_number_of_values(void **state __attribute__((unused)))
{
	const struct profile_value_type types[] = { { "objects", "count" },
						    { "cpu", "nanoseconds" },
						    { "space", "bytes" } };
	AUTO(profile_destroy) struct profile *profile = profile_create_typed(types, 3, 1);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	AUTO(import) struct import import = { 0 };
	struct err err;
	size_t size;

	profile_add_values(profile, 0, 0, (int64_t[]){ 1, 20, 300 });
	profile_add_values(profile, 0, 0, (int64_t[]){ 4, 50, 600 });
	assert_true(profile_next(profile, &cursor));
	assert_memory_equal(cursor.sample.values, ((int64_t[]){ 5, 70, 900 }), 3 * sizeof(int64_t));

	/* The reader refuses a file whose samples and value types do not agree in number. */
	AUTO(free) char *file = written("pprof", profile, &size);
	assert_true(import_bytes(&import, (const uint8_t *)file, size, &err));
	assert_string_equal(profile_info(import.profile)->unit, "bytes");
	assert_int_equal(profile_info(import.profile)->total, 900);
}

static void every_format_survives_pprof(void **state __attribute__((unused)))
{
	for (int round = 0; round < 60; round++) {
		AUTO(profile_destroy) struct profile *profile = random_profile(random_below(60));
		AUTO(import) struct import import = { 0 };
		size_t size, size_after;
		struct err err;

		AUTO(free) char *stored = written("pprof", profile, &size);
		assert_true(import_bytes(&import, (uint8_t *)stored, size, &err));
		for (const struct format *format = formats; format->names[0]; format++) {
			AUTO(free) char *before = written(format->names[0], profile, &size);
			AUTO(free)
			char *after = written(format->names[0], import.profile, &size_after);

			assert_int_equal(size, size_after);
			assert_memory_equal(before, after, size);
		}
	}
}

static void folded_text_reads_back_and_speedscope_parses(void **state __attribute__((unused)))
{
	for (int round = 0; round < 60; round++) {
		AUTO(profile_destroy)
		struct profile *profile = random_profile(1 + random_below(60));
		AUTO(import) struct import import = { 0 };
		struct err err;
		size_t size;

		AUTO(free) char *before = written("folded", profile, &size);
		assert_true(import_bytes(&import, (uint8_t *)before, size, &err));
		AUTO(free) char *after = written("folded", import.profile, &size);
		assert_string_equal(before, after);
		assert_int_equal(profile_info(import.profile)->count, profile_info(profile)->count);

		AUTO(free) char *text = written("speedscope", profile, &size);
		json_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
		assert_non_null(json);
		json_decref(json);
	}
}

static void parts_add_up_to_the_whole(void **state __attribute__((unused)))
{
	AUTO(profile_destroy) struct profile *profile = random_profile(500);
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	AUTO(import) struct import import = { 0 };
	struct err err;

	while (cursor.position < profile_sample_count(profile)) {
		AUTO(free) char *part = NULL;
		size_t size;
		FILE *out = open_memstream(&part, &size);

		pprof_write_part(out, profile, &cursor,
				 &(struct pprof_part){
					 .samples = 100, .depth = 4, .unpacked_bytes = SIZE_MAX });
		fclose(out);
		assert_true(import_bytes(&import, (uint8_t *)part, size, &err));
	}
	assert_int_equal(import.files, (profile_sample_count(profile) + 99) / 100);
	assert_int_equal(profile_info(import.profile)->total, profile_info(profile)->total);
	for (cursor.position = 0; profile_next(import.profile, &cursor);)
		assert_in_range(cursor.sample.depth, 0, 4);
}

static void recursion_counts_once_in_a_total(void **state __attribute__((unused)))
{
	static const char text[] = "main;f;f;f 3\nmain;f;g 1\nmain 4\n";
	AUTO(import) struct import import = { 0 };
	AUTO(ranking) struct ranking ranking;
	struct err err;

	ranking_init(&ranking, &(struct slice){ 0 }, false);
	assert_true(import_bytes(&import, (const uint8_t *)text, strlen(text), &err));
	ranking_add(&ranking, import.profile, RANKING_MAIN);

	AUTO(free)
	const struct ranking_row **rows =
		ranking_sort(&ranking.rows, (struct ranking_order){ .by_total = true });
	assert_string_equal(rows[1]->name, "f");
	assert_int_equal(rows[1]->self[RANKING_MAIN], 3);
	assert_int_equal(rows[1]->total[RANKING_MAIN], 4);
}

static void fuzz_mutations_of(const uint8_t *original, size_t size)
{
	enum {
		ROUNDS = 1500
	};
	int accepted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		size_t length = random_below(8) ? size : 1 + random_below(size);
		AUTO(free) uint8_t *bytes = xmemdup(original, length);

		for (uint32_t changes = 1 + random_below(3); changes; changes--)
			bytes[random_below(length)] ^= random_below(2) ? 1 : random_below(256);
		accepted += fuzz_import(bytes, length);
	}
	assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
}

static void damaged_pprof_is_read_or_rejected(void **state __attribute__((unused)))
{
	AUTO(profile_destroy) struct profile *profile = random_profile(6);
	uint8_t plain[8192];
	size_t size;
	AUTO(free) char *packed = written("pprof", profile, &size);
	z_stream stream = { .next_in = (uint8_t *)packed,
			    .avail_in = size,
			    .next_out = plain,
			    .avail_out = sizeof plain };

	assert_int_equal(inflateInit2(&stream, MAX_WBITS + 16), Z_OK);
	assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
	inflateEnd(&stream);
	fuzz_mutations_of(plain, stream.total_out);
	while (--size > 1)
		assert_false(fuzz_import((uint8_t *)packed, size));
}

static void damaged_folded_text_is_read_or_rejected(void **state __attribute__((unused)))
{
	static const char text[] =
		"\xef\xbb\xbf# note\r\nmain;a\\x3bb 12.0\r\n\nmain;f (a.lua:1)\t3 \n";

	fuzz_mutations_of((const uint8_t *)text, strlen(text));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_samples_are_summed_and_come_back),
		cmocka_unit_test(a_profile_sums_any_number_of_values),
		cmocka_unit_test(every_format_survives_pprof),
		cmocka_unit_test(folded_text_reads_back_and_speedscope_parses),
		cmocka_unit_test(parts_add_up_to_the_whole),
		cmocka_unit_test(recursion_counts_once_in_a_total),
		cmocka_unit_test(damaged_pprof_is_read_or_rejected),
		cmocka_unit_test(damaged_folded_text_is_read_or_rejected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
