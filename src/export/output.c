#include "src/export/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "src/cli/say.h"

static bool is_standard_output(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

bool outputs_need_standard_output(const struct outputs *outputs)
{
	for (size_t i = 0; i < outputs->paths.count; i++)
		if (is_standard_output(outputs->paths.items[i]) &&
		    outputs_format(outputs, outputs->paths.items[i]) != format_named("summary"))
			return true;
	return false;
}

/* A file takes the format that -f names.  Among several files, a known suffix comes first. */
const struct format *outputs_format(const struct outputs *outputs, const char *path)
{
	const struct format *named = outputs->format ? format_named(outputs->format) : NULL;
	const struct format *implied = path ? format_of_path(path) : NULL;

	if (implied && (!named || outputs->paths.count > 1))
		return implied;
	return named ? named : &formats[0];
}

static char *folder_of(const char *path)
{
	AUTO(free) char *copy = xstrdup(path);

	return xstrdup(dirname(copy));
}

/* Creates a file with a new name in `folder`.  Unlike mkstemp, it leaves the mode to the umask. */
static int create_unique(const char *folder, const char *prefix, const char *suffix, char **path)
{
	uint32_t tag = (uint32_t)clock_now();

	if (getrandom(&tag, sizeof tag, GRND_NONBLOCK) < 0)
		tag ^= (uint32_t)getpid();
	*path = xasprintf("%s/%s%08x%s", folder, prefix, tag, suffix);
	return open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static bool can_create_in(const char *folder)
{
	AUTO(free) char *probe = NULL;
	AUTO(close) int fd = create_unique(folder, ".lspy-", ".tmp", &probe);

	return fd >= 0 && !unlink(probe);
}

static bool check_writable(const char *path, struct err *err)
{
	AUTO(free) char *folder = folder_of(path);
	struct stat status;

	if (!*path)
		return err_set_kind(err, ERR_USAGE,
				    "-o needs a file name, or - for standard output");

	bool exists = !stat(path, &status);
	if (exists ? S_ISDIR(status.st_mode) : path[strlen(path) - 1] == '/') {
		err_set(err, "cannot write %s: it is a folder", path);
		return err_hint(err, "name a file in it with -o");
	}
	if (exists ? !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS)
		   : errno == ENOENT && can_create_in(folder))
		return true;

	bool no_folder = errno == ENOENT;
	err_errno(err, "cannot write %s", path);
	if (no_folder)
		return err_hint(err, "create the folder %s, or choose another file with -o",
				folder);
	return err_hint(err, "choose another file with -o");
}

static bool check_format_name(const struct outputs *outputs, struct err *err)
{
	char known[256] = "";

	if (!outputs->format || format_named(outputs->format))
		return true;
	err_set_kind(err, ERR_USAGE, "unknown format '%s'", outputs->format);

	const char *path = outputs->paths.count == 1 ? outputs->paths.items[0] : "";
	if (format_named(path))
		return err_hint(err,
				"-f is the format and -o the file, unlike in rbspy: -f %s -o %s",
				path, outputs->format);
	if (strpbrk(outputs->format, "./"))
		return err_hint(err, "-f is the format; name the file with -o %s", outputs->format);
	for (const struct format *format = formats; format->names[0]; format++)
		snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
			 *known ? ", " : "", format->names[0]);
	return err_hint(err, "the formats are %s", known);
}

/* Such a name would get pprof, which its viewer cannot open. */
static bool is_meant_for_viewing(const char *path)
{
	static const char *const suffixes[] = { ".html", ".htm", ".png", ".pdf" };
	const char *suffix = strrchr(path, '.');

	for (size_t i = 0; suffix && i < ARRAY_SIZE(suffixes); i++)
		if (!strcasecmp(suffix, suffixes[i]))
			return true;
	return false;
}

static bool check_path(const struct outputs *outputs, const char *path, struct err *err)
{
	const struct format *format = outputs_format(outputs, path);

	if (!outputs->format && format_named(path)) {
		err_set_kind(err, ERR_USAGE, "-o names the file, and '%s' is a format", path);
		return err_hint(err, "use -f %s, or -o ./%s for a file of that name", path, path);
	}
	if (outputs->base && !format->compares) {
		err_set_kind(err, ERR_USAGE, "%s cannot show a difference", format->names[0]);
		return err_hint(err, "use -f flamegraph, summary or folded");
	}
	if (!outputs->format && is_meant_for_viewing(path)) {
		err_set_kind(err, ERR_USAGE, "lspy writes no %s files", strrchr(path, '.'));
		return err_hint(err, "a flame graph for the browser ends in .svg");
	}
	if (!is_standard_output(path))
		return check_writable(path, err);
	if (format->binary && isatty(STDOUT_FILENO)) {
		err_set_kind(err, ERR_USAGE, "will not write %s to a terminal", format->names[0]);
		return err_hint(err, "redirect it, name a file with -o, or use -f summary");
	}
	return true;
}

bool outputs_check(struct outputs *outputs, struct err *err)
{
	if (!check_format_name(outputs, err))
		return false;
	if (!outputs->paths.count && !can_create_in(".")) {
		err_errno(err, "cannot write to the current folder");
		return err_hint(err, "choose a file elsewhere with -o");
	}
	for (size_t i = 0; i < outputs->paths.count; i++)
		if (!check_path(outputs, outputs->paths.items[i], err))
			return false;
	return true;
}

/* A closed pipe or a file size limit must fail the write rather than end lspy. */
static void hold_write_signals(sigset_t *held, sigset_t *before)
{
	sigemptyset(held);
	sigaddset(held, SIGPIPE);
	sigaddset(held, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, held, before);
}

static void discard_write_signals(const sigset_t *held, const sigset_t *before)
{
	while (sigtimedwait(held, NULL, &(struct timespec){ 0 }) > 0)
		;
	pthread_sigmask(SIG_SETMASK, before, NULL);
}

/* Closes `fd`.  A failure leaves its cause in errno, as in the functions that follow. */
static bool write_to(int fd, const struct format *format, const struct view *view)
{
	sigset_t held, before;

	if (fd < 0)
		return false;

	FILE *out = fdopen(fd, "w");
	if (!out) {
		close(fd);
		return false;
	}
	hold_write_signals(&held, &before);
	format->write(out, view);

	int failure = fflush(out) || ferror(out) ? errno : 0;
	if (fclose(out) && !failure)
		failure = errno;
	discard_write_signals(&held, &before);
	errno = failure;
	return !failure;
}

static bool remove_after_failure(const char *path)
{
	int failure = errno;

	unlink(path);
	errno = failure;
	return false;
}

static bool write_in_place(const char *path, const struct format *format, const struct view *view)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);

	return write_to(fd, format, view);
}

static bool write_file(const char *path, const struct format *format, const struct view *view)
{
	struct stat status;

	if (is_standard_output(path))
		return write_to(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), format, view);

	/* Renaming would replace a device, a pipe or a link instead of writing to it. */
	bool exists = !lstat(path, &status);
	if (exists && !S_ISREG(status.st_mode))
		return write_in_place(path, format, view);

	AUTO(free) char *folder = folder_of(path);
	AUTO(free) char *draft = NULL;
	int fd = create_unique(folder, ".lspy-", ".tmp", &draft);
	if (fd < 0)
		return exists && errno != ENOSPC && write_in_place(path, format, view);
	if (exists)
		fchmod(fd, status.st_mode & ACCESSPERMS);
	if (!write_to(fd, format, view))
		return remove_after_failure(draft);
	if (!rename(draft, path))
		return true;
	remove_after_failure(draft);
	/* A file that is mounted into a container can be written, but not replaced. */
	return exists && write_in_place(path, format, view);
}

/* pprof, since every other format can be made from it. */
static void save_elsewhere(const struct view *view, struct err *err)
{
	const char *folders[] = { getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", "." };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO(free) char *path = NULL;

		if (!folders[i] || !*folders[i])
			continue;

		int fd = create_unique(folders[i], "lspy-", formats[0].suffixes[0], &path);
		if (write_to(fd, &formats[0], view)) {
			err_hint(err, "the profile is saved in %s instead", path);
			return;
		}
		if (fd >= 0)
			unlink(path);
	}
	err_hint(err, "no temporary folder could take the profile either");
}

static void announce(const struct outputs *outputs, const char *path, const struct format *format)
{
	const char *quote = strpbrk(path, " \"$&()*;<>?[\\]`|") ? "'" : "";
	struct stat status;

	if (is_standard_output(path))
		return;
	say("wrote %s", path);
	if (!outputs->no_viewer_hint && !stat(path, &status) && S_ISREG(status.st_mode))
		say("view it with: %s %s%s%s", format->viewer, quote, path, quote);
}

bool outputs_save(struct outputs *outputs, const struct profile *profile, const char *default_stem,
		  struct err *err)
{
	struct view view = { profile, outputs->base, outputs->thread_roots, outputs->row_limit };
	AUTO(free) char *default_path = NULL;
	const char *const *paths = outputs->paths.items;
	size_t count = outputs->paths.count;
	bool failed = false, kept = outputs->no_rescue;

	if (!count) {
		default_path =
			xasprintf("%s%s", default_stem, outputs_format(outputs, NULL)->suffixes[0]);
		paths = (const char *const *)&default_path;
		count = 1;
	}
	for (size_t i = 0; i < count; i++) {
		const struct format *format = outputs_format(outputs, paths[i]);

		if (write_file(paths[i], format, &view)) {
			announce(outputs, paths[i], format);
			kept |= format == &formats[0];
		} else if (errno != EPIPE || format->binary) { /* `| head` has seen enough */
			struct err failure;

			err_errno(&failure, "cannot write %s",
				  is_standard_output(paths[i]) ? "to standard output" : paths[i]);
			if (failed)
				say_error(err);
			*err = failure;
			failed = true;
		}
	}
	if (failed && !kept)
		save_elsewhere(&view, err);
	return !failed;
}

void outputs_deinit(struct outputs *outputs)
{
	free(outputs->paths.items);
}
