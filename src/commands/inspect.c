/* inspect.c - `lspy inspect`: a runtime's layout, and where each offset came from. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "remote/process/kernel.h"
#include "src/cli/options.h"
#include "src/cli/say.h"
#include "src/snapshots/trial.h"

static const char *const origin_names[] = {
	[ORIGIN_UNKNOWN] = "unknown",   [ORIGIN_DISASSEMBLY] = "disassembly",
	[ORIGIN_PROBE] = "probe",       [ORIGIN_DERIVED] = "derived",
	[ORIGIN_CONSTANT] = "constant",
};

static json_t *json_text(const char *text)
{
	AUTO(free) char *escaped = text_escape(text, strlen(text));

	return json_string(escaped);
}

static json_t *describe(const struct runtime *runtime, const struct image *image,
			const struct layout *layout, bool validated)
{
	json_t *fields = json_array();

	for (size_t i = 0; i < layout->count; i++)
		json_array_append_new(
			fields, json_pack("{ss so ss}", "name", layout->names[i], "value",
					  layout_has(layout, i) ? json_integer(layout->value[i])
								: json_null(),
					  "origin", origin_names[layout->origin[i]]));
	return json_pack("{ss so so ss ss sb so}", "runtime", runtime->name, "version",
			 json_text(layout->version), "path", json_text(image_path(image)),
			 "build_id", image_build_id(image), "cpu", image_cpu(image)->name,
			 "validated", validated, "fields", fields);
}

static const char *member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_runtime(const json_t *runtime)
{
	const json_t *field;
	size_t index;

	printf("runtime   %s\n", member_text(runtime, "runtime"));
	printf("version   %s\n", member_text(runtime, "version"));
	printf("binary    %s (%s)\n", member_text(runtime, "path"), member_text(runtime, "cpu"));
	printf("build id  %s\n",
	       *member_text(runtime, "build_id") ? member_text(runtime, "build_id") : "none");
	printf("layout    %s against a live VM\n\n",
	       json_is_true(json_object_get(runtime, "validated")) ? "validated"
								   : "not yet validated");
	json_array_foreach(json_object_get(runtime, "fields"), index, field)
	{
		const json_t *value = json_object_get(field, "value");
		json_int_t number = json_integer_value(value);
		char text[24] = "-";

		if (json_is_integer(value))
			snprintf(text, sizeof text, "%s0x%" PRIx64, number < 0 ? "-" : "",
				 number < 0 ? -(uint64_t)number : (uint64_t)number);
		printf("  %-32s %12s  %s\n", member_text(field, "name"), text,
		       member_text(field, "origin"));
	}
}

static bool inspect_file(struct catalog *catalog, const char *path, json_t *found, struct err *err)
{
	AUTO(image_destroy) struct image *image = image_open(path, err);
	struct binary binary = { .image = image };

	if (!image)
		return err_hint(err, "give a program or a shared library, or -p PID");
	runtimes_examine(catalog, &binary);
	for (size_t i = 0; i < binary.runtimes.count; i++)
		json_array_append_new(found, describe(binary.runtimes.items[i].runtime, image,
						      &binary.runtimes.items[i].layout, false));
	free(binary.runtimes.items);
	return true;
}

static bool is_starting(const struct target *target, const struct vm *vm)
{
	for (size_t i = 0; i < target->starting.count; i++)
		if (target->starting.items[i] == vm)
			return true;
	return false;
}

static bool inspect_process(struct catalog *catalog, pid_t pid, json_t *found, struct err *err)
{
	struct tree tree;
	bool attached = tree_init(&tree, catalog, err) && tree_attach(&tree, pid, false, err);
	const struct target *target = attached ? &tree.processes.items[0]->target : NULL;

	/* Some VMs are found only through a thread that runs them. */
	if (target && target->starting.count) {
		struct capturer capturer;

		capturer_init(&capturer,
			      &(struct capture_options){ .max_depth = 4096,
							 .nonblocking = !kernel_allows_stops() });
		trial_capture(&capturer, tree.processes.items[0]);
		capturer_deinit(&capturer);
	}
	for (size_t i = 0; target && i < target->vms.count; i++) {
		const struct vm *vm = target->vms.items[i];

		json_array_append_new(found, describe(vm->runtime, vm->module->image, &vm->layout,
						      !is_starting(target, vm)));
	}
	tree_deinit(&tree);
	return attached;
}

static bool explain_nothing(const struct catalog *catalog, const char *path, struct err *err)
{
	err_set(err, "no LuaJIT, Lua or Ruby that lspy can read in %s",
		path ? path : "that process");
	for (size_t i = 0; i < catalog->notices.texts.count; i++)
		err_hint(err, "%s", catalog->notices.texts.items[i]);
	if (path && !catalog->notices.texts.count)
		return err_hint(err, "the runtime may be in a library: see `ldd %s`, or use -p PID",
				path);
	return err_hint(err, "`lspy record` still gives a native profile");
}

static bool inspect(struct catalog *catalog, int argc, char **argv, json_t *found, struct err *err)
{
	bool json = false;
	pid_t pid = 0;
	const struct option_row rows[] = {
		{ "-p, --pid PID", "a running process", .take = options_take_one_pid, &pid },
		{ "-j, --json", "print JSON", .flag = &json },
	};
	option_table table = { 0 };

	OPTION_TABLE_ADD(&table, rows);
	if (!command_parse(&inspect_command, &table, argc, argv, err))
		return false;
	if (argc - optind != !pid)
		return err_set_kind(err, ERR_USAGE, "inspect needs either -p PID or one binary");
	if (!(pid ? inspect_process(catalog, pid, found, err)
		  : inspect_file(catalog, argv[optind], found, err)))
		return false;
	if (!json_array_size(found))
		return explain_nothing(catalog, argv[optind], err);

	say_notices(&catalog->notices);
	if (json) {
		json_auto_t *document = json_pack("{sO}", "runtimes", found);

		json_dumpf(document, stdout, JSON_INDENT(2));
		putchar('\n');
	}
	for (size_t i = 0; !json && i < json_array_size(found); i++) {
		fputs(i ? "\n" : "", stdout);
		print_runtime(json_array_get(found, i));
	}
	return (!fflush(stdout) && !ferror(stdout)) || err_errno(err, "cannot write the output");
}

static int run(int argc, char **argv)
{
	json_auto_t *found = json_array();
	struct catalog catalog;
	struct err err;

	catalog_init(&catalog);

	int status = inspect(&catalog, argc, argv, found, &err) ? 0 : say_error(&err);
	catalog_deinit(&catalog);
	return status;
}

const struct command inspect_command = {
	.name = "inspect",
	.summary = "show a runtime's layout, and where each offset came from",
	.usage =
		"Usage: lspy inspect [-j] (-p PID | BINARY)\n"
		"\n"
		"Shows which runtime a process or a binary holds, and each offset that lspy uses,\n"
		"with its origin: disassembly, probe (found in live memory), derived or constant.\n"
		"Probes need a process.\n",
	.ending = "Examples:\n"
		  "  lspy inspect /usr/bin/luajit\n"
		  "  lspy inspect -j -p 4121\n",
	.run = run,
};
