/* tracker.h - following requests from look to look, to count them and to label their samples.
 *
 * A request's endpoint may be known only late, and its duration only at its end.  So the tracker
 * holds a request's charges until then.  It knows no host and reads no clock. */
#pragma once

#include "src/sampling/recorder.h"

/* A request as one look shows it. */
struct sighting {
	uint64_t key;         /* It comes first, for sorting. */
	int64_t start_ns;     /* by the clock of the looks; 0 if it is not known */
	const char *endpoint; /* NULL or "" if this look does not show it */
};

typedef VEC(struct followed *) followed_list;

/* What is looked at as a whole: a thread, or the list of a host.  A request that a look at its lane
 * does not show has ended.  All zeroes is one that has had no look, and may have been busy before.
 */
struct lane {
	followed_list open; /* by key */
	int64_t looked_at;
	bool has_served;
};

struct tracker {
	struct charge_filter filter;
	struct recorder *recorder;

	/* The requests that samples refer to, by their tickets.  One that has ended stays until its
	 * place is needed, since charges come late. */
	struct followed **ticketed;
	uint64_t last_ticket;

	followed_list spare;
	int64_t ended; /* how many it has counted in the current profile; the caller may clear it */
};

/* From here on the recorder's charges pass through the tracker. */
void tracker_init(struct tracker *tracker, struct recorder *recorder);

/* Every lane must have been closed. */
void tracker_deinit(struct tracker *tracker);

/* `sightings` are all the requests of the lane at `now`.  It sorts them. */
void tracker_look(struct tracker *tracker, struct lane *lane, int64_t now,
		  struct sighting *sightings, size_t count);

/* For a lane that is known to be as it was. */
void tracker_look_again(struct tracker *tracker, struct lane *lane, int64_t now);

/* Its thread or process has ended, and with it any request. */
void tracker_close_lane(struct tracker *tracker, struct lane *lane, int64_t now);

/* Gives a request its endpoint, unless it has one or is not open. */
void tracker_name(struct lane *lane, uint64_t key, const char *endpoint);

/* What a sample of that request must carry; 0 if the request is not open. */
uint64_t tracker_ticket(struct tracker *tracker, struct lane *lane, uint64_t key);

/* For a profile that is about to be read: emits all that is held, with each request's age so far.
 */
void tracker_flush(struct tracker *tracker);
