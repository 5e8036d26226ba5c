#include "src/cli/command.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/guard.h"

enum {
	HELP_COLUMN = 26,
	WORD_KEY = 1,        /* getopt's key for a word that is no option */
	FIRST_ROW_KEY = 256, /* getopt's key for a long option is this plus its row */
};

/* The parts of a row's syntax. */
struct spelling {
	char letter; /* or 0 */
	char name[32], value[32];
};

static struct spelling spell(const struct option_row *row)
{
	struct spelling spelling = { 0 };

	if (row->syntax) {
		spelling.letter = row->syntax[1] == '-' ? 0 : row->syntax[1];
		sscanf(strstr(row->syntax, "--"), "--%31s %31s", spelling.name, spelling.value);
	}
	return spelling;
}

void option_table_add(option_table *table, const struct option_row *rows, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*VEC_PUSH(*table) = rows[i];
}

bool option_reject(const char *option, const char *value, const char *wanted, struct err *err)
{
	return err_set_kind(err, ERR_USAGE, "%s needs %s, not '%s'", option, wanted, value);
}

bool option_parse_decimal(const char *text, double *value, const char **suffix)
{
	size_t length = strspn(text, "0123456789.");
	char *end;

	*value = strtod(text, &end);
	*suffix = end;
	return length && end == text + length;
}

bool option_parse_count(const char *option, const char *text, long most, long *count,
			struct err *err)
{
	AUTO(free) char *wanted = xasprintf("a whole number from 1 to %ld", most);
	char *end;

	*count = strtol(text, &end, 10);
	return (isdigit((unsigned char)*text) && !*end && *count >= 1 && *count <= most) ||
	       option_reject(option, text, wanted, err);
}

bool option_parse_duration(const char *option, const char *text, int64_t *ns, struct err *err)
{
	static const struct {
		const char *suffix;
		double seconds;
	} units[] = { { "", 1 },   { "ms", 1e-3 }, { "s", 1 },
		      { "m", 60 }, { "h", 3600 },  { "d", 86400 } };
	const char *suffix;
	double value;
	bool is_number = option_parse_decimal(text, &value, &suffix);

	for (size_t i = 0; is_number && i < ARRAY_SIZE(units); i++) {
		double seconds = value * units[i].seconds;

		if (strcmp(suffix, units[i].suffix) == 0 && seconds >= 1e-3 && seconds <= 1e9) {
			*ns = (int64_t)(seconds * NS_PER_SECOND);
			return true;
		}
	}
	return option_reject(option, text, "a duration such as 0.5, 30s or 5m", err);
}

static void print_help(const struct command *command, const option_table *table)
{
	printf("%s\nOptions:\n", command->usage);
	for (const struct option_row *row = table->items; row < table->items + table->count;
	     row++) {
		if (!row->syntax && row->help)
			printf("\n%s\n", row->help);
		if (!row->syntax || !row->help)
			continue;

		int column = printf("%s%s  ", spell(row).letter ? "  " : "      ", row->syntax);
		for (const char *line = row->help; *line; column = 0) {
			int length = (int)strcspn(line, "\n");
			int padding = column < HELP_COLUMN ? HELP_COLUMN - column : 0;

			printf("%*s%.*s\n", padding, "", length, line);
			line += length + (line[length] == '\n');
		}
	}
	printf("\n%s", command->ending);
}

/* A line for each name: NAME;VALUE;CHOICES;HELP */
static void list_options(const option_table *table)
{
	for (const struct option_row *row = table->items; row < table->items + table->count;
	     row++) {
		struct spelling spelling = spell(row);

		if (!row->syntax || !row->help)
			continue;

		AUTO(free)
		char *rest =
			xasprintf("%s;%s;%.*s", spelling.value, row->choices ? row->choices : "",
				  (int)strcspn(row->help, "\n"), row->help);
		if (spelling.letter)
			printf("-%c;%s\n", spelling.letter, rest);
		printf("--%s;%s\n", spelling.name, rest);
	}
}

/* Answers a '?' or ':' from getopt_long.  Help is not in its array, where it would make "--h" an
 * ambiguous abbreviation. */
static bool answer_unknown(const struct command *command, const option_table *table, int key,
			   const char *word, struct err *err)
{
	bool is_letter = optopt > 0 && optopt < FIRST_ROW_KEY;

	if (key == '?' && (optopt == 'h' || (!optopt && !strcmp(word, "--help")))) {
		print_help(command, table);
		exit(0);
	}
	if (!optopt && !strcmp(word, "--list-options")) {
		list_options(table);
		exit(0);
	}
	if (key == ':')
		err_set_kind(err, ERR_USAGE, "%s needs a value", word);
	else if (is_letter)
		err_set_kind(err, ERR_USAGE, "unknown option '-%c'", optopt);
	else
		err_set_kind(err, ERR_USAGE, "unknown option '%s'", word);
	return err_hint(err, "`lspy %s --help` lists the options", command->name);
}

static bool take(const struct option_row *row, const char *value, struct err *err)
{
	if (row->take)
		return row->take(row->context, value, err);

	/* The first name in the syntax, which is the short one if there is one. */
	AUTO(free) char *name = xasprintf("%.*s", (int)strcspn(row->syntax, ", "), row->syntax);

	if (row->flag)
		*row->flag = true;
	else if (row->text)
		*row->text = value;
	else if (row->texts)
		*VEC_PUSH(*row->texts) = value;
	else if (row->duration_ns)
		return option_parse_duration(name, value, row->duration_ns, err);
	else if (row->count)
		return option_parse_count(name, value, INT_MAX, row->count, err);
	return true;
}

static const struct option_row *find_word_row(const option_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		if (!table->items[i].syntax && table->items[i].take)
			return &table->items[i];
	return NULL;
}

bool command_parse(const struct command *command, option_table *table, int argc, char **argv,
		   struct err *err)
{
	AUTO(free) struct option_row *rows = table->items;
	AUTO(free) struct spelling *spellings = xcalloc(table->count, sizeof *spellings);
	AUTO(free) struct option *names = xcalloc(table->count + 1, sizeof *names);
	AUTO(free) char *letters = xcalloc(2 * table->count + sizeof "+:", 1);
	const struct option_row *word_row = find_word_row(table);
	char *next_letter = stpcpy(letters, command->runs_program ? "+:" : word_row ? "-:" : ":");
	struct option *next_name = names;
	size_t row_of_letter[FIRST_ROW_KEY] = { 0 };

	for (size_t i = 0; i < table->count; i++) {
		spellings[i] = spell(&rows[i]);

		bool has_value = *spellings[i].value;
		if (rows[i].syntax)
			*next_name++ = (struct option){ spellings[i].name,
							has_value ? required_argument : no_argument,
							NULL, FIRST_ROW_KEY + (int)i };
		if (spellings[i].letter) {
			row_of_letter[(unsigned char)spellings[i].letter] = i;
			next_letter += sprintf(next_letter, "%c%s", spellings[i].letter,
					       has_value ? ":" : "");
		}
	}
	for (int key; (key = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
		if (key == '?' || key == ':')
			return answer_unknown(command, table, key, argv[optind - 1], err);

		size_t row = key < FIRST_ROW_KEY ? row_of_letter[key] : (size_t)key - FIRST_ROW_KEY;
		if (!take(key == WORD_KEY && word_row ? word_row : &rows[row], optarg, err))
			return false;
	}
	/* Those after "--". */
	for (; word_row && optind < argc; optind++)
		if (!take(word_row, argv[optind], err))
			return false;
	return true;
}
