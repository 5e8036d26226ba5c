/* http.h - one POST, made by the curl program.
 *
 * A static binary cannot load libcurl, and linking it would add 9 MB to every run. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

enum {
	HTTP_TIMEOUT_SECONDS = 15,
	HTTP_ANSWER_KEPT = 200,
};

struct http_request {
	const char *url;
	const char *const *headers;  /* ends with NULL */
	const char *user, *password; /* may be NULL */
	const char *ca_file;         /* likewise */
	const void *body;
	size_t size;
	const _Atomic int64_t *deadline; /* Another thread may bring it forward. */
};

struct http_answer {
	long status;
	char text[HTTP_ANSWER_KEPT]; /* how its body begins */
};

/* Whether there is a curl on the PATH. */
bool http_is_available(void);

/* False if no answer came.  One thread at a time may call it. */
bool http_post(const struct http_request *request, struct http_answer *answer, struct err *err);
