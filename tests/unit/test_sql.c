/* SQL without its literals. */
#include "base/sql.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

enum {
	ROUNDS = 30000,
	TEXT_SIZE = 8192,
	PARTS_MAX = 6,
};

static const char *mask_to(size_t size, struct sql_source source)
{
	static char masked[TEXT_SIZE];

	sql_mask(masked, size, &source);
	return masked;
}

static const char *mask(const char *text)
{
	return mask_to(TEXT_SIZE, (struct sql_source){ text, .length = strlen(text) });
}

static void test_names_stay_and_literals_go(void **state)
{
	static const char *const cases[][2] = {
		{ "SELECT \"users\".* FROM \"users\" WHERE \"users\".\"id\" = $1 LIMIT 5",
		  "SELECT \"users\".* FROM \"users\" WHERE \"users\".\"id\" = ? LIMIT ?" },
		{ "select  `a`.`b`\n from `a` where x in ( -1,'it''s' , 2.5e3 ) and y = TRUE",
		  "select `a`.`b` from `a` where x in (?) and y = ?" },
		{ "INSERT INTO \"logs\" (\"a\") VALUES (1, NULL), (2, 'b') /* user:7 */",
		  "INSERT INTO \"logs\" (?) VALUES (?)" },
		{ "UPDATE t SET a = NULL WHERE b IS NOT NULL AND c::text = \"bob\"",
		  "UPDATE t SET a = ? WHERE b IS NOT NULL AND c::text = ?" },
		{ "SELECT a FROM t WHERE b = 'x\\' OR c = 'y'", "SELECT a FROM t WHERE b = ..." },
		{ "SELECT $q$ alice $q$", "SELECT ..." },
		{ "SELECT a -- alice", "SELECT a ..." },
		{ "SET ROLE alice", "SET ..." },
		{ "COMMIT", "COMMIT" },
		{ "'alice'", "..." },
		{ "", "..." },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(mask(cases[i][0]), cases[i][1]);
}

static void test_postgresql_keeps_all_quoted_names(void **state)
{
	const char *text = "INSERT INTO \"logs\" (\"a\", \"b\") VALUES ($1, 'x')";

	(void)state;
	assert_string_equal(mask_to(TEXT_SIZE, (struct sql_source){ text, strlen(text),
								    .quotes_are_names = true }),
			    "INSERT INTO \"logs\" (\"a\", \"b\") VALUES (?)");
}

static void test_a_long_statement_keeps_its_table(void **state)
{
	const char *text =
		"SELECT a, b, c, d, (SELECT e FROM u), f, g, h FROM t WHERE i = 1 OR j = 2";
	struct sql_source source = { text, .length = strlen(text) };

	(void)state;
	assert_string_equal(mask_to(40, source), "SELECT ... FROM t WHERE i = ? OR j = ?");
	assert_string_equal(mask_to(24, source), "SELECT ... FROM t WH...");
}

static void test_a_list_is_the_same_wherever_it_is_cut(void **state)
{
	const char *text = "INSERT INTO t VALUES (1, 'one'), (-22, NULL), (333, 'three')";

	(void)state;
	for (size_t length = strlen("INSERT INTO t VALUES ("); length <= strlen(text); length++)
		assert_string_equal(
			mask_to(TEXT_SIZE, (struct sql_source){ text, length, .is_cut = true }),
			"INSERT INTO t VALUES ...");
}

/* Statements are made up by each dialect's own rules.  All that is data in them, and nothing else,
 * holds a Z or a 7. */

enum dialect {
	POSTGRESQL,
	MYSQL,
	SQLITE,
	DIALECT_COUNT,
};

struct maker {
	uint64_t dice;
	enum dialect dialect;
	char text[TEXT_SIZE];
	size_t length;
};

#define PICK(maker, ...)                             \
	pick(maker, (const char *[]){ __VA_ARGS__ }, \
	     sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *))

static const char *pick(struct maker *maker, const char *const *choices, size_t count)
{
	return choices[roll(&maker->dice, count)];
}

static void put(struct maker *maker, const char *text)
{
	maker->length += (size_t)snprintf(maker->text + maker->length,
					  sizeof maker->text - maker->length, "%s", text);
	assert_true(maker->length < sizeof maker->text);
}

/* `quote` is 0 where nothing is escaped. */
static void put_data(struct maker *maker, char quote, bool has_backslashes, const char *forbidden)
{
	for (uint64_t left = roll(&maker->dice, PARTS_MAX); left; left--) {
		const char *part =
			PICK(maker, "Z", " Z ", "Z.Z", "'", "\"", "`", "\\", "--", "/*", "*/", "$$",
			     "#", "\n", ".", ",", ")", "\"Z\".Z", "`Z`", "\xc3\xa9");

		for (bool is_allowed = !strpbrk(part, forbidden); is_allowed && *part; part++) {
			bool by_backslash = has_backslashes && roll(&maker->dice, 2);

			if (*part == quote)
				put(maker, by_backslash ? "\\" : (char[]){ quote, '\0' });
			else if (*part == '\\' && has_backslashes)
				put(maker, "\\");
			put(maker, (char[]){ *part, '\0' });
		}
	}
}

static void put_string(struct maker *maker, const char *prefix, char quote, bool has_backslashes)
{
	put(maker, prefix);
	put(maker, (char[]){ quote, '\0' });
	put_data(maker, quote, has_backslashes, "");
	put(maker, (char[]){ quote, '\0' });
}

static void put_between(struct maker *maker, const char *open, const char *forbidden,
			const char *close)
{
	put(maker, open);
	put_data(maker, 0, false, forbidden);
	put(maker, close);
}

static void put_literal(struct maker *maker)
{
	bool is_plain = roll(&maker->dice, 2), coin = roll(&maker->dice, 2);
	/* MySQL has a mode without backslashes. */
	bool has_backslashes = maker->dialect == MYSQL && coin;

	if (!roll(&maker->dice, 4))
		put(maker, PICK(maker, "7", "-77", "7.7", ".7", "7.", "7e+7", "0x7F", "x'77'"));
	else if (is_plain)
		put_string(maker, "", '\'', has_backslashes);
	else if (maker->dialect != POSTGRESQL)
		put_string(maker, "", '"', has_backslashes);
	else if (coin)
		put_string(maker, "E", '\'', true);
	else if (roll(&maker->dice, 2))
		put_between(maker, "$$", "$", "$$");
	else
		put_between(maker, "$q$", "", "$q$");
}

static void put_gap(struct maker *maker)
{
	put(maker, " ");
	if (roll(&maker->dice, 8))
		return;
	if (roll(&maker->dice, 2))
		put_between(maker, "/* ", "*/", " */");
	else if (roll(&maker->dice, 2))
		put_between(maker, maker->dialect == MYSQL ? PICK(maker, "#", "-- ") : "--", "\n",
			    "\n");
	else if (maker->dialect == POSTGRESQL)
		put_between(maker, "/* /* */ Z ", "*/", " */");
	else
		put_between(maker, "/* /* Z ", "*/", " */");
}

static void put_name(struct maker *maker)
{
	if (maker->dialect == POSTGRESQL)
		put(maker, PICK(maker, "a", "\"t\".\"a\"", "\"it's\"", "\"a\"\"b\"", "a::text"));
	else if (maker->dialect == MYSQL)
		put(maker, PICK(maker, "a", "`t`.`a`", "`it's`", "`a\"b`", "a /*! + 7 */"));
	else
		put(maker, PICK(maker, "a", "\"t\".\"a\"", "[it's]", "`a`", "\"it's\""));
}

static void make_statement(struct maker *maker)
{
	maker->length = 0;
	put(maker, PICK(maker, "SELECT a FROM t WHERE", "UPDATE t SET", "DELETE FROM t WHERE"));
	for (uint64_t left = 1 + roll(&maker->dice, PARTS_MAX); left; left--) {
		put_gap(maker);
		put_name(maker);
		put(maker, PICK(maker, " = (", "=(", " IN (", " LIKE TRIM(a FROM "));
		put_literal(maker);
		put(maker, PICK(maker, ",", "||", " , ", " ||"));
		put_literal(maker);
		put(maker, ")");
		put_gap(maker);
		put(maker, left > 1 ? "AND" : "");
	}
}

static void check_no_data(const struct maker *maker, size_t length, size_t *whole)
{
	const char *masked =
		mask_to(TEXT_SIZE, (struct sql_source){ maker->text, length, length < maker->length,
							maker->dialect == POSTGRESQL });

	if (strpbrk(masked, "Z7"))
		fail_msg("%.*s\nbecame\n%s", (int)length, maker->text, masked);
	*whole += !strstr(masked, "...");
}

static void test_no_literal_gets_through_whole_or_cut(void **state)
{
	static struct maker maker;

	(void)state;
	for (maker.dialect = 0; maker.dialect < DIALECT_COUNT; maker.dialect++) {
		size_t whole = 0;

		for (int round = 0; round < ROUNDS; round++) {
			make_statement(&maker);
			check_no_data(&maker, maker.length, &whole);
			check_no_data(&maker, roll(&maker.dice, maker.length), &whole);
		}
		/* Giving up at once would pass too. */
		assert_true(whole > ROUNDS / 20);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_stay_and_literals_go),
		cmocka_unit_test(test_postgresql_keeps_all_quoted_names),
		cmocka_unit_test(test_a_long_statement_keeps_its_table),
		cmocka_unit_test(test_a_list_is_the_same_wherever_it_is_cut),
		cmocka_unit_test(test_no_literal_gets_through_whole_or_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
