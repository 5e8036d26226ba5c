#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "commit.h"
#include "config.h"
#include "remote/process/sentinel.h"
#include "remote/process/tracer.h"
#include "src/cli/command.h"
#include "src/cli/say.h"
#include "src/symbols/debuginfod.h"

static const struct command *const commands[] = {
	&ps_command,  &record_command, &dump_command,   &top_command,     &heap_command,
	&jit_command, &stalls_command, &report_command, &inspect_command, &doctor_command,
};

static void print_help(FILE *out)
{
	fputs("lspy samples a running Lua, LuaJIT or Ruby program from outside, and shows its\n"
	      "script and native frames in one stack.\n"
	      "\n"
	      "Usage: lspy COMMAND [options]\n"
	      "\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\n"
	      "Options:\n"
	      "  -h, --help       this text; `lspy COMMAND --help` has each command's options\n"
	      "  -V, --version    the version\n"
	      "\n"
	      "Examples:\n"
	      "  lspy ps\n"
	      "  lspy record -o profile.html -- luajit app.lua\n"
	      "  lspy record -p 4121 -d 30s\n"
	      "  lspy top -p 4121\n"
	      "  lspy dump 4121\n",
	      out);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i]->name, name))
			return commands[i];
	return NULL;
}

static int unknown_command(const char *word)
{
	struct err err;

	err_set_kind(&err, ERR_USAGE, "unknown %s '%s'", *word == '-' ? "option" : "command", word);
	if (!strcmp(word, "snapshot"))
		err_hint(&err, "`lspy dump` prints the current stacks");
	else if (*word == '-')
		err_hint(&err, "the command comes first, as in `lspy record -p 4121`");
	err_hint(&err, "`lspy --help` lists the commands");
	return say_error(&err);
}

static bool asks_for_help(const char *word)
{
	return !strcmp(word, "-h") || !strcmp(word, "--help") || !strcmp(word, "help");
}

static void print_version(void)
{
	puts(PACKAGE_STRING);
	puts("commit: " LSPY_COMMIT);
	puts("push: the curl program");
#ifdef HAVE_DEBUGINFOD
	puts("debuginfod: yes");
#else
	puts("debuginfod: no");
#endif
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return ERR_USAGE;
	}
	if (!strcmp(argv[1], "-V") || !strcmp(argv[1], "--version") ||
	    !strcmp(argv[1], "version")) {
		print_version();
		return 0;
	}

	bool help = asks_for_help(argv[1]);
	if (help && argc == 2) {
		print_help(stdout);
		return 0;
	}

	const char *name = argv[help ? 2 : 1];
	const struct command *command = find_command(name);
	if (!command)
		return unknown_command(name);

	char *asking[] = { argv[2], "--help", NULL };
	int status = help ? command->run(2, asking) : command->run(argc - 1, argv + 1);
	tracer_end();
	sentinel_stop();
	debuginfod_stop();
	return status;
}
