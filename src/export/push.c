#include "src/export/push.h"

#include <ctype.h>
#include <inttypes.h>
#include <regex.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/worker.h"
#include "config.h"
#include "src/cli/say.h"
#include "src/export/http.h"
#include "src/export/uploads.h"

#define QUIET_ATTEMPTS 4                 /* An outage that lasts longer is told. */
#define FIRST_PAUSE_NS (250 * NS_PER_MS) /* doubles after each attempt */
#define LONGEST_PAUSE_NS (2 * NS_PER_SECOND)
#define GRACE_NS (3 * NS_PER_SECOND) /* for each upload that is waiting, when lspy ends */
#define BACKLOG_PROFILES 32
#define BACKLOG_BYTES (8 << 20)
#define MAX_SECRET 8192
#define MAX_LABEL_VALUE 2048

#define USER_AGENT ("User-Agent: " PACKAGE_NAME "/" PACKAGE_VERSION)

#define SCHEME "^https?://"
#define HOST "([^][/?#@:[:space:]]+|\\[[0-9a-z:.%]+\\])"
#define PORT "(:[0-9]{0,5})?"
#define PATH "(/[^?#[:space:]]*)?$"

struct push {
	char *url, *name;
	struct worker *worker;
	struct upload_history history;
	size_t queued;
	_Atomic int64_t deadline;
	atomic_size_t dropped;
	bool has_told_outage;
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

static const char *ca_file(void)
{
	const char *path = getenv("LSPY_PUSH_CA_FILE");

	return path && *path ? path : NULL;
}

static bool matches(const char *text, const char *pattern)
{
	regex_t compiled;
	int failure = regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB);

	if (failure)
		out_of_memory();

	bool is_match = regexec(&compiled, text, 0, NULL, 0) == 0;
	regfree(&compiled);
	return is_match;
}

static bool check_url(const char *url, struct err *err)
{
	/* Neither message repeats the URL, which may hold a secret. */
	if (matches(url, "^[a-z]+://[^/]*@")) {
		err_set_kind(err, ERR_USAGE,
			     "the --push URL holds credentials, which ps shows to all");
		return err_hint(err,
				"set LSPY_PUSH_USER and LSPY_PUSH_PASSWORD, or LSPY_PUSH_TOKEN");
	}
	if (matches(url, SCHEME HOST PORT PATH))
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
	if (!check_url(url, err) || !read_credentials(&credentials, err))
		return false;
	if (ca_file() && access(ca_file(), R_OK))
		return err_errno(err, "cannot read %s, which LSPY_PUSH_CA_FILE names", ca_file());
	if (http_is_available())
		return true;
	err_set(err, "--push needs curl, and there is none on the PATH");
	return err_hint(err, "install curl, or use --every and upload the files");
}

static bool out_of_time(struct push *push)
{
	return clock_now() >= push->deadline;
}

static bool post(struct push *push, const char *url, const struct upload *upload,
		 const struct credentials *credentials, struct http_answer *answer, struct err *err)
{
	AUTO(free)
	char *token = credentials->token ? xasprintf("Authorization: Bearer %s", credentials->token)
					 : NULL;
	AUTO(free)
	char *tenant =
		credentials->tenant ? xasprintf("X-Scope-OrgID: %s", credentials->tenant) : NULL;
	const char *headers[] = {
		"Content-Type: application/octet-stream",
		USER_AGENT,
		"Expect:",
		token ? token : tenant,
		token ? tenant : NULL,
		NULL,
	};
	struct http_request request = {
		url,       headers,      credentials->user, credentials->password,
		ca_file(), upload->body, upload->size,      &push->deadline
	};

	return http_post(&request, answer, err);
}

/* Pyroscope answers 422 both to a bad profile and when its storage is down.  Only the text tells
 * which, and a refusal may quote any label. */
static bool is_passing(const struct http_answer *answer)
{
	long status = answer->status;

	if (status == 422)
		return !matches(answer->text, "invalid|label") &&
		       matches(answer->text, "unavailable|internal|deadline|timeout|canceled|"
					     "connection refused|live replicas|empty ring");
	return status >= 500 || status == 408 || status == 429;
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
	struct http_answer answer = { 0 };

	if (upload_is_too_old(upload, clock_read(CLOCK_REALTIME))) {
		err_set(err, "it has waited until it is too old for the server");
		return REFUSED;
	}
	if (!read_credentials(&credentials, err) ||
	    !post(push, url, upload, &credentials, &answer, err))
		return TRY_AGAIN;

	long status = answer.status;
	if (status / 100 == 2)
		return DELIVERED;
	err_set(err, "HTTP %ld %.*s", status, (int)strcspn(answer.text, "\r\n"), answer.text);
	if (status == 401 || status == 403)
		err_hint(err, "check LSPY_PUSH_TOKEN, or LSPY_PUSH_USER and LSPY_PUSH_PASSWORD");
	return is_passing(&answer) ? TRY_AGAIN : REFUSED;
}

static void pause_for(struct push *push, int64_t nanoseconds)
{
	const struct timespec step = clock_timespec(50 * NS_PER_MS);

	for (int64_t end = clock_now() + nanoseconds; clock_now() < end && !out_of_time(push);)
		nanosleep(&step, NULL);
}

/* It gives up only when waiting longer would cost a newer period. */
static enum outcome keep_trying(struct push *push, const char *url, const struct upload *upload,
				struct err *err)
{
	int64_t pause = FIRST_PAUSE_NS;

	for (size_t attempts = 1; !out_of_time(push); attempts++) {
		enum outcome outcome = attempt(push, url, upload, err);

		if (outcome != TRY_AGAIN || !worker_has_room(push->worker))
			return outcome;
		if (attempts == QUIET_ATTEMPTS && !push->has_told_outage) {
			say("cannot push to %s for now, and will keep trying: %s", push->url,
			    err->cause);
			push->has_told_outage = true;
		}
		pause_for(push, pause);
		pause = MIN(2 * pause, LONGEST_PAUSE_NS);
	}
	return TRY_AGAIN;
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
	struct err err = { 0 };
	enum outcome outcome = keep_trying(push, url, upload, &err);

	if (outcome == DELIVERED) {
		push->has_told_outage = false;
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

static void write_escaped(FILE *out, const char *text)
{
	for (const unsigned char *next = (const unsigned char *)text; *next; next++)
		fprintf(out, isalnum(*next) || strchr("-._~", *next) ? "%c" : "%%%02X", *next);
}

/* "service{key=value,...}", escaped for a URL. */
static char *series_name(const struct profile_label *labels, size_t label_count,
			 const char *service)
{
	char *name = NULL;
	size_t size;
	FILE *out = xopen_memstream(&name, &size);

	for (size_t i = 0; i < label_count; i++)
		if (!strcmp(labels[i].key, "service_name"))
			service = labels[i].value;
	for (; *service; service++)
		putc(isalnum((unsigned char)*service) || strchr(".-", *service) ? *service : '_',
		     out);
	write_escaped(out, "{");
	for (size_t i = 0; i < label_count; i++) {
		AUTO(free)
		char *pair = xasprintf("%s%s=%s", i ? "," : "", labels[i].key, labels[i].value);

		write_escaped(out, pair);
	}
	write_escaped(out, "}");
	fclose(out);
	return name;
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
	free(push->name);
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
	push->name = series_name(labels, label_count, program);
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
