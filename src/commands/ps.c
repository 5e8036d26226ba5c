/* ps.c - `lspy ps`: the Lua and Ruby processes here, as a tree. */
#include <string.h>
#include <sys/param.h>

#include "base/mask.h"
#include "base/text.h"
#include "formats/write/json.h"
#include "remote/presence.h"
#include "remote/process/access.h"
#include "remote/process/kernel.h"
#include "remote/target/program.h"
#include "src/cli/command.h"
#include "src/cli/say.h"

enum {
	DEPTH_MAX = 32, /* of the tree, and of the processes between two of its rows */
};

struct row {
	pid_t pid, parent; /* the nearest ancestor that is listed; 0 for none */
	struct presence presence;
	char *title;
	char *obstacle; /* NULL if it can be read */
	bool is_placed;
};

struct listing {
	struct presence_cache cache;
	VEC(struct row) rows; /* by pid */
	VEC(struct placed {
		const struct row *row;
		int depth;
	})
	tree;
	size_t hidden; /* processes that lspy could not look into, and has left out */
};

/* Of another user's process, /proc shows no more than its name. */
static bool has_usual_name(const char *name)
{
	static const char *const beginnings[] = {
		"ruby",         "puma",          "unicorn", "sidekiq",   "rails",
		"bundle",       "lua",           "nginx",   "openresty", "tarantool",
		"redis-server", "valkey-server", "haproxy", "nvim",
	};

	for (size_t i = 0; i < ARRAY_SIZE(beginnings); i++)
		if (text_starts_with(name, beginnings[i]))
			return true;
	return false;
}

static char *escape(const char *text)
{
	return text_escape(text, strlen(text));
}

/* Without the "cannot attach to PID (NAME): " that the row says already. */
static char *describe_obstacle(pid_t pid, const struct proc_stat *stat, const struct err *err)
{
	AUTO(free) char *prefix = xasprintf("cannot attach to %d (%s): ", pid, stat->name);

	return escape(err->cause + (text_starts_with(err->cause, prefix) ? strlen(prefix) : 0));
}

static void consider(struct listing *listing, pid_t pid)
{
	struct program_identity identity;
	char title[2 * sizeof identity.title];
	struct proc_stat stat;
	struct err err;

	if (pid == getpid() || !proc_read_stat(pid, &stat) || stat.is_kernel)
		return;

	pid_t thread = stat.state == 'Z' ? access_live_thread(pid) : pid;
	if (!thread)
		return;

	struct presence presence = presence_of(&listing->cache, thread);
	if (!presence.runtime && !presence.is_hidden)
		return;
	program_identify(&identity, thread, stat.name);
	if (presence.is_hidden && !has_usual_name(stat.name) && !has_usual_name(identity.title)) {
		listing->hidden++;
		return;
	}

	bool is_readable = access_check(&pid, true, &err);
	if (!is_readable && err.kind == ERR_NO_PROCESS)
		return;
	mask_name(title, sizeof title, identity.title);
	*VEC_PUSH(listing->rows) = (struct row){
		.pid = pid,
		.parent = stat.parent,
		.presence = presence,
		.title = escape(title),
		.obstacle = is_readable ? NULL : describe_obstacle(pid, &stat, &err),
	};
}

static bool is_listed(const struct listing *listing, pid_t pid)
{
	return bsearch(&pid, listing->rows.items, listing->rows.count, sizeof(struct row),
		       proc_compare_ids);
}

/* A shell often stands between a server and its helper. */
static pid_t listed_ancestor(const struct listing *listing, pid_t pid)
{
	struct proc_stat stat;

	for (int steps = 0; steps < DEPTH_MAX && pid > 0; steps++, pid = stat.parent) {
		if (is_listed(listing, pid))
			return pid;
		if (!proc_read_stat(pid, &stat))
			break;
	}
	return 0;
}

static void place_children(struct listing *listing, pid_t parent, int depth)
{
	for (size_t i = 0; i < listing->rows.count; i++) {
		struct row *row = &listing->rows.items[i];

		if (row->is_placed || row->parent != parent)
			continue;
		row->is_placed = true;
		*VEC_PUSH(listing->tree) = (struct placed){ row, MIN(depth, DEPTH_MAX) };
		place_children(listing, row->pid, depth + 1);
	}
}

static void fill(struct listing *listing)
{
	AUTO(close) int directory = proc_open(".");
	struct id_list all = { 0 };

	proc_list_ids(directory, &all);
	for (size_t i = 0; i < all.ids.count; i++)
		consider(listing, all.ids.items[i]);
	free(all.ids.items);
	for (size_t i = 0; i < listing->rows.count; i++)
		listing->rows.items[i].parent =
			listed_ancestor(listing, listing->rows.items[i].parent);
	place_children(listing, 0, 0);
}

static json_t *text_or_null(const char *text)
{
	AUTO(free) char *escaped = text ? escape(text) : NULL;

	return escaped ? json_string(escaped) : json_null();
}

static void print_json(const struct listing *listing)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < listing->tree.count; i++) {
		const struct row *row = listing->tree.items[i].row;

		json_array_append_new(
			rows,
			json_pack("{s:i, s:o, s:o, s:o, s:s, s:b, s:s?}", "pid", row->pid, "parent",
				  row->parent ? json_integer(row->parent) : json_null(), "runtime",
				  text_or_null(row->presence.runtime), "version",
				  text_or_null(row->presence.version), "title", row->title,
				  "readable", !row->obstacle, "reason", row->obstacle));
	}
	json_write(stdout, rows);
	putchar('\n');
}

/* A version begins with its runtime's name. */
static char *describe_runtime(const struct presence *presence)
{
	if (presence->version)
		return escape(presence->version);
	return xstrdup(presence->runtime ? presence->runtime : "unknown");
}

/* A reason that several rows share is given once. */
static void print_obstacles(const struct listing *listing)
{
	for (size_t i = 0; i < listing->rows.count; i++) {
		const struct row *row = &listing->rows.items[i];
		size_t before = 0, after = 0;

		for (size_t k = 0; row->obstacle && k < listing->rows.count; k++) {
			const char *other = listing->rows.items[k].obstacle;
			bool is_same = other && !strcmp(other, row->obstacle);

			before += is_same && k < i;
			after += is_same && k > i;
		}
		if (!row->obstacle || before)
			continue;
		printf("\nProcess %d", row->pid);
		if (after)
			printf(" and %zu more", after);
		printf(": %s\n  `lspy doctor -p %d` has the fix\n", row->obstacle, row->pid);
	}
}

static void print_table(const struct listing *listing)
{
	int width = (int)strlen("RUNTIME");

	for (size_t i = 0; i < listing->rows.count; i++) {
		AUTO(free) char *runtime = describe_runtime(&listing->rows.items[i].presence);

		width = MAX(width, (int)strlen(runtime));
	}
	printf("%7s  %-*s  READABLE  TITLE\n", "PID", width, "RUNTIME");
	for (size_t i = 0; i < listing->tree.count; i++) {
		const struct row *row = listing->tree.items[i].row;
		int depth = listing->tree.items[i].depth;
		AUTO(free) char *runtime = describe_runtime(&row->presence);

		printf("%7d  %-*s  %-8s  %*s%s\n", row->pid, width, runtime,
		       row->obstacle ? "no" : "yes", depth * (int)strlen(" \\_ "),
		       depth ? " \\_ " : "", row->title);
	}
	print_obstacles(listing);
}

static void listing_guard(struct listing *listing)
{
	for (size_t i = 0; i < listing->rows.count; i++) {
		free(listing->rows.items[i].title);
		free(listing->rows.items[i].obstacle);
	}
	free(listing->rows.items);
	free(listing->tree.items);
	presence_cache_guard(&listing->cache);
}

static bool list(int argc, char **argv, struct err *err)
{
	option_table table = { 0 };
	bool json = false;

	*VEC_PUSH(table) =
		(struct option_row){ "-j, --json", "JSON instead of text", .flag = &json };
	if (!command_parse(&ps_command, &table, argc, argv, err))
		return false;
	if (optind < argc)
		return err_set_kind(err, ERR_USAGE, "ps takes no argument, but got '%s'",
				    argv[optind]);

	AUTO(listing) struct listing listing = { 0 };
	presence_cache_init(&listing.cache);
	kernel_probe();
	if (!access_check_proc(err))
		return false;
	fill(&listing);
	if (json)
		print_json(&listing);
	else if (listing.rows.count)
		print_table(&listing);
	else
		say("found no process with Lua or Ruby%s",
		    listing.hidden ? "; with sudo, lspy can also look into other users'" : "");
	return (!fflush(stdout) && !ferror(stdout)) ||
	       err_errno(err, "cannot write to standard output");
}

static int run(int argc, char **argv)
{
	struct err err;

	return list(argc, argv, &err) ? 0 : say_error(&err);
}

const struct command ps_command = {
	.name = "ps",
	.summary = "list the Lua and Ruby processes here",
	.usage = "Usage: lspy ps [-j]\n"
		 "\n"
		 "Lists the processes that have Lua, LuaJIT or Ruby in them as a tree, and says\n"
		 "whether lspy may read each. It stops none. Other commands take a pid with -p,\n"
		 "or a part of a title with --name.\n",
	.ending = "Examples:\n"
		  "  lspy ps\n"
		  "  lspy ps -j\n",
	.run = run,
};
