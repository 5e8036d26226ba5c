/* redis.c - which script or function Redis or Valkey is running.
 *
 * While one runs, a global points at a record on the C stack, which names it. */
#include "remote/hosts/native.h"

enum redis_field {
	REDIS_RUNNING,
	REDIS_NAME,
	REDIS_FIELD_COUNT,
};

static const char *const field_names[] = { "curr_run_ctx", "scriptRunCtx.funcname" };

static const struct rule rules[] = {
	{ "scriptCurrFunction", RETURNS(LOAD(GLOBAL(HOLE(REDIS_RUNNING)), HOLE(REDIS_NAME))),
	  .first = true },
};

struct redis {
	struct host host;
	struct layout layout;
	addr_t running;
};

static enum extract_result attach(struct host *host, struct err *err)
{
	struct redis *redis = CONTAINER_OF(host, struct redis, host);
	addr_t function;

	if (!host_find_symbol(host, "evalCommand", &function))
		return EXTRACT_ABSENT;
	redis->layout.names = field_names;
	if (!host_extract(host, rules, ARRAY_SIZE(rules), &redis->layout, REDIS_FIELD_COUNT, err))
		return EXTRACT_FAILED;

	const struct module *module = host_find_symbol(host, rules[0].function, &function);
	redis->running = module->bias + host_field(&redis->layout, REDIS_RUNNING);
	return EXTRACT_DONE;
}

static void walk_host(struct host *host, struct walk *walk)
{
	const struct redis *redis = CONTAINER_OF(host, struct redis, host);
	struct memory *memory = walk->in.memory;
	char name[LABEL_VALUE_SIZE];

	if (!walk->in.main_thread || !walk->native.count)
		return;

	addr_t record = mem_pointer(memory, redis->running);
	if (record < walk->native.items[0].sp)
		return;

	addr_t text = mem_pointer(memory, record + host_field(&redis->layout, REDIS_NAME));
	if (mem_cstring(memory, text, name, sizeof name))
		labels_set(&walk->labels, LABEL_ENDPOINT, name);
}

const struct host_kind redis_host = {
	.name = "Redis",
	.runtime = &lua_runtime,
	.size = sizeof(struct redis),
	.attach = attach,
	.walk = walk_host,
};
