#include "src/sampling/tracker.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "formats/request_counts.h"

/* nginx rounds a start to a millisecond, and a look takes some time. */
#define START_SLACK_NS (2 * NS_PER_MS)

enum {
	TICKETS = 1 << 14,
	TICKET_TRIES = 64,

	/* A request with more stacks than this is old enough to count as slow in any case. */
	HELD_MAX = 1024,

	/* The label `request` keeps samples from being summed.  So only that many requests with the
	 * same endpoint and bounds get it, and only those that have lasted for so many periods. */
	NAMED_MAX = 16,
	NAMED_FROM_PERIODS = 1,
};

typedef VEC(struct charge) charge_list;

struct followed {
	uint64_t key, ticket;
	int64_t start_ns;
	int64_t absent_at; /* the last look before it; 0 if there was none */
	int64_t first_seen_at, last_seen_at;
	char endpoint[LABEL_VALUE_SIZE];

	bool has_ended, is_named;
	charge_list held;
};

static int32_t age_step(const struct followed *request)
{
	int64_t since = request->start_ns ? request->start_ns : request->first_seen_at;

	return duration_step(request->last_seen_at - since);
}

static uint32_t add_labels(struct tracker *tracker, const struct followed *request, uint32_t labels)
{
	struct recorder *recorder = tracker->recorder;
	char name[sizeof "123456789abc"];

	if (request->endpoint[0])
		labels = recorder_add_label(recorder, labels, LABEL_ENDPOINT, request->endpoint);
	labels = recorder_add_label(recorder, labels, LABEL_REQUEST_AGE,
				    request_age_text(age_step(request)).text);
	if (!request->is_named)
		return labels;

	/* It must differ between the files that are merged. */
	uint64_t digest = hash_word(hash_word(0, request->key), (uint64_t)request->first_seen_at);
	snprintf(name, sizeof name, "%012" PRIx64, hash_word(digest, 0) >> 16);
	return recorder_add_label(recorder, labels, LABEL_REQUEST, name);
}

static void emit(struct tracker *tracker, const struct followed *request, struct charge charge)
{
	charge.sample.labels = add_labels(tracker, request, charge.sample.labels);
	recorder_send(tracker->recorder, &charge);
}

static void emit_held(struct tracker *tracker, struct followed *request)
{
	for (size_t i = 0; i < request->held.count; i++)
		emit(tracker, request, request->held.items[i]);
	free(request->held.items);
	request->held = (charge_list){ 0 };
}

static bool continues(const struct charge *last, const struct charge *next)
{
	return last->sample.stack == next->sample.stack &&
	       last->sample.labels == next->sample.labels &&
	       last->sample.task == next->sample.task && last->time_ns + last->ns == next->time_ns;
}

static void hold(struct tracker *tracker, struct followed *request, const struct charge *charge)
{
	size_t count = request->held.count;

	if (count && continues(&request->held.items[count - 1], charge)) {
		struct charge *last = &request->held.items[count - 1];

		last->count += charge->count;
		last->ns += charge->ns;
		return;
	}
	if (count == HELD_MAX)
		emit_held(tracker, request);
	*VEC_PUSH(request->held) = *charge;
}

static void take_charge(struct charge_filter *filter, const struct charge *charge)
{
	struct tracker *tracker = CONTAINER_OF(filter, struct tracker, filter);
	uint64_t ticket = charge->sample.ticket;
	struct followed *request = tracker->ticketed[ticket % TICKETS];

	if (!ticket || !request || request->ticket != ticket)
		recorder_send(tracker->recorder, charge);
	else if (request->has_ended)
		emit(tracker, request, *charge);
	else
		hold(tracker, request, charge);
}

void tracker_init(struct tracker *tracker, struct recorder *recorder)
{
	*tracker = (struct tracker){ { take_charge },
				     recorder,
				     .ticketed = xcalloc(TICKETS, sizeof *tracker->ticketed) };
	recorder->filter = &tracker->filter;
	recorder->counts_requests = true;
	profile_set_has_requests(recorder->profile, true);
}

void tracker_deinit(struct tracker *tracker)
{
	for (size_t i = 0; tracker->ticketed && i < TICKETS; i++)
		free(tracker->ticketed[i]);
	free(tracker->ticketed);
	free(tracker->spare.items);
}

/* One that was there before the first look, with no start, may have lasted for any time. */
static void count_request(struct tracker *tracker, struct followed *request, int64_t now)
{
	struct recorder *recorder = tracker->recorder;
	int64_t earliest_start = request->start_ns ? request->start_ns : request->absent_at;

	if (!earliest_start)
		return;

	const struct request_count bounds = {
		recorder_cap_label(recorder, LABEL_ENDPOINT, request->endpoint),
		age_step(request),
		MAX(duration_step(now - earliest_start), age_step(request)),
		request->start_ns != 0,
		1,
	};
	int64_t alike = profile_add_requests(recorder->profile, &bounds);
	request->is_named = alike <= NAMED_MAX && duration_of_step(bounds.least) >=
							  NAMED_FROM_PERIODS * recorder->period_ns;
	tracker->ended++;
}

static void end_request(struct tracker *tracker, struct followed *request, int64_t now)
{
	count_request(tracker, request, now);
	request->has_ended = true;
	emit_held(tracker, request);
	if (!request->ticket)
		free(request);
}

/* A start that lies before a look which did not show the request is not its own.  nginx gives all
 * the requests of one pass of its loop the time at which that began. */
static bool is_plausible(const struct followed *request, int64_t start_ns, int64_t now)
{
	return start_ns > 0 && start_ns >= request->absent_at - START_SLACK_NS &&
	       start_ns <= now + START_SLACK_NS;
}

static void note_sighting(struct followed *request, const struct sighting *sighting, int64_t now)
{
	request->last_seen_at = now;
	if (!request->start_ns && is_plausible(request, sighting->start_ns, now))
		request->start_ns = sighting->start_ns;
	if (sighting->endpoint && *sighting->endpoint)
		snprintf(request->endpoint, sizeof request->endpoint, "%s", sighting->endpoint);
}

static struct followed *begin_request(const struct lane *lane, uint64_t key, int64_t now)
{
	struct followed *request = xcalloc(1, sizeof *request);

	request->key = key;
	request->absent_at = lane->looked_at;
	request->first_seen_at = now;
	return request;
}

/* Threads that never serve a request would only blur what the gaps of the others are. */
static void note_gap(struct tracker *tracker, struct lane *lane, int64_t now)
{
	lane->has_served |= lane->open.count > 0;
	if (lane->has_served && lane->looked_at)
		profile_add_gaps(tracker->recorder->profile, duration_step(now - lane->looked_at),
				 1);
	lane->looked_at = now;
}

void tracker_look(struct tracker *tracker, struct lane *lane, int64_t now,
		  struct sighting *sightings, size_t count)
{
	followed_list before = lane->open, *after = &lane->open;
	size_t next = 0;

	if (count > 1)
		qsort(sightings, count, sizeof *sightings, compare_first_words);
	*after = tracker->spare;
	after->count = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t key = sightings[i].key;

		if (i && key == sightings[i - 1].key)
			continue;
		for (; next < before.count && before.items[next]->key < key; next++)
			end_request(tracker, before.items[next], now);

		bool is_open = next < before.count && before.items[next]->key == key;
		struct followed *request =
			is_open ? before.items[next] : begin_request(lane, key, now);
		next += is_open;
		note_sighting(request, &sightings[i], now);
		*VEC_PUSH(*after) = request;
	}
	for (; next < before.count; next++)
		end_request(tracker, before.items[next], now);
	tracker->spare = before;
	note_gap(tracker, lane, now);
}

void tracker_look_again(struct tracker *tracker, struct lane *lane, int64_t now)
{
	for (size_t i = 0; i < lane->open.count; i++)
		lane->open.items[i]->last_seen_at = now;
	note_gap(tracker, lane, now);
}

void tracker_close_lane(struct tracker *tracker, struct lane *lane, int64_t now)
{
	for (size_t i = 0; i < lane->open.count; i++)
		end_request(tracker, lane->open.items[i], now);
	free(lane->open.items);
	*lane = (struct lane){ 0 };
}

static int compare_to_request(const void *key, const void *item)
{
	uint64_t wanted = *(const uint64_t *)key, found = (*(struct followed *const *)item)->key;

	return (wanted > found) - (wanted < found);
}

static struct followed *find_open(const struct lane *lane, uint64_t key)
{
	struct followed **found = VEC_SEARCH(lane->open, &key, compare_to_request);

	return found ? *found : NULL;
}

void tracker_name(struct lane *lane, uint64_t key, const char *endpoint)
{
	struct followed *request = find_open(lane, key);

	if (request && !request->endpoint[0] && endpoint)
		snprintf(request->endpoint, sizeof request->endpoint, "%s", endpoint);
}

uint64_t tracker_ticket(struct tracker *tracker, struct lane *lane, uint64_t key)
{
	struct followed *request = find_open(lane, key);

	for (int tries = 0; request && !request->ticket && tries < TICKET_TRIES; tries++) {
		tracker->last_ticket++;

		struct followed **place = &tracker->ticketed[tracker->last_ticket % TICKETS];
		if (*place && !(*place)->has_ended)
			continue;
		free(*place);
		*place = request;
		request->ticket = tracker->last_ticket;
	}
	return request ? request->ticket : 0;
}

void tracker_flush(struct tracker *tracker)
{
	for (size_t i = 0; i < TICKETS; i++)
		if (tracker->ticketed[i])
			emit_held(tracker, tracker->ticketed[i]);
}
