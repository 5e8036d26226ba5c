#include "formats/write/stalls.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "formats/write/json.h"
#include "formats/write/requests.h"

/* Less of a stall than this in the run queue is not worth a word. */
#define NOTABLE_QUEUE_SHARE 0.2

enum {
	CAUSES_MAX = 1000,
};

struct cause_row {
	const char *text;
	int64_t count, ns, longest_ns;
};

/* The time of one stall at one place. */
struct part {
	struct cause cause;
	const char *within;
	int64_t is_total; /* It is the sum for the cause, whatever that was within. */

	int64_t ns;
};

/* What a stall is put down to. */
struct verdict {
	struct cause cause;
	const char *within, *endpoint;
	uint32_t position; /* of the heaviest sample with that cause */
};

static int64_t add_part(struct table *parts, struct part key, int64_t ns)
{
	struct part *part = table_get_or_add(parts, &key);

	part->ns += ns;
	return part->ns;
}

static struct verdict find_verdict(const struct profile *profile)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };
	AUTO(table_deinit) struct table parts = TABLE_OF(struct part, ns);
	const struct profile_sample *sample = &cursor.sample;
	struct verdict verdict = { 0 };
	int64_t most_ns = -1, most_within_ns = -1;
	const char *within;

	while (profile_next(profile, &cursor)) {
		struct part key = { cause_of(profile, sample, &within), .is_total = true };
		int64_t ns = add_part(&parts, key, sample->amount);

		if (ns > most_ns)
			verdict.cause = key.cause;
		most_ns = MAX(most_ns, ns);
	}
	for (cursor.position = 0; profile_next(profile, &cursor);) {
		struct part key = { .cause = cause_of(profile, sample, &within) };
		const char *endpoint = profile_sample_get(sample, LABEL_ENDPOINT);

		verdict.endpoint = verdict.endpoint ? verdict.endpoint : endpoint;
		if (key.cause.name != verdict.cause.name || key.cause.file != verdict.cause.file ||
		    key.cause.line != verdict.cause.line)
			continue;
		key.within = within;

		int64_t ns = add_part(&parts, key, sample->amount);
		if (ns <= most_within_ns)
			continue;
		most_within_ns = ns;
		verdict.within = within;
		verdict.position = cursor.position;
	}
	return verdict;
}

static void write_frames(FILE *out, const struct profile *profile, uint32_t position)
{
	AUTO(profile_cursor) struct profile_cursor cursor = { .position = position - 1 };

	profile_next(profile, &cursor);
	for (size_t i = 0; i < cursor.sample.depth; i++) {
		const struct profile_location *location =
			profile_location(profile, cursor.sample.locations[i]);
		const struct profile_function *function =
			profile_function(profile, location->function);

		fputs(i ? ",{" : "{", out);
		requests_write_json_cause(
			out, &(struct cause){ function->name, function->file, location->line });
		fprintf(out, ",\"kind\":\"%s\"}", view_kind_name(function->kind));
	}
}

static void write_json(FILE *out, const struct stall_facts *stall, const struct profile *sliced,
		       const struct verdict *verdict)
{
	fprintf(out,
		"{\"pid\":%" PRId64 ",\"start\":%" PRId64 ",\"duration\":%" PRId64
		",\"queued\":%" PRId64 ",\"whole\":%s,\"endpoint\":",
		stall->pid, stall->start_unix_ns, stall->ns, stall->queued_ns,
		stall->is_whole ? "true" : "false");
	json_write(out, verdict->endpoint ? json_string(verdict->endpoint) : json_null());
	fputs(",\"cause\":{", out);
	requests_write_json_cause(out, &verdict->cause);
	json_write_after(out,
			 ",\"in\":", verdict->within ? json_string(verdict->within) : json_null());
	fputs("},\"frames\":[", out);
	write_frames(out, sliced, verdict->position);
	fputs("]}\n", out);
}

static void write_line(FILE *out, const struct stall_facts *stall, const char *endpoint,
		       const char *cause)
{
	time_t seconds = stall->start_unix_ns / NS_PER_SECOND;
	char time[sizeof "23:59:59"] = "";
	struct tm local;
	AUTO(free)
	char *length = xasprintf("%s%s", stall->is_whole ? "" : ">=", view_time(stall->ns).text);

	if (localtime_r(&seconds, &local))
		strftime(time, sizeof time, "%T", &local);
	fprintf(out, "%s.%03" PRId64 " %9s %7" PRId64 "  %s  %s", time,
		stall->start_unix_ns % NS_PER_SECOND / NS_PER_MS, length, stall->pid,
		endpoint ? endpoint : "-", cause);
	if ((double)stall->queued_ns > NOTABLE_QUEUE_SHARE * (double)stall->ns)
		fprintf(out, "  (%s without a CPU)", view_time(stall->queued_ns).text);
	putc('\n', out);
}

static void count_cause(struct stall_log *log, const char *cause, int64_t ns)
{
	bool is_full = log->causes.count >= CAUSES_MAX && !strpool_find(&log->texts, cause);
	struct cause_row key = { .text = strpool_intern(&log->texts,
							is_full ? LABEL_OTHER : cause) };
	struct cause_row *row = table_get_or_add(&log->causes, &key);

	row->count++;
	row->ns += ns;
	row->longest_ns = MAX(row->longest_ns, ns);
}

void stall_log_begin(struct stall_log *log, FILE *out)
{
	log->causes = TABLE_OF(struct cause_row, count);
	if (log->json)
		fputs("{\"stalls\":[\n", out);
}

void stall_log_add(struct stall_log *log, const struct stall_facts *stall, FILE *out)
{
	AUTO(profile_destroy)
	struct profile *sliced =
		slice_apply(&(struct slice){ 0 }, SLICE_FOR_TABLE, stall->profile, NULL, NULL);
	struct verdict verdict = find_verdict(sliced);
	AUTO(free) char *cause = cause_text(&verdict.cause, verdict.within, 0);

	if (log->json) {
		fputs(log->count ? "," : "", out);
		write_json(out, stall, sliced, &verdict);
	} else {
		if (!log->count)
			fprintf(out, "%-12s %9s %7s  ENDPOINT  CAUSE\n", "START", "LENGTH", "PID");
		write_line(out, stall, verdict.endpoint, cause);
	}
	log->count++;
	count_cause(log, cause, stall->ns);
}

static int longest_total_first(const void *left, const void *right)
{
	const struct cause_row *a = left, *b = right;

	return (a->ns < b->ns) - (a->ns > b->ns);
}

void stall_log_end(struct stall_log *log, FILE *out)
{
	if (log->json)
		fputs("]}\n", out);
	if (log->json || !log->count)
		return;
	table_sort(&log->causes, longest_total_first);
	fprintf(out, "\n%7s %9s %9s  CAUSE\n", "STALLS", "TOTAL", "LONGEST");
	for (uint32_t id = 1; id <= log->causes.count; id++) {
		const struct cause_row *row = table_at(&log->causes, id);

		fprintf(out, "%7" PRId64 " %9s %9s  %s\n", row->count, view_time(row->ns).text,
			view_time(row->longest_ns).text, row->text);
	}
}

void stall_log_guard(struct stall_log *log)
{
	table_deinit(&log->causes);
	strpool_deinit(&log->texts);
}
