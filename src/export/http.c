/* All that may be secret goes through a pipe, as curl's configuration.  The sampler reaps any child
 * that it finds, so the outcome is taken from curl's output and not from its exit status. */
#include "src/export/http.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/guard.h"
#include "src/child/helper.h"

#define SETTINGS_PATH "/proc/self/fd/3"

enum {
	SETTINGS_FD = 3,
	STATUS_DIGITS = 3,
	DECIMAL = 10,
	POLL_MS = 50,
};

struct curl_run {
	pid_t pid;
	int body, output, settings; /* our ends of its pipes */
};

static void curl_run_guard(struct curl_run *run)
{
	close_guard(&run->body);
	close_guard(&run->output);
	close_guard(&run->settings);
	if (run->pid)
		helper_wait(run->pid);
}

static bool open_pipe(int *reading, int *writing)
{
	int ends[2] = { -1, -1 };
	int failure = pipe2(ends, O_CLOEXEC);

	*reading = ends[0];
	*writing = ends[1];
	return !failure;
}

static bool start(struct curl_run *run, char *const *arguments, struct err *err)
{
	AUTO(close) int body = -1;
	AUTO(close) int output = -1;
	AUTO(close) int settings = -1;

	*run = (struct curl_run){ 0, -1, -1, -1 };

	bool has_pipes = open_pipe(&body, &run->body) && open_pipe(&run->output, &output) &&
			 open_pipe(&settings, &run->settings);
	if (!has_pipes)
		return err_errno(err, "cannot make a pipe for curl");

	int fds[] = { [STDIN_FILENO] = body,
		      [STDOUT_FILENO] = output,
		      [STDERR_FILENO] = output,
		      [SETTINGS_FD] = settings };
	run->pid = helper_start(arguments, fds, ARRAY_SIZE(fds));
	return run->pid || err_errno(err, "cannot run curl");
}

bool http_is_available(void)
{
	AUTO(curl_run) struct curl_run run;
	struct err ignored;

	return start(&run, (char *[]){ "curl", "--version", NULL }, &ignored);
}

static void write_setting(FILE *out, const char *name, const char *value)
{
	fprintf(out, "%s = \"", name);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			putc('\\', out);
		putc(*value, out);
	}
	fputs("\"\n", out);
}

/* The stream takes the descriptor. */
static FILE *stream_of(int *fd)
{
	FILE *stream = fdopen(*fd, "w");

	if (!stream)
		out_of_memory();
	*fd = -1;
	return stream;
}

/* Curl reads both before it connects.  If it has failed instead, its output says why. */
static void send_request(struct curl_run *run, const struct http_request *request)
{
	FILE *out = stream_of(&run->settings);

	write_setting(out, "url", request->url);
	fprintf(out, "max-time = %d\n", HTTP_TIMEOUT_SECONDS);
	for (const char *const *header = request->headers; *header; header++)
		write_setting(out, "header", *header);
	if (request->ca_file)
		write_setting(out, "cacert", request->ca_file);
	if (request->user || request->password) {
		AUTO(free)
		char *both = xasprintf("%s:%s", request->user ? request->user : "",
				       request->password ? request->password : "");

		write_setting(out, "user", both);
	}
	fclose(out);

	out = stream_of(&run->body);
	fwrite(request->body, 1, request->size, out);
	fclose(out);
}

/* Keeps the start of the output, and its last characters, which are the status. */
static bool read_output(const struct curl_run *run, const struct http_request *request,
			struct http_answer *answer)
{
	char status[STATUS_DIGITS + 1] = "000";
	size_t kept = 0;

	while (clock_now() < *request->deadline) {
		char bytes[BUFSIZ];
		int ready = poll(&(struct pollfd){ run->output, POLLIN, 0 }, 1, POLL_MS);

		if (ready <= 0)
			continue;

		ssize_t count = read(run->output, bytes, sizeof bytes);
		if (count <= 0) {
			answer->status = strtol(status, NULL, DECIMAL);
			return true;
		}
		for (ssize_t i = 0; i < count; i++) {
			if (kept < sizeof answer->text - 1)
				answer->text[kept++] = bytes[i];
			memmove(status, status + 1, STATUS_DIGITS - 1);
			status[STATUS_DIGITS - 1] = bytes[i];
		}
	}
	return false;
}

bool http_post(const struct http_request *request, struct http_answer *answer, struct err *err)
{
	static char *const arguments[] = {
		"curl",      "--disable",   "--silent",       "--show-error",
		"--globoff", "--config",    SETTINGS_PATH,    "--data-binary",
		"@-",        "--write-out", "\n%{http_code}", NULL,
	};
	AUTO(curl_run) struct curl_run run;

	if (!start(&run, arguments, err))
		return false;
	send_request(&run, request);

	bool has_ended = read_output(&run, request, answer);
	if (!has_ended) {
		kill(run.pid, SIGKILL);
		return err_set(err, "the server has not answered");
	}
	if (!answer->status)
		return err_set(err, "%.*s", (int)strcspn(answer->text, "\n"), answer->text);
	return true;
}
