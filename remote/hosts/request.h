/* request.h - a request's method and path as labels, with nothing of a user in them. */
#pragma once

#include "remote/labels.h"
#include "remote/request_mark.h"

enum {
	REQUEST_PATH_MAX = 512, /* No more than this is ever needed. */
};

/* One that HTTP does not define becomes "other". */
const char *request_method(const char *method, size_t size);
void request_set_method(struct labels *labels, const char *method, size_t size);

/* The query is dropped, and each segment that may be data becomes ":id". */
void request_set_path(struct labels *labels, const char *path, size_t size);

/* The two words before the method of a request of nginx's. */
struct request_start {
	int64_t words[2];
};

/* -1 if it makes no sense. */
int64_t request_age_ms(struct request_start start, int64_t unix_ms, int64_t monotonic_ms);

void request_mark_start(struct request_mark *mark, struct request_start start);

/* For a name that the target's program has given. */
void request_set_endpoint(struct labels *labels, const char *name, size_t size);
