#include "src/symbols/debuginfod.h"

#include "base/interrupt.h"
#include "config.h"

#ifdef HAVE_DEBUGINFOD

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/worker.h"
#include "formats/view/view.h"
#include "remote/native/names.h"
#include "src/child/crash.h"
#include "src/cli/say.h"

#define NAP_NS (50 * NS_PER_MS)

/* A firewall may swallow the request.  DEBUGINFOD_MAXTIME overrides this. */
#define SILENCE_MAX_NS (3 * NS_PER_SECOND)

/* Whoever has sent SIGTERM will soon send SIGKILL, and the profile is not saved yet. */
#define WAIT_AFTER_SIGNAL_NS (2 * NS_PER_SECOND)

/* The library asks once a second whether it is cancelled, and then removes its partial file. */
#define CANCELLING_MAX_NS (1200 * NS_PER_MS)

enum {
	DEFAULT_LIMIT_SECONDS = 30,
	LIMIT_SECONDS_MAX = 24 * 60 * 60,
	DOWNLOADS_MAX = 256,
	ROUNDS_MAX = 1000,
	DECIMAL = 10,
};

struct download {
	char *build_id, *name;
	atomic_bool is_done;
	int result; /* a descriptor, or an errno with a minus sign */
	bool is_settled;
};

/* The library is loaded on demand, since it brings some thirty others with it. */
static struct {
	bool was_tried;
	__typeof__(&debuginfod_begin) begin;
	__typeof__(&debuginfod_end) end;
	__typeof__(&debuginfod_set_progressfn) set_progress;
	__typeof__(&debuginfod_find_debuginfo) find;

	struct worker *worker;
	struct download downloads[DOWNLOADS_MAX];
	size_t count;
	atomic_long bytes_so_far;
	atomic_bool is_cancelled;
} state;

static int on_progress(debuginfod_client *client, long so_far, long total)
{
	(void)client;
	/* Until a server answers, the library counts its own rounds of waiting here. */
	if (total > 0 || so_far > ROUNDS_MAX)
		state.bytes_so_far = so_far;
	return state.is_cancelled;
}

static void fetch(void *context, void *item)
{
	struct download *download = item;
	debuginfod_client *client = state.is_cancelled ? NULL : state.begin();

	(void)context;
	download->result = -ECANCELED;
	state.bytes_so_far = 0;
	if (client) {
		state.set_progress(client, on_progress);
		download->result =
			state.find(client, (const unsigned char *)download->build_id, 0, NULL);
		state.end(client);
	}
	download->is_done = true;
}

static void start(void)
{
	static const struct worker_job job = { fetch, .max_items = DOWNLOADS_MAX,
					       .max_bytes = SIZE_MAX };
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	struct err err;

	state.was_tried = true;
	if (!urls || !*urls)
		return;

	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
	if (!library) {
		say("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is missing; install "
		    "libdebuginfod1");
		return;
	}
	state.begin = dlsym(library, "debuginfod_begin");
	state.end = dlsym(library, "debuginfod_end");
	state.set_progress = dlsym(library, "debuginfod_set_progressfn");
	state.find = dlsym(library, "debuginfod_find_debuginfo");
	if (state.begin && state.end && state.set_progress && state.find)
		state.worker = worker_start(&job, &err);
}

/* NULL if there have been too many. */
static struct download *download_for(const char *build_id, const struct image *image)
{
	for (size_t i = 0; i < state.count; i++)
		if (!strcmp(state.downloads[i].build_id, build_id))
			return &state.downloads[i];
	if (state.count == DOWNLOADS_MAX)
		return NULL;

	struct download *download = &state.downloads[state.count++];
	download->build_id = xstrdup(build_id);
	download->name = xstrdup(path_base(image_path(image)));
	worker_give(state.worker, download, 0);
	return download;
}

/* That a server does not know a binary is usual, and not worth a line.  Returns whether the binary
 * has taken the file. */
static bool settle(struct download *download, struct binary *binary)
{
	bool is_taken = download->result >= 0 && native_names_adopt(binary, download->result);
	bool is_news = !is_taken && !download->is_settled;

	if (is_news && download->result >= 0) {
		say("debuginfod's file for %s is damaged or of another build, and is not used",
		    download->name);
		close(download->result);
		download->result = -ENOENT;
	} else if (is_news && download->result != -ENOENT) {
		say("debuginfod gave nothing for %s: %s", download->name,
		    strerror(-download->result));
	}
	download->is_settled = true;
	return is_taken;
}

/* Returns the download that the binary waits for, or NULL. */
static const struct download *supply(struct binary *binary)
{
	for (;;) {
		const char *build_id = native_names_lacking_build_id(binary);
		struct download *download = build_id ? download_for(build_id, binary->image) : NULL;

		if (!download || !download->is_done)
			return download;

		bool is_taken = settle(download, binary);
		if (!is_taken)
			return NULL;
	}
}

/* Returns the first download that is still under way, or NULL. */
static const struct download *update(struct catalog *catalog)
{
	const struct download *pending = NULL;

	if (crash_cause() || state.is_cancelled)
		return NULL;
	if (!state.was_tried)
		start();
	for (size_t i = 0; state.worker && i < catalog->binaries.all.count; i++) {
		const struct download *download = supply(catalog->binaries.all.items[i]);

		if (!pending)
			pending = download;
	}
	return pending;
}

void debuginfod_poll(struct catalog *catalog)
{
	update(catalog);
}

/* 0 unless the user has set one. */
static int64_t chosen_limit_ns(void)
{
	const char *text = getenv("DEBUGINFOD_MAXTIME");
	long seconds = text ? strtol(text, NULL, DECIMAL) : 0;

	return seconds > 0 && seconds <= LIMIT_SECONDS_MAX ? seconds * NS_PER_SECOND : 0;
}

void debuginfod_await(struct catalog *catalog)
{
	const struct timespec nap = clock_timespec(NAP_NS);
	int64_t start = clock_now(), heard_at = start, chosen = chosen_limit_ns();
	int64_t usual =
		interrupt_has_come() ? WAIT_AFTER_SIGNAL_NS : DEFAULT_LIMIT_SECONDS * NS_PER_SECOND;
	int64_t limit = chosen ? chosen : usual, silence_max = chosen ? chosen : SILENCE_MAX_NS;
	const struct download *pending = update(catalog);

	while (pending && clock_now() - start < limit && clock_now() - heard_at < silence_max &&
	       !interrupt_is_pending()) {
		const struct download *before = pending;
		long bytes = state.bytes_so_far;

		say_progress("downloading the names of %s: %s; Ctrl-C skips this", pending->name,
			     view_bytes(bytes).text);
		nanosleep(&nap, NULL);
		pending = update(catalog);
		if (pending != before || state.bytes_so_far != bytes)
			heard_at = clock_now();
	}
	if (!pending)
		return;
	say("gave up waiting for debuginfod, at %s; DEBUGINFOD_MAXTIME sets the limit in seconds, "
	    "and --no-debuginfod asks no server",
	    pending->name);
	state.is_cancelled = true;
}

/* Downloads end in the order in which they were asked for. */
static bool is_downloading(void)
{
	return state.worker && state.count && !state.downloads[state.count - 1].is_done;
}

/* The library of elfutils 0.192 notices a cancellation only once a server has answered.  To wait
 * for it would keep lspy from ending for minutes, so its thread is left to end with the process. */
void debuginfod_stop(void)
{
	const struct timespec nap = clock_timespec(NAP_NS);
	int64_t deadline = clock_now() + CANCELLING_MAX_NS;

	state.is_cancelled = true;
	while (is_downloading() && clock_now() < deadline)
		nanosleep(&nap, NULL);
	if (!is_downloading())
		worker_finish(state.worker);
	state.worker = NULL;
}

#else

void debuginfod_poll(struct catalog *catalog)
{
	(void)catalog;
}

void debuginfod_await(struct catalog *catalog)
{
	(void)catalog;
}

void debuginfod_stop(void)
{
}

#endif
