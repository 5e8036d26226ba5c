#include "formats/slice/facts.h"

#include <fnmatch.h>
#include <string.h>

#include "base/label_rules.h"
#include "base/text.h"
#include "formats/slice/paths.h"

#define OWN_PACKAGE "[app]"

struct function_in_binary {
	uint32_t function, mapping;
	struct facts *facts;
};

struct added_frame {
	const char *name;
	struct slice_frame *frame;
};

struct body_of_builtin {
	const char *builtin, *binary;
	struct slice_frame *frame;
};

/* What is needed only while the facts are found. */
struct survey {
	struct strpool *texts;
	struct table functions; /* of struct function_in_binary */
	struct path_survey files, peer_files;
	struct table runtime_binaries; /* their names */
};

/* The names by which runtimes, libc and waiting calls are recognised. */
enum known_name {
	KNOWN_RUNTIME_BINARY,   /* a file that holds a runtime and nothing else */
	KNOWN_LIBC_BINARY,      /* the C library and its companions */
	KNOWN_RUNTIME_ENTRY,    /* a function that only a runtime defines */
	KNOWN_RUNTIME_FUNCTION, /* one that is the runtime's, in a binary that holds a runtime */
	KNOWN_LUA_LIBRARY,      /* a function of Lua's standard library */
	KNOWN_BLOCKING_CALL,    /* a function of libc that sleeps or does I/O */
};

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* These are the shell's patterns.  Each begins with a plain character. */
/* clang-format off */
static const char *const *const lists[] = {
	[KNOWN_RUNTIME_BINARY] = LIST(
		"ruby", "ruby[0-9]*", "libruby[-.0-9]*", "lua", "lua[0-9]*", "lua-[0-9]*",
		"liblua[-.0-9]*", "luajit", "luajit[-0-9]*", "libluajit[-.0-9]*"),
	[KNOWN_LIBC_BINARY] = LIST(
		"libc.*", "libc-[0-9]*", "libm.*", "libm-[0-9]*", "libpthread[-.]*", "libdl[-.]*",
		"librt[-.]*", "libgcc_s[-.]*", "ld-linux*", "ld-musl*", "ld-[0-9]*", "[[]vdso]"),
	[KNOWN_RUNTIME_ENTRY] = LIST(
		"lua_pcall", "lua_pcallk", "lua_cpcall", "lua_call", "lua_callk", "lua_resume",
		"lua_pushlstring", "lua[A-KM-Z]_*", "lj_*", "ruby_run_node", "rb_vm_*",
		"rb_funcallv", "rb_yield", "rb_protect", "rb_ensure", "vm_exec_core"),
	[KNOWN_RUNTIME_FUNCTION] = LIST(
		"lua_*", "lua[A-Z]_*", "lj_*", "rb_*", "ruby_*", "vm_exec*", "vm_call*", "onig*"),
	[KNOWN_LUA_LIBRARY] = LIST(
		"string.*", "table.*", "math.*", "io.*", "os.*", "coroutine.*", "utf8.*", "bit.*",
		"bit32.*", "debug.*", "ffi.*", "tostring", "tonumber", "pairs", "ipairs", "ipairs()",
		"next", "select", "unpack", "type", "print", "pcall", "xpcall", "error", "assert",
		"load*", "dofile", "require", "raw*", "getmetatable", "setmetatable",
		"collectgarbage"),
	[KNOWN_BLOCKING_CALL] = LIST(
		"read", "readv", "pread*", "write", "writev", "pwrite*", "recv", "recvfrom",
		"recvm*sg", "send", "sendto", "sendm*sg", "sendfile*", "accept", "accept4", "connect",
		"poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait*", "fsync",
		"fdatasync", "flock", "open", "open64", "sleep", "usleep", "nanosleep",
		"clock_nanosleep", "pause", "sigsuspend", "sigwait*", "sigtimedwait", "wait", "wait4",
		"waitpid", "waitid", "sem_*wait", "pthread_cond_*wait*", "pthread_join", "syscall",
		"__futex_abstimed_wait*", "__lll_lock_wait*", "futex_wait", "__syscall_cancel*",
		"__libc_read", "__libc_write", "__poll", "__select"),
};
/* clang-format on */

static bool known_name_is(enum known_name list, const char *name)
{
	for (const char *const *pattern = lists[list]; *pattern; pattern++)
		if (**pattern == *name && !fnmatch(*pattern, name, 0))
			return true;
	return false;
}

static struct facts *new_facts(struct frame_facts *all, const struct profile_function *function)
{
	struct facts *facts = xcalloc(1, sizeof *facts);

	facts->function = *function;
	facts->short_name = function->name;
	facts->short_file = function->file;
	facts->binary = strpool_intern(&all->texts, "");
	facts->origin = function->kind == PROFILE_MARKER ? ORIGIN_MARKER : ORIGIN_NATIVE;
	facts->function.package = function->kind == PROFILE_MARKER ? function->name : "";
	*VEC_PUSH(all->all) = facts;
	return facts;
}

static const char *intern_part(struct strpool *pool, const char *start, const char *end)
{
	return strpool_intern_part(pool, start, (size_t)(end - start));
}

/* Folded text has no files, but a Lua function's name ends in " (file:line)". */
static const char *file_in_name(struct strpool *pool, const char *name)
{
	const char *bracket = strstr(name, " (");
	const char *colon = bracket ? strrchr(bracket, ':') : NULL;

	return colon ? intern_part(pool, bracket + strlen(" ("), colon) : "";
}

static void survey_peer(struct survey *survey, const struct profile *peer)
{
	for (uint32_t id = 1; id <= profile_function_count(peer); id++) {
		struct profile_function function = *profile_function(peer, id);

		if (!*function.file && function.kind == PROFILE_LUA)
			function.file = file_in_name(survey->texts, function.name);
		if (profile_is_script(function.kind) && !path_is_builtin(function.file))
			path_survey_add(&survey->peer_files, function.file, function.kind);
	}
}

static void survey_script(struct survey *survey, struct facts *facts)
{
	struct profile_function *function = &facts->function;

	if (!*function->file && function->kind == PROFILE_LUA)
		facts->short_file = function->file = file_in_name(survey->texts, function->name);
	if (path_is_builtin(function->file)) {
		facts->origin = ORIGIN_BUILTIN;
		facts->is_lua_library = known_name_is(KNOWN_LUA_LIBRARY, function->name);
		return;
	}

	struct path_info *info = path_survey_add(&survey->files, function->file, function->kind);
	facts->origin = info->is_library ? ORIGIN_LIBRARY : ORIGIN_OWN;
	if (!info->package && function->kind == PROFILE_LUA)
		info->package = path_module_named_by(survey->texts, function->file, function->name);
}

static void survey_native(struct survey *survey, struct facts *facts, const char *binary_path)
{
	const char *name = facts->function.name;
	const char *offset = strstr(name, "+0x");

	facts->nameless = offset != NULL;
	facts->blocks = known_name_is(KNOWN_BLOCKING_CALL, name);
	if (*binary_path)
		facts->binary = strpool_intern(survey->texts, path_base(binary_path));
	else if (offset)
		facts->binary = intern_part(survey->texts, name, offset);

	if (known_name_is(KNOWN_RUNTIME_BINARY, facts->binary))
		facts->origin = ORIGIN_RUNTIME;
	else if (known_name_is(KNOWN_LIBC_BINARY, facts->binary))
		facts->origin = ORIGIN_LIBC;
	else if (known_name_is(KNOWN_RUNTIME_ENTRY, name))
		table_intern(&survey->runtime_binaries, &facts->binary);
}

static void survey_location(struct frame_facts *all, struct survey *survey,
			    const struct profile *profile, uint32_t id)
{
	const struct profile_location *location = profile_location(profile, id);
	struct function_in_binary key = { location->function, location->mapping, NULL };
	struct function_in_binary *entry = table_get_or_add(&survey->functions, &key);

	if (!entry->facts) {
		const struct profile_function *function = profile_function(profile, key.function);
		const char *path = key.mapping ? profile_mapping(profile, key.mapping)->path : "";

		entry->facts = new_facts(all, function);
		all->has_scripts |= profile_is_script(function->kind);
		if (profile_is_script(function->kind))
			survey_script(survey, entry->facts);
		else if (function->kind == PROFILE_NATIVE)
			survey_native(survey, entry->facts, path);
	}
	all->frames[id] = (struct slice_frame){ entry->facts, .location = *location };
}

/* They are taken as the samples have them.  Saving a profile numbers its locations anew and drops
 * the unused ones, which must not change what a report says. */
static void survey_locations(struct frame_facts *all, struct survey *survey,
			     const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };

	while (profile_next(profile, &cursor))
		for (size_t i = 0; i < cursor.sample.depth; i++)
			if (!all->frames[cursor.sample.locations[i]].facts)
				survey_location(all, survey, profile, cursor.sample.locations[i]);
}

/* What the interpreter calls is the runtime's, so this finds one that has no symbols. */
static void survey_interpreter_calls(const struct frame_facts *all, struct survey *survey,
				     const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	const struct profile_sample *sample = &cursor.sample;

	while (profile_next(profile, &cursor)) {
		size_t natives = 0;

		if (!profile_sample_has(sample, LABEL_VM_STATE, VM_STATE_INTERPRETER))
			continue;
		while (natives < sample->depth &&
		       slice_frame_is_native(&all->frames[sample->locations[natives]]))
			natives++;
		if (!natives || natives == sample->depth)
			continue;

		const struct facts *callee = all->frames[sample->locations[natives - 1]].facts;
		if (*callee->binary)
			table_intern(&survey->runtime_binaries, &callee->binary);
	}
}

static void conclude_script(struct survey *survey, struct facts *facts)
{
	struct profile_function *function = &facts->function;
	const struct path_info *info =
		path_survey_add(&survey->files, function->file, function->kind);

	function->own = !info->is_library;
	if (info->package)
		function->package = info->package;
	else if (function->kind == PROFILE_LUA && *path_base(function->file))
		function->package = path_top_name(survey->texts, path_base(function->file));
	else
		function->package = OWN_PACKAGE;

	if (path_survey_is_ambiguous(&survey->files, info->short_path) ||
	    path_survey_is_ambiguous(&survey->peer_files, info->short_path))
		return;
	facts->short_file = info->short_path;
	if (path_within_name(function->name, function->file))
		facts->short_name = path_shorten_name(survey->texts, function->name, function->file,
						      facts->short_file);
}

static void conclude_native(struct survey *survey, struct facts *facts, bool is_the_application)
{
	const char *suffix = strstr(facts->binary, ".so");

	facts->function.own = is_the_application;
	facts->function.package =
		suffix ? intern_part(survey->texts, facts->binary, suffix) : facts->binary;
	if (*facts->function.file)
		facts->short_file =
			path_describe(survey->texts, facts->function.file, PROFILE_NATIVE)
				.short_path;
	if (facts->origin != ORIGIN_NATIVE ||
	    !table_find(&survey->runtime_binaries, &facts->binary))
		return;
	if (known_name_is(KNOWN_RUNTIME_FUNCTION, facts->function.name))
		facts->origin = ORIGIN_RUNTIME;
	else if (*facts->binary)
		facts->origin = ORIGIN_EMBEDDER;
}

void frame_facts_init(struct frame_facts *all, const struct profile *profile,
		      const struct profile *peer)
{
	struct survey survey = {
		.texts = &all->texts,
		.functions = TABLE_OF(struct function_in_binary, facts),
		.files = path_survey_in(&all->texts),
		.peer_files = path_survey_in(&all->texts),
		.runtime_binaries = TABLE_OF_KEYS(const char *),
	};
	const char *program =
		profile_mapping_count(profile) ? path_base(profile_mapping(profile, 1)->path) : "";

	*all = (struct frame_facts){
		.frames = xcalloc(profile_location_count(profile) + 1, sizeof *all->frames),
		.added = TABLE_OF(struct added_frame, frame),
		.bodies = TABLE_OF(struct body_of_builtin, frame),
	};
	if (peer)
		survey_peer(&survey, peer);
	survey_locations(all, &survey, profile);
	if (all->has_scripts)
		survey_interpreter_calls(all, &survey, profile);
	for (size_t i = 0; i < all->all.count; i++) {
		struct facts *facts = all->all.items[i];
		bool in_program = *program && !strcmp(facts->binary, program);

		if (facts->origin == ORIGIN_OWN || facts->origin == ORIGIN_LIBRARY)
			conclude_script(&survey, facts);
		else if (facts->function.kind == PROFILE_NATIVE)
			conclude_native(&survey, facts,
					in_program && !all->has_scripts &&
						facts->origin == ORIGIN_NATIVE);
	}
	table_deinit(&survey.functions);
	path_survey_guard(&survey.files);
	path_survey_guard(&survey.peer_files);
	table_deinit(&survey.runtime_binaries);
}

struct slice_frame *frame_facts_add(struct frame_facts *all, enum profile_kind kind,
				    const char *name)
{
	struct added_frame key = { .name = strpool_intern(&all->texts, name) };
	struct added_frame *added = table_get_or_add(&all->added, &key);

	if (!added->frame) {
		struct profile_function function = { .kind = kind, .name = key.name, .file = "" };

		added->frame = xcalloc(1, sizeof *added->frame);
		added->frame->facts = new_facts(all, &function);
	}
	return added->frame;
}

struct slice_frame *frame_facts_add_body(struct frame_facts *all, const struct facts *builtin,
					 const struct slice_frame *nameless)
{
	struct body_of_builtin key = { builtin->function.name, nameless->facts->binary, NULL };
	struct body_of_builtin *body = table_get_or_add(&all->bodies, &key);

	if (body->frame)
		return body->frame;

	AUTO(free) char *name = xasprintf("%s [%s]", key.builtin, key.binary);
	body->frame = frame_facts_add(all, PROFILE_NATIVE, name);
	body->frame->location.mapping = nameless->location.mapping;
	body->frame->facts->binary = key.binary;
	body->frame->facts->function.package = nameless->facts->function.package;
	return body->frame;
}

void frame_facts_guard(struct frame_facts *all)
{
	for (size_t i = 0; i < all->all.count; i++)
		free(all->all.items[i]);
	for (uint32_t id = 1; id <= all->added.count; id++)
		free(((struct added_frame *)table_at(&all->added, id))->frame);
	free(all->all.items);
	free(all->frames);
	table_deinit(&all->added);
	table_deinit(&all->bodies);
	strpool_deinit(&all->texts);
}
