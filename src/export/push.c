#include "src/export/push.h"

#include "config.h"

#ifdef HAVE_LIBCURL

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "src/cli/say.h"
#include "src/export/uploads.h"
#include "src/export/worker.h"

#define ATTEMPTS 6
#define FIRST_PAUSE_NS (250 * NS_PER_MS) /* doubles after each attempt */
#define REQUEST_TIMEOUT_MS 15000L
#define GRACE_NS (3 * NS_PER_SECOND) /* for each upload that is waiting, when lspy ends */
#define BACKLOG_PROFILES 32
#define BACKLOG_BYTES (8 << 20)
#define MAX_SECRET 8192
#define MAX_LABEL_VALUE 2048

/* libcurl is loaded only for --push.  With its TLS and LDAP libraries it would add 9 MB to every
 * run, and lspy would not start where it is missing. */
/* clang-format off */
#define CURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_escape) X(easy_getinfo) X(easy_init) X(easy_perform) \
	X(easy_setopt) X(easy_strerror) X(free) X(global_cleanup) X(global_init) \
	X(slist_append) X(slist_free_all) X(url) X(url_cleanup) X(url_get) \
	X(url_set)
/* clang-format on */

#define DECLARE(name) __typeof__(&curl_##name) name;
#define RESOLVE(name) &&(curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name))

static struct {
	CURL_FUNCTIONS(DECLARE)
} curl;

static bool load_curl(struct err *err)
{
	void *library = dlopen("libcurl.so.4", RTLD_LAZY);

	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_LAZY);
	if (library CURL_FUNCTIONS(RESOLVE))
		return true;
	err_set(err, "--push needs libcurl: %s", dlerror());
	return err_hint(err, "install libcurl4 (Debian, Ubuntu) or libcurl (Fedora)");
}

struct push {
	char *url, *name;
	struct worker *worker;
	struct upload_history history;
	size_t queued;
	_Atomic int64_t deadline;
	atomic_size_t dropped;

	/* The worker's own. */
	CURL *handle;
	char answer[200]; /* how the server's latest one began */
};

struct credentials {
	char *token, *user, *password, *tenant;
};

static void credentials_guard(struct credentials *credentials)
{
	free(credentials->token);
	free(credentials->user);
	free(credentials->password);
	free(credentials->tenant);
}

/* From the variable `name`, or from the file that the variable `name`_FILE names. */
static bool read_secret(const char *name, char **secret, struct err *err)
{
	AUTO(free) char *file_variable = xasprintf("%s_FILE", name);
	const char *path = getenv(file_variable), *text = getenv(name);
	char contents[MAX_SECRET + 1];

	if (path && *path) {
		AUTO(fclose) FILE *file = fopen(path, "re");
		size_t size = file ? fread(contents, 1, MAX_SECRET, file) : 0;

		if (!file || ferror(file))
			return err_errno(err, "cannot read %s, which %s names", path,
					 file_variable);
		while (size && (contents[size - 1] == '\n' || contents[size - 1] == '\r'))
			size--;
		contents[size] = '\0';
		text = contents;
	}
	if (text && (strpbrk(text, "\r\n") || strlen(text) >= MAX_SECRET))
		return err_set_kind(err, ERR_USAGE, "%s must be one line of under %d bytes", name,
				    MAX_SECRET);
	*secret = text && *text ? xstrdup(text) : NULL;
	return true;
}

static bool read_credentials(struct credentials *credentials, struct err *err)
{
	return read_secret("LSPY_PUSH_TOKEN", &credentials->token, err) &&
	       read_secret("LSPY_PUSH_USER", &credentials->user, err) &&
	       read_secret("LSPY_PUSH_PASSWORD", &credentials->password, err) &&
	       read_secret("LSPY_PUSH_TENANT", &credentials->tenant, err);
}

static bool check_url(const char *url, struct err *err)
{
	CURLU *parsed = curl.url();
	char *user = NULL;
	bool valid = parsed && !curl.url_set(parsed, CURLUPART_URL, url, 0);
	bool has_user = valid && !curl.url_get(parsed, CURLUPART_USER, &user, 0);

	curl.free(user);
	curl.url_cleanup(parsed);
	/* Neither message repeats the URL, which may hold a secret. */
	if (has_user) {
		err_set_kind(err, ERR_USAGE,
			     "the --push URL holds credentials, which ps shows to all");
		return err_hint(err,
				"set LSPY_PUSH_USER and LSPY_PUSH_PASSWORD, or LSPY_PUSH_TOKEN");
	}
	if (valid && !strpbrk(url, "?#") &&
	    (!strncasecmp(url, "http://", 7) || !strncasecmp(url, "https://", 8)))
		return true;
	err_set_kind(err, ERR_USAGE, "--push needs an http or https URL without a query");
	return err_hint(err, "for example: --push http://localhost:4040");
}

bool push_check(const char *url, const struct profile_label *labels, size_t label_count,
		struct err *err)
{
	AUTO(credentials) struct credentials credentials = { 0 };

	for (size_t i = 0; i < label_count; i++) {
		if (strlen(labels[i].value) > MAX_LABEL_VALUE)
			return err_set_kind(
				err, ERR_USAGE,
				"Pyroscope cannot take over %d bytes in the value of label %s",
				MAX_LABEL_VALUE, labels[i].key);
		if (strpbrk(labels[i].value, ",={}"))
			return err_set_kind(
				err, ERR_USAGE,
				"Pyroscope cannot take , = { or } in the value of label %s",
				labels[i].key);
	}
	return load_curl(err) && check_url(url, err) && read_credentials(&credentials, err);
}

static bool out_of_time(struct push *push)
{
	return clock_now() >= push->deadline;
}

static int on_progress(void *push, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
		       curl_off_t sent)
{
	(void)to_get, (void)got, (void)to_send, (void)sent;
	return out_of_time(push);
}

static size_t on_answer(char *bytes, size_t size, size_t count, void *context)
{
	struct push *push = context;
	size_t used = strlen(push->answer);

	snprintf(push->answer + used, sizeof push->answer - used, "%.*s", (int)(size * count),
		 bytes);
	return size * count;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *start,
				     const char *value)
{
	AUTO(free) char *header = value ? xasprintf("%s%s", start, value) : NULL;

	return header ? curl.slist_append(headers, header) : headers;
}

static CURLcode post(struct push *push, const char *url, const struct upload *upload,
		     const struct credentials *credentials)
{
	struct curl_slist *headers = add_header(NULL, "Content-Type: ", "application/octet-stream");

	headers = add_header(headers, "Expect:", "");
	headers = add_header(headers, "Authorization: Bearer ", credentials->token);
	headers = add_header(headers, "X-Scope-OrgID: ", credentials->tenant);
	curl.easy_setopt(push->handle, CURLOPT_URL, url);
	curl.easy_setopt(push->handle, CURLOPT_HTTPHEADER, headers);
	curl.easy_setopt(push->handle, CURLOPT_USERNAME, credentials->user);
	curl.easy_setopt(push->handle, CURLOPT_PASSWORD, credentials->password);
	curl.easy_setopt(push->handle, CURLOPT_POSTFIELDS, upload->body);
	curl.easy_setopt(push->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)upload->size);
	push->answer[0] = '\0';

	CURLcode result = curl.easy_perform(push->handle);
	curl.slist_free_all(headers);
	return result;
}

enum outcome {
	DELIVERED,
	TRY_AGAIN,
	REFUSED
};

static enum outcome attempt(struct push *push, const char *url, const struct upload *upload,
			    struct err *err)
{
	/* Read each time, since mounted secrets are rotated. */
	AUTO(credentials) struct credentials credentials = { 0 };
	long status = 0;

	if (upload_is_too_old(upload, clock_read(CLOCK_REALTIME))) {
		err_set(err, "it has waited until it is too old for the server");
		return REFUSED;
	}
	if (!read_credentials(&credentials, err))
		return TRY_AGAIN;

	CURLcode result = post(push, url, upload, &credentials);
	if (result != CURLE_OK) {
		err_set(err, "%s",
			result == CURLE_ABORTED_BY_CALLBACK ? "the server has not answered"
							    : curl.easy_strerror(result));
		return TRY_AGAIN;
	}
	curl.easy_getinfo(push->handle, CURLINFO_RESPONSE_CODE, &status);
	if (status / 100 == 2)
		return DELIVERED;
	err_set(err, "HTTP %ld %.*s", status, (int)strcspn(push->answer, "\r\n"), push->answer);
	if (status == 401 || status == 403)
		err_hint(err, "check LSPY_PUSH_TOKEN, or LSPY_PUSH_USER and LSPY_PUSH_PASSWORD");
	return status >= 500 || status == 408 || status == 429 ? TRY_AGAIN : REFUSED;
}

static void pause_for(struct push *push, int64_t nanoseconds)
{
	const struct timespec step = clock_timespec(50 * NS_PER_MS);

	for (int64_t end = clock_now() + nanoseconds; clock_now() < end && !out_of_time(push);)
		nanosleep(&step, NULL);
}

static void deliver_part(struct push *push, const struct uploads *uploads,
			 const struct upload *upload)
{
	AUTO(free)
	char *url = xasprintf("%s?name=%s&from=%" PRId64 "&until=%" PRId64 "&sampleRate=%" PRId64
			      "&format=pprof&spyName=" PACKAGE_NAME,
			      push->url, push->name, upload->unix_ns / NS_PER_SECOND,
			      MAX(uploads->end_unix_ns, upload->unix_ns) / NS_PER_SECOND,
			      uploads->rate);
	enum outcome outcome = TRY_AGAIN;
	struct err err = { 0 };

	for (int n = 0; n < ATTEMPTS && outcome == TRY_AGAIN; n++) {
		pause_for(push, n ? FIRST_PAUSE_NS << (n - 1) : 0);
		if (out_of_time(push))
			break;
		outcome = attempt(push, url, upload, &err);
	}
	if (outcome == DELIVERED) {
		/* A server that makes progress is waited for. */
		if (push->deadline != INT64_MAX)
			push->deadline = clock_now() + GRACE_NS;
		return;
	}
	push->dropped++;
	if (err.kind) {
		err_prefix(&err, "dropped an upload to %s", push->url);
		say_error(&err);
	}
}

static void deliver(void *push, void *item)
{
	AUTO(uploads_destroy) struct uploads *uploads = item;

	for (size_t i = 0; i < uploads->parts.count; i++)
		deliver_part(push, uploads, &uploads->parts.items[i]);
}

static void drop(void *context, void *item)
{
	AUTO(uploads_destroy) struct uploads *uploads = item;
	struct push *push = context;
	struct err err;

	push->dropped += uploads->parts.count;
	err_set(&err, "dropped an upload to %s: the backlog is full", push->url);
	say_error(&err);
}

/* "service{key=value,...}", escaped for a URL. */
static char *series_name(CURL *handle, const struct profile_label *labels, size_t label_count,
			 const char *service)
{
	AUTO(free) char *name = NULL;
	const char *separator = "";
	size_t size;
	FILE *out = open_memstream(&name, &size);

	if (!out)
		out_of_memory();
	for (size_t i = 0; i < label_count; i++)
		if (!strcmp(labels[i].key, "service_name"))
			service = labels[i].value;
	for (; *service; service++)
		putc(isalnum((unsigned char)*service) || strchr(".-", *service) ? *service : '_',
		     out);
	putc('{', out);
	for (size_t i = 0; i < label_count; i++, separator = ",")
		fprintf(out, "%s%s=%s", separator, labels[i].key, labels[i].value);
	putc('}', out);
	fclose(out);
	return curl.easy_escape(handle, name, 0);
}

static char *ingest_url(const char *url)
{
	int length = (int)strlen(url), suffix = (int)strlen("/ingest");

	while (url[length - 1] == '/')
		length--;

	bool complete = length - suffix > (int)strlen("https://") &&
			!strncmp(url + length - suffix, "/ingest", suffix);
	return xasprintf("%.*s%s", length, url, complete ? "" : "/ingest");
}

static void push_destroy(struct push *push)
{
	if (!push)
		return;
	curl.free(push->name);
	curl.easy_cleanup(push->handle);
	curl.global_cleanup();
	series_deinit(&push->history.series);
	free(push->url);
	free(push);
}
DEFINE_GUARD(push_destroy, struct push *)

struct push *push_start(const char *url, const struct profile_label *labels, size_t label_count,
			const char *program, struct err *err)
{
	AUTO(push_destroy) struct push *push = xcalloc(1, sizeof *push);

	push->url = ingest_url(url);
	push->deadline = INT64_MAX;
	push->history.series = (struct series){ .fixed = labels, .fixed_count = label_count };
	if (curl.global_init(CURL_GLOBAL_DEFAULT) || !(push->handle = curl.easy_init())) {
		err_set(err, "cannot start libcurl");
		return NULL;
	}
	push->name = series_name(push->handle, labels, label_count, program);
	curl.easy_setopt(push->handle, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
	curl.easy_setopt(push->handle, CURLOPT_NOSIGNAL, 1L);
	curl.easy_setopt(push->handle, CURLOPT_TIMEOUT_MS, REQUEST_TIMEOUT_MS);
	curl.easy_setopt(push->handle, CURLOPT_WRITEFUNCTION, on_answer);
	curl.easy_setopt(push->handle, CURLOPT_WRITEDATA, push);
	curl.easy_setopt(push->handle, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl.easy_setopt(push->handle, CURLOPT_XFERINFODATA, push);
	curl.easy_setopt(push->handle, CURLOPT_NOPROGRESS, 0L);
	push->worker = worker_start(
		&(struct worker_job){ deliver, drop, push, BACKLOG_PROFILES, BACKLOG_BYTES }, err);
	return push->worker ? TAKE(push) : NULL;
}

void push_profile(struct push *push, const struct profile *profile)
{
	if (!profile_sample_count(profile))
		return;

	/* The parts wait as one item, so that a large profile cannot crowd out its own. */
	struct uploads *uploads = uploads_create(profile, &push->history);
	push->queued += uploads->parts.count;
	worker_give(push->worker, uploads, uploads->bytes);
}

bool push_finish(struct push *finished, struct err *err)
{
	AUTO(push_destroy) struct push *push = finished;

	push->deadline = clock_now() + GRACE_NS;
	worker_finish(push->worker);
	if (push->dropped)
		return err_set(err, "%zu of %zu uploads to %s were dropped", (size_t)push->dropped,
			       push->queued, push->url);
	say("pushed %zu upload%s to %s", push->queued, push->queued == 1 ? "" : "s", push->url);
	return true;
}

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"

bool push_check(const char *url, const struct profile_label *labels, size_t label_count,
		struct err *err)
{
	err_set_kind(err, ERR_USAGE, "this lspy was built without libcurl, so it cannot --push");
	return err_hint(err, "use --every and upload the files, or build lspy with libcurl");
}

struct push *push_start(const char *url, const struct profile_label *labels, size_t label_count,
			const char *program, struct err *err)
{
	push_check(url, labels, label_count, err);
	return NULL;
}

void push_profile(struct push *push, const struct profile *profile)
{
}

bool push_finish(struct push *push, struct err *err)
{
	return true;
}

#endif
