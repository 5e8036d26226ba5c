/* The cache, the string pool, escaping, budgets, notices and errors. */
#include "tests/unit/unit.h"

#include <locale.h>
#include <wchar.h>

#include "base/budget.h"
#include "base/cache.h"
#include "base/err.h"
#include "base/guard.h"
#include "base/memory.h"
#include "base/notices.h"
#include "base/strpool.h"
#include "base/text.h"

static int live_records;

static void release_record(void *record)
{
	(void)record;
	live_records--;
}

static void test_a_cache_may_forget_but_never_lies(void **state)
{
	enum {
		KEYS = 300,
		LIMIT = 100
	};
	struct cache cache = CACHE_OF(uint64_t, LIMIT, release_record);
	uint64_t dice = 1, model[KEYS] = { 0 };

	(void)state;
	for (uint64_t round = 1; round < 20000; round++) {
		size_t put = roll(&dice, KEYS), got = roll(&dice, KEYS);
		uint64_t *record = cache_put(&cache, (put + 1) << 12);

		assert_int_equal(*record, 0);
		*record = model[put] = round;
		assert_ptr_equal(cache_get(&cache, (put + 1) << 12), record);
		record = cache_get(&cache, (got + 1) << 12);
		assert_true(!record || *record == model[got]);
		assert_in_range(++live_records, 1, LIMIT);
	}
	assert_null(cache_get(&cache, 0));
	cache_clear(&cache);
	assert_int_equal(live_records, 0);
}

static void test_equal_texts_are_one_string(void **state)
{
	struct strpool pool = { 0 };
	char copy[] = "cart";
	const char *first = strpool_intern(&pool, "cart");

	(void)state;
	assert_null(strpool_find(&pool, "car"));
	assert_int_equal(strpool_index(strpool_intern(&pool, "")), 1);
	assert_ptr_equal(strpool_intern(&pool, copy), first);
	strpool_deinit(&pool);
}

static void test_escaping_keeps_text_and_spells_out_the_rest(void **state)
{
	static const char raw[] =
		"caf\xc3\xa9 caf\xe9\0\n\033\xc2\x9b\xed\xa0\x80\xc0\x80\xf0\x9f\x90\x8d";
	AUTO(free) char *text = text_escape(raw, sizeof raw - 1);

	(void)state;
	assert_string_equal(
		text, "caf\xc3\xa9 "
		      "caf\\xe9\\x00\\x0a\\x1b\\xc2\\x9b\\xed\\xa0\\x80\\xc0\\x80\xf0\x9f\x90\x8d");
}

static void test_escaped_bytes_are_utf8_to_the_c_library(void **state)
{
	uint64_t dice = 2;

	(void)state;
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int round = 0; round < 20000; round++) {
		uint8_t bytes[8];
		wchar_t wide[4 * sizeof bytes + 1];

		for (size_t i = 0; i < sizeof bytes; i++)
			bytes[i] = (uint8_t)(roll(&dice, 2) ? roll(&dice, 256)
							    : 0x80 + roll(&dice, 64));

		AUTO(free) char *text = text_escape(bytes, roll(&dice, sizeof bytes + 1));
		AUTO(free) char *again = text_escape(text, strlen(text));
		size_t length = mbstowcs(wide, text, ARRAY_SIZE(wide));
		assert_in_range(length, 0, 4 * sizeof bytes);
		for (size_t i = 0; i < length; i++)
			assert_true(wide[i] >= 0xa0 || (wide[i] >= ' ' && wide[i] < 0x7f));
		assert_string_equal(text, again);
	}
}

static void test_a_budget_holds_spending_to_its_share(void **state)
{
	struct budget budget = { .share = 0.05, .burst_ns = 1000 };
	int64_t now = 1000000, spent = 0;
	uint64_t dice = 3;

	(void)state;
	for (int round = 0; round < 10000; round++) {
		int64_t cost = (int64_t)roll(&dice, 200);

		now = (budget_ready_at(&budget) > now ? budget_ready_at(&budget) : now) + cost;
		budget_spend(&budget, now, cost);
		spent += cost;
	}
	assert_in_range(spent * 1000 / (now - 1000000), 49, 50);
}

static void test_strings_end_before_unreadable_memory(void **state)
{
	char bytes[128] = { [120] = 'a', 'b', 'c' }, text[16];
	struct buffer_memory buffer = buffer_memory(0x1000, bytes, sizeof bytes);

	(void)state;
	assert_true(mem_cstring(&buffer.memory, 0x1000 + 120, text, sizeof text));
	assert_string_equal(text, "abc");
	assert_true(mem_cstring(&buffer.memory, 0x1000 + 120, text, 3));
	assert_string_equal(text, "ab");
	assert_false(mem_cstring(&buffer.memory, 0xfff, text, sizeof text));
}

static void test_errors_gain_context_and_stay_in_bounds(void **state)
{
	struct err err;

	(void)state;
	assert_false(err_set_kind(&err, ERR_DENIED, "no %s", "entry"));
	err_hint(&err, "one");
	err_hint(&err, "two");
	err_prefix(&err, "file");
	assert_string_equal(err.cause, "file: no entry");
	assert_string_equal(err.hint, "one\ntwo");
	assert_int_equal(err.kind, ERR_DENIED);
	err_prefix(&err, "%2000s", "");
	assert_int_equal(strlen(err.cause), sizeof err.cause - 1);
	assert_non_null(strstr(err.cause, " ... "));
	assert_string_equal(strchr(err.cause, ':'), ": file: no entry");
}

static void test_a_notice_can_be_taken_back_until_it_is_told(void **state)
{
	struct notices notices = { 0 };
	const char *told = notices_add(&notices, "told"), *untold = notices_add(&notices, "untold");

	(void)state;
	notices_add(&notices, "last");
	assert_ptr_equal(notices_add(&notices, "%s", "untold"), untold);
	notices.told = 1;
	assert_false(notices_withdraw(&notices, told));
	assert_true(notices_withdraw(&notices, untold));
	assert_int_equal(notices.texts.count, 2);
	assert_string_equal(notices.texts.items[1], "last");

	notices_add(&notices, "untold");
	assert_int_equal(notices.texts.count, 3);
	for (int i = 0; i < 1000; i++)
		notices_add(&notices, "%d", i);
	assert_in_range(notices.texts.count, 4, 100);
	assert_true(notices_withdraw(&notices, notices_add(&notices, "one too many")));
	notices_deinit(&notices);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cache_may_forget_but_never_lies),
		cmocka_unit_test(test_equal_texts_are_one_string),
		cmocka_unit_test(test_escaping_keeps_text_and_spells_out_the_rest),
		cmocka_unit_test(test_escaped_bytes_are_utf8_to_the_c_library),
		cmocka_unit_test(test_a_budget_holds_spending_to_its_share),
		cmocka_unit_test(test_strings_end_before_unreadable_memory),
		cmocka_unit_test(test_errors_gain_context_and_stay_in_bounds),
		cmocka_unit_test(test_a_notice_can_be_taken_back_until_it_is_told),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
