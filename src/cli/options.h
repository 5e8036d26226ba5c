/* options.h - the options of the commands that sample, and helpers for parsing others. */
#pragma once

#include <getopt.h>

#include "remote/sample/capture.h"

struct sample_options {
	VEC(pid_t) pids;
	char **command; /* NULL when attaching */
	double rate;
	double max_overhead; /* a share, not a percentage */
	int64_t duration_ns; /* 0: no limit */
	bool idle, tasks, subprocesses, keep_root;
	struct capture_options capture;
	VEC(const char *) debug_dirs;
};

enum {
	OPTION_NONBLOCKING = 256,
	OPTION_NO_NATIVE,
	OPTION_ALL_FRAMES,
	OPTION_MAX_DEPTH,
	OPTION_UNWINDER,
	OPTION_DEBUG_DIR,
	OPTION_MAX_OVERHEAD,
	OPTION_NO_DROP_ROOT,
	OPTION_TASKS,
	OPTION_PATHS,
	OPTION_NO_ENDPOINTS,
	OPTION_CORE,
	OPTION_SYSROOT,
	OPTION_LIMIT,
	OPTION_FIRST_FREE, /* for a command's own long options */
};

/* clang-format off */

/* What takes stacks: record, top and dump.  Options end at the first other word. */
#define STACK_SHORT_OPTIONS "+:p:snq"
#define STACK_LONG_OPTIONS \
	{ "pid", required_argument, NULL, 'p' }, \
	{ "subprocesses", no_argument, NULL, 's' }, \
	{ "native", no_argument, NULL, 'n' }, \
	{ "quiet", no_argument, NULL, 'q' }, \
	{ "tasks", no_argument, NULL, OPTION_TASKS }, \
	{ "paths", no_argument, NULL, OPTION_PATHS }, \
	{ "no-endpoints", no_argument, NULL, OPTION_NO_ENDPOINTS }, \
	{ "nonblocking", no_argument, NULL, OPTION_NONBLOCKING }, \
	{ "no-native", no_argument, NULL, OPTION_NO_NATIVE }, \
	{ "all-frames", no_argument, NULL, OPTION_ALL_FRAMES }, \
	{ "max-depth", required_argument, NULL, OPTION_MAX_DEPTH }, \
	{ "unwinder", required_argument, NULL, OPTION_UNWINDER }, \
	{ "debug-dir", required_argument, NULL, OPTION_DEBUG_DIR }

#define STACK_OPTIONS_HELP \
	"  -s, --subprocesses      also descendants, present and future\n" \
	"      --tasks             also coroutines and fibers that are suspended\n" \
	"      --paths             also each request's method and path\n" \
	"      --no-endpoints      read nothing about requests\n" \
	"      --nonblocking       never stop a thread; less exact\n" \
	"      --no-native         script frames only (-n, --native is the default)\n" \
	"      --all-frames        also the runtime's own plumbing\n" \
	"      --max-depth N       keep N frames from the leaf (default 4096)\n" \
	"      --unwinder libunwind  turn the fast unwinder off\n" \
	"      --debug-dir DIR     look for debug files here too; repeatable\n" \
	"  -q, --quiet             errors only\n"

/* What samples over time: record and top.  These include the above. */
#define SAMPLE_SHORT_OPTIONS STACK_SHORT_OPTIONS "d:r:i"
#define SAMPLE_LONG_OPTIONS \
	STACK_LONG_OPTIONS, \
	{ "duration", required_argument, NULL, 'd' }, \
	{ "rate", required_argument, NULL, 'r' }, \
	{ "idle", no_argument, NULL, 'i' }, \
	{ "max-overhead", required_argument, NULL, OPTION_MAX_OVERHEAD }, \
	{ "no-drop-root", no_argument, NULL, OPTION_NO_DROP_ROOT }

#define SAMPLE_OPTIONS_HELP \
	"  -p, --pid PID           attach to a running process; repeatable\n" \
	"  -d, --duration T        0.5, 30s, 5m (default: until it exits, or Ctrl-C)\n" \
	"  -r, --rate HZ           samples a second, 1 to 10000 (default 99)\n" \
	"  -i, --idle              wall time of all threads, not CPU time;\n" \
	"                          --tasks implies it\n" \
	"      --max-overhead PCT  lower the rate rather than hold a thread for more\n" \
	"                          than this share of the time (default 5)\n" \
	"      --no-drop-root      under sudo, run COMMAND as root too\n" \
	STACK_OPTIONS_HELP

/* clang-format on */

void options_init(struct sample_options *options);
void options_deinit(struct sample_options *options);

/* Takes what getopt_long just returned, its error codes included. */
bool options_take(struct sample_options *options, int key, char **argv, struct err *err);

/* Takes the words after the options as the command, and checks that there is one target. */
bool options_take_command(struct sample_options *options, int argc, char **argv, struct err *err);

/* Explains a '?' or ':' from getopt_long.  Returns false. */
bool options_reject(int key, char **argv, struct err *err);

/* Takes the words after the options as pids. */
bool options_take_pids(struct sample_options *options, int argc, char **argv, struct err *err);

/* `option` is named in the error. */
bool options_parse_pid(const char *text, pid_t *pid, struct err *err);
bool options_parse_duration(const char *option, const char *text, int64_t *ns, struct err *err);
bool options_parse_count(const char *option, const char *text, long most, long *count,
			 struct err *err);
