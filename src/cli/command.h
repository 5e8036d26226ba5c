/* command.h - a subcommand, and the table of its options.
 *
 * An option is one row.  Its parsing, its lines in --help and its completion all come from that. */
#pragma once

#include <getopt.h>
#include <stdint.h>

#include "base/alloc.h"
#include "base/err.h"

struct command {
	const char *name;
	const char *summary;        /* one line, for `lspy --help` */
	const char *usage, *ending; /* of `lspy NAME --help`: before the options, and after */
	bool runs_program;          /* so its options end at the first other word */

	/* argv[0] is the command's name.  Returns the exit status. */
	int (*run)(int argc, char **argv);
};

extern const struct command ps_command, record_command, dump_command, heap_command, jit_command,
	stalls_command, top_command, report_command, inspect_command, doctor_command;

struct option_row {
	/* As in "-o, --output FILE" or "--idle".  Shells complete a PID, a FILE and a DIR.
	 * Without it, the row is a heading in --help; or, if it has `take`, it gets each word that
	 * is no option, in their order among the options. */
	const char *syntax;
	const char *help;    /* may have several lines; NULL hides the option */
	const char *choices; /* the values that shells offer, with spaces between them */

	/* One of these says where the option goes. */
	bool *flag;
	const char **text;
	text_list *texts;
	int64_t *duration_ns;
	long *count; /* from 1 up */
	/* Gets `context`, and the value if the option has one. */
	bool (*take)(void *context, const char *value, struct err *err);
	void *context;
};

typedef VEC(struct option_row) option_table;

void option_table_add(option_table *table, const struct option_row *rows, size_t count);
#define OPTION_TABLE_ADD(table, rows) option_table_add(table, rows, ARRAY_SIZE(rows))

/* Takes the options, leaves optind at the first other word, and frees the table.  For -h, --help
 * and --list-options, which is what the shells' completions read, it prints and exits. */
bool command_parse(const struct command *command, option_table *table, int argc, char **argv,
		   struct err *err);

/* For a row's `take`.  `option` is named in the error. */
bool option_reject(const char *option, const char *value, const char *wanted, struct err *err);
bool option_parse_duration(const char *option, const char *text, int64_t *ns, struct err *err);
bool option_parse_count(const char *option, const char *text, long most, long *count,
			struct err *err);

/* Plain decimals only: strtod would also take "nan", "0x10" and "-1". */
bool option_parse_decimal(const char *text, double *value, const char **suffix);
