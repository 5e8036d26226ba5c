/* options.h - the options of the commands that sample. */
#pragma once

#include "formats/slice/patterns.h"
#include "remote/sample/capture.h"
#include "src/cli/command.h"

struct sample_options {
	VEC(pid_t) pids;
	struct patterns names; /* --name */
	char **command;        /* NULL when attaching */
	double rate;
	double max_overhead; /* a share, not a percentage */
	int64_t duration_ns; /* 0: no limit */
	bool idle, tasks, subprocesses, keep_root, no_debuginfod, no_endpoints;
	struct capture_options capture;
	struct label_paths chosen; /* `capture` points at it, if it has any */
	text_list debug_dirs;
};

void options_init(struct sample_options *options);
void options_deinit(struct sample_options *options);

/* The rows of what takes stacks: record, top and dump. */
void options_add_stack_rows(option_table *table, struct sample_options *options);

/* The rows of what samples over time: record and top.  They include the above. */
void options_add_sample_rows(option_table *table, struct sample_options *options);

/* For rows of a command's own.  The context is its struct sample_options. */
bool options_take_pid(void *context, const char *value, struct err *err);
bool options_take_rate(void *context, const char *value, struct err *err);

/* For a command that reads one process.  The context is a pid_t. */
bool options_take_one_pid(void *context, const char *value, struct err *err);

extern const struct option_row options_quiet_row;
struct option_row options_name_row(struct sample_options *options);
struct option_row options_overhead_row(struct sample_options *options);

/* Takes the words after the options as the command, and checks the options: there must be one
 * target. */
bool options_take_command(struct sample_options *options, int argc, char **argv, struct err *err);

/* Whether -p or --name was given. */
bool options_select_processes(const struct sample_options *options);

/* Takes the words after the options as pids, and checks the options. */
bool options_take_pids(struct sample_options *options, int argc, char **argv, struct err *err);

/* For a command that reads either running processes or a core file. */
struct core_options {
	const char *path, *sysroot; /* either may be NULL */
};

void options_add_core_rows(option_table *table, struct core_options *core);

/* Takes the words after the options as pids, and checks that there is one kind of subject.  `verb`
 * is what the command does to it, for the error. */
bool options_take_subject(struct sample_options *options, const struct core_options *core,
			  const struct command *command, const char *verb, int argc, char **argv,
			  struct err *err);
