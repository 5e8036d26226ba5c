#include "formats/read/pprof_requests.h"

#include "formats/request_counts.h"

/* A count of one file, and a sum over files, stay below this, so adding them cannot overflow. */
#define COUNT_MAX (INT64_C(1) << 60)

/* Estimating an endpoint takes a fixed time, which a few bytes must not ask for without end. */
enum {
	ENDPOINTS_MAX = 1 << 16,
	BOUNDS_MAX = 1 << 24,
};

static const char *read_gaps(struct profile *profile, const Pprof__Gaps *gaps)
{
	if (gaps->n_ns != gaps->n_counts)
		return "its gaps between looks lack their counts";
	for (size_t i = 0; i < gaps->n_ns; i++) {
		int32_t step = duration_step(gaps->ns[i]);

		if (gaps->counts[i] < 0 ||
		    gaps->counts[i] > COUNT_MAX - profile_requests(profile)->gaps[step])
			return "a count of gaps is out of range";
		profile_add_gaps(profile, step, gaps->counts[i]);
	}
	return NULL;
}

static const char *read_requests(struct import *import, const Pprof__Profile *file,
				 const Pprof__Requests *requests)
{
	if ((uint64_t)requests->endpoint >= file->n_strings)
		return "a string is missing";
	if (requests->count <= 0 || requests->count > COUNT_MAX ||
	    requests->least_ns > requests->most_ns)
		return "a count of requests is out of range";

	const ProtobufCBinaryData *name = &file->strings[requests->endpoint];
	const struct request_count count = {
		import_text(import, name->data, name->len),
		duration_step(requests->least_ns),
		duration_step(requests->most_ns),
		requests->has_start != 0,
		requests->count,
	};
	strpool_intern(&import->endpoints, count.endpoint);
	if (strpool_count(&import->endpoints) > ENDPOINTS_MAX ||
	    profile_requests(import->profile)->requests.count >= BOUNDS_MAX)
		return "it has too many endpoints";
	if (profile_add_requests(import->profile, &count) > COUNT_MAX)
		return "a count of requests is out of range";
	return NULL;
}

const char *pprof_requests_read(struct import *import, const Pprof__Profile *file)
{
	const char *damage = NULL;

	if (!file->n_gaps || !profile_is_wall_time(import->profile) ||
	    !profile_is_time(import->profile))
		return NULL;
	import->files_with_requests++;
	profile_set_has_requests(import->profile, true);
	for (size_t i = 0; i < file->n_gaps && !damage; i++)
		damage = read_gaps(import->profile, file->gaps[i]);
	for (size_t i = 0; i < file->n_requests && !damage; i++)
		damage = read_requests(import, file, file->requests[i]);
	return damage;
}
