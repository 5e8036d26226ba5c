/* http_library.c - posting through libcurl.
 *
 * It is loaded only for --push.  With its TLS and LDAP libraries it would add 9 MB to every run,
 * and lspy would not start where it is missing. */
#include "config.h"
#include "src/export/http.h"

#ifdef HAVE_LIBCURL

#include <curl/curl.h>
#include <dlfcn.h>
#include <string.h>

#include "base/clock.h"

/* clang-format off */
#define CURL_FUNCTIONS(X) \
	X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) X(easy_strerror) \
	X(slist_append) X(slist_free_all)
/* clang-format on */

#define DECLARE(name) __typeof__(&curl_##name) name;
#define RESOLVE(name)                                                     \
	curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name); \
	if (!curl.name)                                                   \
		return false;

static struct {
	CURL_FUNCTIONS(DECLARE)
	CURL *handle; /* It keeps the connection open between posts. */
} curl;

static bool load(void)
{
	if (curl.handle)
		return true;

	void *library = dlopen("libcurl.so.4", RTLD_LAZY);
	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_LAZY);
	if (!library)
		return false;
	CURL_FUNCTIONS(RESOLVE)
	curl.handle = curl.easy_init();
	return curl.handle;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
		       curl_off_t sent)
{
	const struct http_request *request = context;

	(void)to_get, (void)got, (void)to_send, (void)sent;
	return clock_now() >= *request->deadline;
}

static size_t on_answer(char *bytes, size_t size, size_t count, void *context)
{
	struct http_answer *answer = context;
	size_t used = strlen(answer->text);

	snprintf(answer->text + used, sizeof answer->text - used, "%.*s", (int)(size * count),
		 bytes);
	return size * count;
}

static bool post(const struct http_request *request, struct http_answer *answer, struct err *err)
{
	struct curl_slist *headers = NULL;

	for (const char *const *header = request->headers; *header; header++)
		headers = curl.slist_append(headers, *header);
	curl.easy_setopt(curl.handle, CURLOPT_URL, request->url);
	curl.easy_setopt(curl.handle, CURLOPT_HTTPHEADER, headers);
	curl.easy_setopt(curl.handle, CURLOPT_USERNAME, request->user);
	curl.easy_setopt(curl.handle, CURLOPT_PASSWORD, request->password);
	curl.easy_setopt(curl.handle, CURLOPT_POSTFIELDS, request->body);
	curl.easy_setopt(curl.handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
	curl.easy_setopt(curl.handle, CURLOPT_NOSIGNAL, 1L);
	curl.easy_setopt(curl.handle, CURLOPT_TIMEOUT, (long)HTTP_TIMEOUT_SECONDS);
	curl.easy_setopt(curl.handle, CURLOPT_WRITEFUNCTION, on_answer);
	curl.easy_setopt(curl.handle, CURLOPT_WRITEDATA, answer);
	curl.easy_setopt(curl.handle, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl.easy_setopt(curl.handle, CURLOPT_XFERINFODATA, request);
	curl.easy_setopt(curl.handle, CURLOPT_NOPROGRESS, 0L);

	CURLcode result = curl.easy_perform(curl.handle);
	curl.slist_free_all(headers);
	if (result == CURLE_ABORTED_BY_CALLBACK)
		return err_set(err, HTTP_NO_ANSWER);
	if (result != CURLE_OK)
		return err_set(err, "%s", curl.easy_strerror(result));
	curl.easy_getinfo(curl.handle, CURLINFO_RESPONSE_CODE, &answer->status);
	return true;
}

const struct http_client http_library = { load, post };

#else

static bool is_built_in(void)
{
	return false;
}

const struct http_client http_library = { .is_available = is_built_in };

#endif
