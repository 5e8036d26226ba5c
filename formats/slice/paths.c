#include "formats/slice/paths.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/label_rules.h"
#include "base/text.h"

/* Where installed libraries are kept.  The first that occurs in a path counts. */
static const struct library_folder {
	enum profile_kind kind;
	const char *folder;
	const char *then; /* a folder further down, in which the modules begin; or NULL */
} library_folders[] = {
	{ PROFILE_RUBY, "/vendor_ruby/", NULL },    { PROFILE_RUBY, "/site_ruby/", NULL },
	{ PROFILE_RUBY, "/vendor/gems/", NULL },    { PROFILE_RUBY, "/lib/ruby/", NULL },
	{ PROFILE_RUBY, "/lib64/ruby/", NULL },     { PROFILE_RUBY, "-linux-gnu/ruby/", NULL },
	{ PROFILE_RUBY, "/usr/share/ruby/", NULL }, { PROFILE_RUBY, "/usr/share/rubygems/", NULL },
	{ PROFILE_RUBY, "/usr/bin/", NULL },        { PROFILE_RUBY, "/bundle/bin/", NULL },
	{ PROFILE_LUA, "/share/lua/", NULL },       { PROFILE_LUA, "/lib/lua/5", "/" },
	{ PROFILE_LUA, "/lualib/", NULL },          { PROFILE_LUA, "/share/luajit", "/" },
	{ PROFILE_LUA, "/share/tarantool/", NULL }, { PROFILE_LUA, "/share/nvim/", "/lua/" },
	{ PROFILE_LUA, "/pack/", "/lua/" },         { PROFILE_LUA, "/plugged/", "/lua/" },
};

/* Neovim and Tarantool give the modules that are compiled into them these relative paths. */
static const char *const built_in_modules[] = { "vim/", "builtin/" };

/* An application's own paths are shown from the first of these on. */
static const char *const project_folders[] = { "/app/",     "/lib/",     "/config/", "/lua/",
					       "/src/",     "/plugins/", "/packs/",  "/engines/",
					       "/scripts/", "/spec/",    "/test/" };

/* These look like such folders, but hold whole applications. */
static const char *const system_folders[] = { "/var/lib/", "/usr/lib/", "/usr/src/app/",
					      "/usr/src/", "/app/" };

/* What follows the first `needle`, or NULL. */
static const char *after(const char *text, const char *needle)
{
	const char *found = strstr(text, needle);

	return found ? found + strlen(needle) : NULL;
}

const char *path_top_name(struct strpool *pool, const char *path)
{
	size_t length = strchr(path, '/') ? strcspn(path, "/") : strcspn(path, ".");

	return length ? strpool_intern_part(pool, path, length) : strpool_intern(pool, path);
}

/* The length of the name in a folder such as "rack-test-2.0.2", or 0 if it has no version. */
static size_t gem_name_length(const char *folder, bool from_git)
{
	size_t length = strcspn(folder, "/");

	if (!folder[length])
		return 0;
	if (from_git) {
		const char *dash = memrchr(folder, '-', length);

		return dash ? (size_t)(dash - folder) : 0;
	}
	for (size_t i = 1; i < length; i++) {
		bool version_follows = isdigit((unsigned char)folder[i + 1]) &&
				       folder[i + 1 + strspn(folder + i + 1, "0123456789")] == '.';

		if (folder[i] == '-' && version_follows)
			return i;
	}
	return 0;
}

/* Skips a first folder that repeats the gem's name, as "active_record/" does. */
static const char *skip_namesake(const char *path, const char *gem)
{
	const char *next = path;

	for (;; next++, gem++) {
		next += strspn(next, "-_");
		gem += strspn(gem, "-_");
		if (!*gem)
			return *next == '/' ? next + 1 : path;
		if (*next != *gem)
			return path;
	}
}

static bool describe_gem(struct strpool *pool, const char *path, struct path_info *info)
{
	const char *git_gems = after(path, "/bundler/gems/");

	/* The search goes on from the last slash, which may begin the next "/gems/". */
	for (const char *folder = after(path, "/gems/"); folder;
	     folder = after(folder - 1, "/gems/")) {
		size_t length = gem_name_length(folder, folder == git_gems);

		/* RVM keeps all the gems of a Ruby in a folder that looks like a gem. */
		if (!length || text_starts_with(strchr(folder, '/'), "/gems/") ||
		    text_starts_with(strchr(folder, '/'), "/bundler/gems/"))
			continue;

		const char *inside = strchr(folder, '/') + 1;
		if (text_starts_with(inside, "lib/"))
			inside += strlen("lib/");
		info->package = strpool_intern_part(pool, folder, length);

		AUTO(free)
		char *joined =
			xasprintf("%s/%s", info->package, skip_namesake(inside, info->package));
		info->short_path = strpool_intern(pool, joined);
		info->is_library = true;
		return true;
	}
	return false;
}

/* Skips folders such as "3.1.0/" and "x86_64-linux/". */
static const char *skip_versions(const char *path)
{
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/')) {
		bool is_platform = memmem(path, (size_t)(slash - path), "-linux", strlen("-linux"));

		if (!isdigit((unsigned char)*path) && !is_platform)
			break;
		path = slash + 1;
	}
	return path;
}

/* The path within a folder of libraries, or NULL. */
static const char *library_path(const char *path, enum profile_kind kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(library_folders); i++) {
		const struct library_folder *row = &library_folders[i];
		const char *inside = row->kind == kind ? after(path, row->folder) : NULL;

		if (inside && row->then)
			inside = after(inside, row->then);
		if (inside)
			return skip_versions(inside);
	}
	for (size_t i = 0; kind == PROFILE_LUA && i < ARRAY_SIZE(built_in_modules); i++)
		if (text_starts_with(path, built_in_modules[i]))
			return path;
	return NULL;
}

/* The part of an absolute path in which to look for a project's folders.  It keeps its slash. */
static const char *skip_deployment(const char *path)
{
	const char *release = after(path, "/releases/");

	if (release && strchr(release, '/'))
		return strchr(release, '/');
	for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
		if (text_starts_with(path, system_folders[i]))
			return path + strlen(system_folders[i]) - 1;
	return path;
}

static const char *project_path(const char *path)
{
	if (*path != '/')
		return path;
	path = skip_deployment(path);

	const char *first = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(project_folders); i++) {
		const char *found = strstr(path, project_folders[i]);

		if (found && (!first || found < first))
			first = found;
	}
	if (first)
		return first + 1;

	/* Otherwise the file and its folder have to do. */
	const char *file = strrchr(path, '/');
	const char *folder = memrchr(path, '/', (size_t)(file - path));
	return folder ? folder + 1 : file + 1;
}

/* What `require` would be given for a Lua file of the application, where the path shows that. */
static const char *module_path(const char *path, const char *short_path)
{
	static const char *const roots[] = { "./", "lua/", "lib/", "src/" };
	const char *module = short_path;

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
		if (text_starts_with(module, roots[i]))
			module += strlen(roots[i]);
	if (module == short_path && (*path == '/' || *path == '.'))
		return NULL;
	return module;
}

/* Without the "<internal:...>" by which RubyGems keeps its own out of warnings. */
static const char *unwrapped(struct strpool *pool, const char *path)
{
	if (!text_starts_with(path, "<internal:/"))
		return strpool_intern(pool, path);
	path += strlen("<internal:");
	return strpool_intern_part(pool, path, strcspn(path, ">"));
}

/* Such as `[string "return 1"]`, or nginx's `content_by_lua(nginx.conf:19)`. */
static bool is_chunk_without_file(const char *path)
{
	return *path == '[' || (*path && *path != '/' && path[strlen(path) - 1] == ')');
}

struct path_info path_describe(struct strpool *pool, const char *path, enum profile_kind kind)
{
	struct path_info info = { 0 };

	if (kind == PROFILE_LUA && is_chunk_without_file(path)) {
		size_t length = *path == '[' ? 0 : strcspn(path, "(");

		info.short_path = strpool_intern(pool, path);
		info.package =
			length ? strpool_intern_part(pool, path, length) : FILE_OF_STRING_CHUNK;
		return info;
	}

	/* The folder of libraries may be the first of a relative path. */
	AUTO(free) char *rooted = xasprintf("/%s", path);
	if (kind == PROFILE_RUBY && describe_gem(pool, rooted, &info))
		return info;

	const char *inside = library_path(path, kind);
	if (!inside)
		inside = library_path(rooted, kind);
	if (inside && *inside) {
		info.short_path = strpool_intern(pool, inside);
		info.package = path_top_name(pool, inside);
		info.is_library = true;
		return info;
	}

	const char *short_path = project_path(path);
	const char *module = kind == PROFILE_LUA ? module_path(path, short_path) : NULL;
	info.short_path = strpool_intern(pool, *short_path ? short_path : path);
	if (module && *module)
		info.package = path_top_name(pool, module);
	return info;
}

struct file {
	const char *path;
	struct path_info info;
};

struct short_path {
	const char *text;
	size_t files; /* that would get it */
};

struct path_survey path_survey_in(struct strpool *pool)
{
	return (struct path_survey){ pool, TABLE_OF(struct file, info),
				     TABLE_OF(struct short_path, files) };
}

void path_survey_guard(struct path_survey *survey)
{
	table_deinit(&survey->files);
	table_deinit(&survey->short_paths);
}

struct path_info *path_survey_add(struct path_survey *survey, const char *path,
				  enum profile_kind kind)
{
	struct file key = { .path = unwrapped(survey->pool, path) };
	struct file *file = table_get_or_add(&survey->files, &key);

	if (!file->info.short_path) {
		file->info = path_describe(survey->pool, key.path, kind);

		struct short_path *users =
			table_get_or_add(&survey->short_paths,
					 &(struct short_path){ .text = file->info.short_path });
		users->files++;
	}
	return &file->info;
}

bool path_survey_is_ambiguous(const struct path_survey *survey, const char *short_path)
{
	uint32_t id = table_find(&survey->short_paths, &short_path);

	return id && ((const struct short_path *)table_at(&survey->short_paths, id))->files > 1;
}

const char *path_within_name(const char *name, const char *path)
{
	for (const char *bracket = strstr(name, " ("); bracket && *path;
	     bracket = strstr(bracket + 1, " (")) {
		const char *place = bracket + strlen(" (");

		if (!text_starts_with(place, path))
			continue;

		char next = place[strlen(path)];
		if (next == ':' || next == ')')
			return place;
	}
	return NULL;
}

const char *path_shorten_name(struct strpool *pool, const char *name, const char *path,
			      const char *short_path)
{
	const char *place = path_within_name(name, path);

	if (!place)
		return strpool_intern(pool, name);

	AUTO(free)
	char *shorter =
		xasprintf("%.*s%s%s", (int)(place - name), name, short_path, place + strlen(path));
	return strpool_intern(pool, shorter);
}

bool path_is_builtin(const char *path)
{
	bool is_internal = text_starts_with(path, "<internal:") && !strchr(path, '/');

	return !*path || is_internal || text_starts_with(path, "(eval");
}

char *path_name_with_line(const char *name, const char *path, int64_t line)
{
	const char *place = path_within_name(name, path);

	if (place && !strcmp(place + strlen(path), ")"))
		return xasprintf("%.*s%s:%" PRId64 ")", (int)(place - name), name, path, line);
	return xasprintf("%s  %s:%" PRId64, name, path, line);
}

const char *path_module_named_by(struct strpool *pool, const char *path, const char *function)
{
	AUTO(free) char *spelled = xasprintf("/%.*s", (int)strcspn(function, " "), function);
	char *last_dot = strrchr(spelled, '.');

	if (!last_dot)
		return NULL;
	*last_dot = '\0';
	for (char *dot = strchr(spelled, '.'); dot; dot = strchr(dot, '.'))
		*dot = '/';

	const char *rest = after(path, spelled);
	if (!rest || (strcmp(rest, ".lua") != 0 && strcmp(rest, "/init.lua") != 0))
		return NULL;
	return path_top_name(pool, spelled + 1);
}
