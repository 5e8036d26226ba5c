#include "remote/hosts/request.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/mask.h"

const char *request_method(const char *method, size_t size)
{
	static const char *const methods[] = {
		"GET",     "POST",     "PUT",       "DELETE", "HEAD", "PATCH", "OPTIONS", "TRACE",
		"CONNECT", "PROPFIND", "PROPPATCH", "MKCOL",  "COPY", "MOVE",  "LOCK",    "UNLOCK",
	};

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (size == strlen(methods[i]) && !memcmp(method, methods[i], size))
			return methods[i];
	return size ? LABEL_OTHER : "";
}

void request_set_method(struct labels *labels, const char *method, size_t size)
{
	labels_set(labels, LABEL_METHOD, request_method(method, size));
}

void request_set_path(struct labels *labels, const char *path, size_t size)
{
	char input[REQUEST_PATH_MAX + 1], output[LABEL_VALUE_SIZE];

	snprintf(input, sizeof input, "%.*s", (int)MIN(size, REQUEST_PATH_MAX), path);
	input[strcspn(input, "?#;")] = '\0';
	mask_path(output, sizeof output, input);
	labels_set(labels, LABEL_PATH, output);
}

void request_set_endpoint(struct labels *labels, const char *name, size_t size)
{
	char text[LABEL_VALUE_SIZE];

	snprintf(text, sizeof text, "%.*s", (int)MIN(size, sizeof text - 1), name);
	labels_set(labels, LABEL_ENDPOINT, text);
}

/* nginx has the seconds and the milliseconds of the time of day.  freenginx, from 1.29, has only
 * the second word, and the milliseconds of the monotonic clock in it. */
int64_t request_age_ms(struct request_start start, int64_t unix_ms, int64_t monotonic_ms)
{
	const uint64_t second = NS_PER_SECOND / NS_PER_MS;
	uint64_t seconds = (uint64_t)start.words[0], ms = (uint64_t)start.words[1];
	uint64_t age = ms < second ? (uint64_t)unix_ms - (seconds * second + ms)
				   : (uint64_t)monotonic_ms - ms;

	return MAX((int64_t)age, -1);
}

/* It was rounded down, so the middle of its millisecond is the best guess. */
void request_mark_start(struct request_mark *mark, struct request_start start)
{
	uint64_t seconds = (uint64_t)start.words[0], ms = (uint64_t)start.words[1];

	mark->start_is_unix = ms < NS_PER_SECOND / NS_PER_MS;
	if (!mark->start_is_unix)
		seconds = 0;
	mark->start_ns = (int64_t)(seconds * NS_PER_SECOND + ms * NS_PER_MS + NS_PER_MS / 2);
}
