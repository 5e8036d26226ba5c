#include "src/export/output.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/gzip_stream.h"
#include "formats/slice/explain.h"
#include "src/cli/outlet.h"
#include "src/cli/say.h"
#include "src/export/draft.h"

/* One file to write. */
struct job {
	const struct format *format;
	const struct view *view;
	bool gzip;
	enum patience patience;
};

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

bool outputs_need_timeline(const struct outputs *outputs)
{
	for (size_t i = 0; i < outputs->paths.count; i++)
		if (outputs_format(outputs, outputs->paths.items[i])->needs_timeline)
			return true;
	return !outputs->paths.count && outputs_format(outputs, NULL)->needs_timeline;
}

static char *folder_of(const char *path)
{
	AUTO(free) char *copy = xstrdup(path);

	return xstrdup(dirname(copy));
}

static bool can_create_in(const char *folder)
{
	AUTO(draft) struct draft probe = { 0 };
	AUTO(close) int fd = draft_create(&probe, folder, ".lspy-", ".tmp");

	return fd >= 0;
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
	static const char *const suffixes[] = { ".png", ".pdf" };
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
		return err_hint(err, "use -f html, flamegraph, summary or folded");
	}
	if (outputs->json && format->purpose != SLICE_FOR_TABLE && outputs->paths.count == 1) {
		err_set_kind(err, ERR_USAGE, "-j is for the summary, not for %s", format->names[0]);
		return err_hint(err, "leave out -j, or use -f summary");
	}
	if ((outputs->slice.requests || outputs->slice.per_request) &&
	    format->purpose != SLICE_FOR_TABLE && outputs->paths.count == 1) {
		err_set_kind(err, ERR_USAGE, "figures per request are for the summary, not for %s",
			     format->names[0]);
		return err_hint(err, "--slower-than draws the slow requests in any format");
	}
	if (!outputs->format && is_meant_for_viewing(path)) {
		err_set_kind(err, ERR_USAGE, "lspy writes no %s files", strrchr(path, '.'));
		return err_hint(err,
				"a page for the browser ends in .html, and a flame graph in .svg");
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
static bool write_to(int fd, const struct job *job)
{
	sigset_t held, before;

	if (fd < 0)
		return false;

	FILE *out = outlet_stream(fd, job->patience);
	hold_write_signals(&held, &before);
	if (job->gzip) {
		AUTO(fclose) FILE *packed = gzip_stream_open(out);

		job->format->write(packed, job->view);
	} else {
		job->format->write(out, job->view);
	}

	int failure = fclose(out) ? errno : 0;
	if (close(fd) && !failure)
		failure = errno;
	discard_write_signals(&held, &before);
	errno = failure;
	return !failure;
}

static bool write_in_place(const char *path, const struct job *job)
{
	return write_to(outlet_open(path, job->patience), job);
}

/* Or a profile that root has written would be lost to the user who had the file. */
static bool take_owner_and_mode(int fd, const struct stat *old)
{
	struct stat new;
	bool is_alike = !fstat(fd, &new) && new.st_uid == old->st_uid &&new.st_gid == old->st_gid;

	fchmod(fd, old->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
	return is_alike || !fchown(fd, old->st_uid, old->st_gid);
}

static bool write_file(const char *path, const struct job *job)
{
	struct stat status;

	if (is_standard_output(path))
		return write_to(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), job);

	/* Renaming would replace a device, a pipe or a link instead of writing to it. */
	bool exists = !lstat(path, &status);
	if (exists && !S_ISREG(status.st_mode))
		return write_in_place(path, job);

	AUTO(free) char *folder = folder_of(path);
	AUTO(draft) struct draft draft = { 0 };
	int fd = draft_create(&draft, folder, ".lspy-", ".tmp");
	if (fd < 0)
		return exists && errno != ENOSPC && write_in_place(path, job);
	if (exists && !take_owner_and_mode(fd, &status)) {
		close(fd);
		return write_in_place(path, job);
	}
	if (!write_to(fd, job))
		return false;
	if (!rename(draft.path, path))
		return true;
	/* A file that is mounted into a container can be written, but not replaced. */
	return exists && write_in_place(path, job);
}

/* pprof, since every other format can be made from it. */
static void save_elsewhere(const struct profile *profile, struct err *err)
{
	const struct view view = { .profile = profile };
	const struct job job = { .format = &formats[0],
				 .view = &view,
				 .patience = PATIENCE_FOR_RESULTS };
	const char *folders[] = { getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", "." };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO(draft) struct draft draft = { 0 };

		if (!folders[i] || !*folders[i])
			continue;

		int fd = draft_create(&draft, folders[i], "lspy-", formats[0].suffixes[0]);
		if (write_to(fd, &job)) {
			draft.kept = true;
			err_hint(err, "the profile is saved in %s instead", draft.path);
			return;
		}
	}
	err_hint(err, "no temporary folder could take the profile either");
}

static bool is_plain_word(const char *text)
{
	while (isalnum((unsigned char)*text) || (*text && strchr("%+,-./:=@_", *text)))
		text++;
	return !*text;
}

char *output_quote_path(const char *path)
{
	const char *start = path[0] == '-' ? "./" : ""; /* or it would be taken for an option */
	char *word;
	size_t size;

	if (is_plain_word(path))
		return xasprintf("%s%s", start, path);

	FILE *out = xopen_memstream(&word, &size);
	fprintf(out, "'%s", start);
	for (const char *c = path; *c; c++) {
		if (*c == '\'')
			fputs("'\\''", out);
		else
			putc(*c, out);
	}
	putc('\'', out);
	fclose(out);
	return word;
}

static void announce(const struct outputs *outputs, const char *path, const struct format *format)
{
	AUTO(free) char *word = output_quote_path(path);
	bool has_hint =
		!outputs->no_viewer_hint && !(outputs->no_pprof_hint && format == &formats[0]);
	struct stat status;

	if (is_standard_output(path))
		return;
	say("wrote %s", path);
	if (has_hint && !stat(path, &status) && S_ISREG(status.st_mode))
		say("view it with: %s %s", format->viewer, word);
}

/* The profiles as one format shows them. */
struct sliced {
	struct view view;
	struct profile *profile, *base; /* NULL where the view has the original */
};

static void sliced_guard(struct sliced *sliced)
{
	profile_destroy(sliced->profile);
	profile_destroy(sliced->base);
}

static bool slice_for(struct sliced *sliced, const struct outputs *outputs,
		      const struct format *format, const struct profile *profile, struct err *err)
{
	const struct slice *slice = &outputs->slice;
	struct slice_outcome outcome = { 0 };

	sliced->view = (struct view){
		.profile = profile,
		.base = outputs->base,
		.slice = *slice,
		.unsliced_total = profile_info(profile)->total,
		.unsliced = profile,
		.unsliced_base = outputs->base,
		.thread_roots = outputs->thread_roots,
		.resident = outputs->resident,
		.base_resident = outputs->base_resident,
		.json = outputs->json,
		.row_limit = outputs->row_limit,
		.columns = outputs->columns,
	};
	if (!slice_changes(slice, format->purpose))
		return true;
	sliced->profile = slice_apply(slice, format->purpose, profile, outputs->base, &outcome);
	sliced->view.profile = sliced->profile;
	if (outputs->base) {
		sliced->base =
			slice_apply(slice, format->purpose, outputs->base, profile, &outcome);
		sliced->view.base = sliced->base;
	}
	if (!explain_outcome(slice, &outcome, profile, err))
		return false;
	if (slice->app && !outcome.app_matched)
		say("no frame matches --app, since none has a file of the application");
	if (slice->hide.all.count && !outcome.hide_matched)
		say("no frame matches --hide '%s'", slice->hide.all.items[0].text);
	return true;
}

static bool wants_gzip(const struct format *format, const char *path)
{
	const char *suffix = strrchr(path, '.');

	return format->gzips && suffix && !strcasecmp(suffix, ".gz");
}

static void explain_failure(const char *path, struct err *err)
{
	const char *name = is_standard_output(path) ? "to standard output" : path;

	if (errno == ETIMEDOUT)
		err_set(err, "cannot write %s: nothing reads it", name);
	else
		err_errno(err, "cannot write %s", name);
}

bool outputs_save(const struct outputs *outputs, const struct profile *profile,
		  const char *default_stem, struct err *err)
{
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
		AUTO(sliced) struct sliced sliced = { 0 };
		struct job job = { format, &sliced.view, wants_gzip(format, paths[i]),
				   outputs->is_interim ? PATIENCE_BRIEF : PATIENCE_FOR_RESULTS };

		if (!slice_for(&sliced, outputs, format, profile, err))
			return false;
		if (write_file(paths[i], &job)) {
			announce(outputs, paths[i], format);
			kept |= format == &formats[0];
		} else if (errno != EPIPE || format->binary) { /* `| head` has seen enough */
			struct err failure;

			explain_failure(paths[i], &failure);
			if (failed)
				say_error(err);
			*err = failure;
			failed = true;
		}
	}
	if (failed && !kept)
		save_elsewhere(profile, err);
	return !failed;
}

void outputs_deinit(struct outputs *outputs)
{
	free(outputs->paths.items);
}
