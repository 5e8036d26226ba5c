#include "src/sampling/sinks.h"

#include <string.h>

static void add_to_sums(struct sink *sink, const struct sample_event *event)
{
	(void)sink;
	profile_add_values(event->profile, event->stack, event->labels, event->values);
}

struct sink summing_sink(void)
{
	return (struct sink){ .take = add_to_sums };
}

static void add_to_tally(struct sink *sink, const struct sample_event *event)
{
	struct tally *tally = CONTAINER_OF(sink, struct tally, sink);

	tally->samples[event->status] += event->values[EVENT_SAMPLES];
}

static void restart_tally(struct sink *sink)
{
	struct tally *tally = CONTAINER_OF(sink, struct tally, sink);

	memset(tally->samples, 0, sizeof tally->samples);
}

void tally_init(struct tally *tally)
{
	*tally = (struct tally){ .sink = { add_to_tally, restart_tally } };
}

int64_t tally_total(const struct tally *tally)
{
	int64_t total = 0;

	for (int status = 0; status < WALK_STATUS_COUNT; status++)
		total += tally->samples[status];
	return total;
}
