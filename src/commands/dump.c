/* dump.c - `lspy dump`: every thread's stack now. */
#include <string.h>

#include "src/cli/help.h"
#include "src/cli/say.h"
#include "src/cli/terminal.h"
#include "src/sampling/thread_dump.h"

struct dump {
	struct sample_options options;
	const char *core, *sysroot;
	bool json;
};

static bool check_target(const struct dump *dump, struct err *err)
{
	if (dump->core && (dump->options.pids.count || dump->options.subprocesses))
		return err_set_kind(err, ERR_USAGE, "give either a process or --core, not both");
	if (dump->sysroot && !dump->core)
		return err_set_kind(err, ERR_USAGE, "--sysroot goes with --core");
	if (dump->sysroot && access(dump->sysroot, X_OK))
		return err_set_kind(err, ERR_USAGE,
				    "--sysroot needs a folder that exists, not '%s'",
				    dump->sysroot);
	if (dump->core || dump->options.pids.count)
		return true;
	err_set_kind(err, ERR_USAGE, "nothing to dump");
	return err_hint(err, "use `lspy dump PID` or `lspy dump --core FILE`");
}

static bool parse(struct dump *dump, int argc, char **argv, struct err *err)
{
	enum {
		OPTION_CORE = OPTION_FIRST_FREE,
		OPTION_SYSROOT
	};
	static const struct option long_options[] = {
		STACK_LONG_OPTIONS,
		{ "json", no_argument, NULL, 'j' },
		{ "core", required_argument, NULL, OPTION_CORE },
		{ "sysroot", required_argument, NULL, OPTION_SYSROOT },
		{ 0 },
	};
	/* There is no command to run, so options may follow the pid: the "+" is left out. */
	static const char short_options[] = STACK_SHORT_OPTIONS "j";

	for (int key;
	     (key = getopt_long(argc, argv, short_options + 1, long_options, NULL)) != -1;) {
		help_if_asked(&dump_command, key, argv);
		if (key == 'j')
			dump->json = true;
		else if (key == OPTION_CORE)
			dump->core = optarg;
		else if (key == OPTION_SYSROOT)
			dump->sysroot = optarg;
		else if (!options_take(&dump->options, key, argv, err))
			return false;
	}
	for (; optind < argc; optind++)
		if (!options_parse_pid(argv[optind], VEC_PUSH(dump->options.pids), err))
			return false;
	return check_target(dump, err);
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static long long number_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* Prints nothing if the member is null. */
static void print_member(const json_t *object, const char *before, const char *key,
			 const char *after)
{
	if (text_of(object, key))
		printf("%s%s%s", before, text_of(object, key), after);
}

static void print_frame(const json_t *frame, bool colour)
{
	const char *kind = text_of(frame, "kind"), *binary = text_of(frame, "binary");
	bool script = !strcmp(kind, "lua") || !strcmp(kind, "ruby");
	bool compiled = json_is_true(json_object_get(frame, "compiled"));

	printf("    %s%-6s  ", !colour ? "" : script ? "\033[1m" : "\033[2m", kind);
	print_member(frame, "", "name", "");
	print_member(frame, "  ", "file", "");
	if (text_of(frame, "file") && number_of(frame, "line"))
		printf(":%lld", number_of(frame, "line"));
	if (binary && !text_of(frame, "file") && !strstr(text_of(frame, "name"), "+0x"))
		printf("  %s", basename(binary));
	if (compiled || json_is_true(json_object_get(frame, "inlined")))
		fputs(compiled ? "  [jit]" : "  [inlined]", stdout);
	puts(colour ? "\033[m" : "");
}

static void print_thread(const json_t *thread, bool colour)
{
	const json_t *frames = json_object_get(thread, "frames");

	fputs("\nThread", stdout);
	if (number_of(thread, "tid"))
		printf(" %lld", number_of(thread, "tid"));
	print_member(thread, " \"", "name", "\"");
	print_member(thread, " (", "state", ")");
	print_member(thread, ", ", "runtime", "");
	print_member(thread, ": ", "vm_state", "");
	print_member(thread, ", waiting: ", "wait", "");
	print_member(thread, "\n    no stack: ", "error", "");
	putchar('\n');
	for (size_t i = 0; i < json_array_size(frames); i++)
		print_frame(json_array_get(frames, i), colour);
}

static void print_processes(const json_t *processes)
{
	bool colour = terminal_is_usable() && terminal_has_colour();

	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);
		const json_t *threads = json_object_get(process, "threads");

		printf("%sProcess %lld", i ? "\n" : "", number_of(process, "pid"));
		print_member(process, " \"", "name", "\"");
		print_member(process, ": ", "program", "");
		print_member(process, "\nSignal: ", "signal", "");
		putchar('\n');
		for (size_t k = 0; k < json_array_size(threads); k++)
			print_thread(json_array_get(threads, k), colour);
	}
}

static bool has_a_stack(const json_t *processes, struct err *err)
{
	const char *failure = NULL;

	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *threads = json_object_get(json_array_get(processes, i), "threads");

		for (size_t k = 0; k < json_array_size(threads); k++)
			if (!(failure = text_of(json_array_get(threads, k), "error")))
				return true;
	}
	if (!failure)
		return err_set_kind(err, ERR_NO_PROCESS,
				    "the process exited before it could be read");
	err_set(err, "no thread could be read: %s", failure);
	return err_hint(err, "`lspy doctor -p PID` looks for the cause");
}

static bool show(const json_t *processes, bool json, struct err *err)
{
	if (json) {
		json_dumpf(processes, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		print_processes(processes);
	}
	return (!fflush(stdout) && !ferror(stdout)) ||
	       err_errno(err, "cannot write to standard output");
}

static bool dump_target(struct dump *dump, struct err *err)
{
	struct catalog catalog;

	catalog_init(&catalog);

	json_t *processes = dump->core ? snapshot_core(&catalog, &dump->options, dump->core,
						       dump->sysroot ? dump->sysroot : "", err)
				       : snapshot_live(&catalog, &dump->options, err);
	for (size_t i = 0; i < catalog.notices.texts.count; i++)
		say("%s", catalog.notices.texts.items[i]);

	bool shown = processes && has_a_stack(processes, err) && show(processes, dump->json, err);
	json_decref(processes);
	catalog_deinit(&catalog);
	return shown;
}

static int run(int argc, char **argv)
{
	struct dump dump = { 0 };
	struct err err;

	options_init(&dump.options);

	bool done = parse(&dump, argc, argv, &err) && dump_target(&dump, &err);
	options_deinit(&dump.options);
	return done ? 0 : say_error(&err);
}

const struct command dump_command = {
	.name = "dump",
	.summary = "print every thread's stack now, or from a core file",
	.help = "Usage: lspy dump [options] ([-p] PID | --core FILE)\n"
		"\n"
		"Prints every thread's stack, leaf first.\n"
		"\n"
		"Options:\n"
		"  -p, --pid PID           a running process; repeatable\n"
		"      --core FILE         a core file, from the kernel or from gcore\n"
		"      --sysroot DIR       look for the core's binaries under DIR first\n"
		"  -j, --json              JSON instead of text\n" STACK_OPTIONS_HELP "\n"
		"Examples:\n"
		"  lspy dump 4121\n"
		"  lspy dump -s -j -p 4121\n"
		"  lspy dump --core core.4121 --sysroot ./image\n",
	.run = run,
};
