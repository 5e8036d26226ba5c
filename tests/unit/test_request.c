/* A request's method and path as labels. */
#include "base/mask.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "remote/hosts/request.h"

enum {
	ROUNDS = 20000,
};

static const char *path_label(const char *path, size_t size)
{
	static struct labels labels;

	request_set_path(&labels, path, size);
	return labels.values[LABEL_PATH];
}

static void test_words_stay_and_data_goes(void **state)
{
	static const char *const cases[][2] = {
		{ "/", "/" },
		{ "/api/v2/oauth2/", "/api/v2/oauth2/" },
		{ "/users/1234/avatar.png", "/users/:id/avatar.png" },
		{ "/issues/7.json", "/issues/:id.json" },
		{ "/cart?token=secret#top", "/cart" },
		{ "/cart;jsessionid=secret", "/cart" },
		{ "/to/someone@example.org", "/to/:id" },
		{ "/to/someone%40example.org", "/to/:id" },
		{ "/a/f47ac10b-58cc-4372-a567-0e02b2c3d479/b", "/a/:id/b" },
		{ "/reset/aGVsbGZWRzaWRlQWxs", "/reset/:id" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(path_label(cases[i][0], strlen(cases[i][0])), cases[i][1]);
}

static void test_no_query_and_no_odd_byte_gets_through(void **state)
{
	static const char signs[] = "//aB1.-?@%\n\xff";
	uint64_t dice = 1;

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		char path[2 * REQUEST_PATH_MAX];
		size_t size = roll(&dice, round % 2 ? sizeof path : sizeof signs);

		for (size_t i = 0; i < size; i++)
			path[i] = signs[roll(&dice, sizeof signs - 1)];

		const char *query = memchr(path, '?', size);
		AUTO(free) char *label = xstrdup(path_label(path, size));
		assert_null(strpbrk(label, "?@%\n\xff"));
		if (query)
			assert_string_equal(label, path_label(path, (size_t)(query - path)));
	}
}

static void test_names_lose_addresses_tokens_and_long_numbers(void **state)
{
	static const char *const cases[][2] = {
		{ "nginx: worker process", "nginx: worker process" },
		{ "puma srv tp 001", "puma srv tp 001" },
		{ "pool-12-thread-3", "pool-12-thread-3" },
		{ "ActiveRecord::ConnectionPool::Reaper", "ActiveRecord::ConnectionPool::Reaper" },
		{ "autosave_associated_records_for_projects",
		  "autosave_associated_records_for_projects" },
		{ "sidekiq 6.4.1 shop [0 of 5 busy]", "sidekiq 6.4.1 shop [0 of 5 busy]" },
		{ "-@", "-@" },
		{ "mailer: to ann.lee+shop@example.com (retry)", "mailer: to :id (retry)" },
		{ "to j\xc3\xb6rg@example.com", "to :id" },
		{ "to ann%40example.com", "to :id" },
		{ "order 1234567", "order :id" },
		{ "job-f47ac10b-58cc-4372-a567-0e02b2c3d479", "job-:id" },
		{ "key sk_live_51HxQ7", "key sk_live_:id" },
		{ "key aGVsbGZWRzaWRlQWxs", "key :id" },
		{ "client 192.168.10.7 idle", "client :id idle" },
		{ "client [2001:db8::ab:cd]", "client [:id]" },
	};
	char masked[LABEL_VALUE_SIZE];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		mask_name(masked, sizeof masked, cases[i][0]);
		assert_string_equal(masked, cases[i][1]);
		assert_int_equal(mask_keeps_name(cases[i][0]), !strcmp(cases[i][0], cases[i][1]));
	}
}

static void test_no_address_or_long_number_survives_in_any_name(void **state)
{
	static const char signs[] = "aaB1_-. :/[\xff";
	static const char *const secrets[] = { "zq@zq.zq", "77777", "zq7zqzqzqzqzq" };
	uint64_t dice = 1;

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		char around[2][sizeof signs] = { "" }, masked[LABEL_VALUE_SIZE];
		size_t room = 1 + roll(&dice, sizeof masked);

		for (size_t side = 0; side < 2; side++)
			for (size_t i = 0, size = roll(&dice, sizeof signs); i < size; i++)
				around[side][i] = signs[roll(&dice, sizeof signs - 1)];

		const char *secret = secrets[roll(&dice, ARRAY_SIZE(secrets))];
		AUTO(free) char *name = xasprintf("%s%s%s", around[0], secret, around[1]);
		mask_name(masked, room, name);
		assert_true(strlen(masked) < room);
		assert_null(strpbrk(masked, "zq7"));
	}
}

static void test_a_made_up_method_is_not_shown(void **state)
{
	struct labels labels;

	(void)state;
	request_set_method(&labels, "POST /", strlen("POST"));
	assert_string_equal(labels.values[LABEL_METHOD], "POST");
	request_set_method(&labels, "POSTER", strlen("POSTER"));
	assert_string_equal(labels.values[LABEL_METHOD], LABEL_OTHER);
}

static void test_the_age_of_a_request_in_both_layouts(void **state)
{
	const int64_t unix_ms = 1800000002750, monotonic_ms = 5002500, lingering = 77;

	(void)state;
	assert_int_equal(request_age_ms((struct request_start){ { 1800000000, 250 } }, unix_ms,
					monotonic_ms),
			 2500);
	assert_int_equal(request_age_ms((struct request_start){ { lingering, 5000000 } }, unix_ms,
					monotonic_ms),
			 2500);
	assert_int_equal(request_age_ms((struct request_start){ { lingering, 6000000 } }, unix_ms,
					monotonic_ms),
			 -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_words_stay_and_data_goes),
		cmocka_unit_test(test_no_query_and_no_odd_byte_gets_through),
		cmocka_unit_test(test_names_lose_addresses_tokens_and_long_numbers),
		cmocka_unit_test(test_no_address_or_long_number_survives_in_any_name),
		cmocka_unit_test(test_the_age_of_a_request_in_both_layouts),
		cmocka_unit_test(test_a_made_up_method_is_not_shown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
