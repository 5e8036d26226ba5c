#include "base/label_rules.h"

#include <string.h>

#include "base/mask.h"

enum {
	KERNEL_IDS = 1 << 22, /* Linux has no more, so an id is never replaced. */
	NAMES_MAX = 1 << 16,
	REQUESTS_MAX = 1000,
	ENDPOINTS_MAX = 20000, /* Each example of a test suite is one. */
	QUERIES_MAX = 10000,
	CHOSEN_VALUES_MAX = 500,
	OUR_WORDS_MAX = 64, /* for values that are lspy's own words */
};

/* An endpoint is a name from the program's code or configuration.  A host that has it from
 * elsewhere masks it.  So do those that set a path or a query, which only they can take apart. */
const struct label_rule label_rules[LABEL_SLOT_COUNT] = {
	[LABEL_PID] = { "pid", KERNEL_IDS, .push = LABEL_PUSH_PER_WORKER },
	[LABEL_TID] = { "tid", KERNEL_IDS, .push = LABEL_PUSH_NEVER },
	[LABEL_THREAD_NAME] = { "thread_name", NAMES_MAX, LABEL_PUSH_PER_WORKER, mask_name },
	[LABEL_PROCESS_TITLE] = { "process_title", NAMES_MAX, LABEL_PUSH_PER_WORKER, mask_name },
	[LABEL_RUNTIME] = { "runtime", OUR_WORDS_MAX, .push = LABEL_PUSH_ALWAYS },
	[LABEL_VM_STATE] = { "vm_state", OUR_WORDS_MAX, .push = LABEL_PUSH_ALWAYS },
	[LABEL_WAIT] = { "wait", OUR_WORDS_MAX, .push = LABEL_PUSH_ALWAYS },
	[LABEL_INLINING] = { "inlining", OUR_WORDS_MAX, .push = LABEL_PUSH_ALWAYS },
	[LABEL_NATIVE_LEAF] = { "native_leaf", NAMES_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_TASK] = { "task", OUR_WORDS_MAX, .push = LABEL_PUSH_IF_ROOM },
	[LABEL_ENDPOINT] = { "endpoint", ENDPOINTS_MAX, .push = LABEL_PUSH_IF_ROOM },
	[LABEL_METHOD] = { "method", OUR_WORDS_MAX, .push = LABEL_PUSH_IF_ROOM },
	[LABEL_PATH] = { "path", REQUESTS_MAX, .push = LABEL_PUSH_IF_ROOM },
	[LABEL_PHASE] = { "phase", OUR_WORDS_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_BLOCKED_BY] = { "blocked_by", NAMES_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_PEER] = { "peer", REQUESTS_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_QUERY] = { "query", QUERIES_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_QUERY_RUNS] = { "query_runs", OUR_WORDS_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_REQUEST_AGE] = { "request_age", NAMES_MAX, .push = LABEL_PUSH_NEVER },
	[LABEL_REQUEST] = { "request", KERNEL_IDS, .push = LABEL_PUSH_NEVER },
	[LABEL_FIRST_CHOSEN... LABEL_SLOT_COUNT - 1] = { .distinct_max = CHOSEN_VALUES_MAX },
};

const struct label_rule *label_rule_named(const char *name)
{
	for (size_t key = 0; key < LABEL_KEY_COUNT; key++)
		if (!strcmp(label_rules[key].name, name))
			return &label_rules[key];
	return NULL;
}
