/* redis.c - which script or function Redis or Valkey is running.
 *
 * While one runs, a global points at a record on the C stack, which names it. */
#include <string.h>

#include "base/clock.h"
#include "remote/hosts/loop.h"

enum redis_field {
	REDIS_RUNNING,
	REDIS_NAME,
	REDIS_REQUIRED,
	REDIS_START = REDIS_REQUIRED,
	REDIS_CLOCK_NAME,
};

static const char *const field_names[] = { "curr_run_ctx", "scriptRunCtx.funcname",
					   "scriptRunCtx.start_time", "monotonic_info_string" };

static const struct rule rules[] = {
	{ "scriptCurrFunction", RETURNS(LOAD(GLOBAL(HOLE(REDIS_RUNNING)), HOLE(REDIS_NAME))),
	  .first = true },
	{ "scriptRunDuration", LOADS(GLOBAL(HOLE(REDIS_RUNNING)), HOLE(REDIS_START)),
	  .first = true },
	{ "monotonicInfoString", RETURNS(PLUS(CONST(0), HOLE(REDIS_CLOCK_NAME))), .first = true },
};

struct redis {
	struct host host;
	struct layout layout;
	addr_t running;
	addr_t clock_name;            /* 0 if it is not known */
	struct addr_range call, cron; /* the code that runs a command, and the periodic work */
};

static enum extract_result attach(struct host *host, struct err *err)
{
	struct redis *redis = CONTAINER_OF(host, struct redis, host);
	addr_t function;

	if (!host_find_symbol(host, "evalCommand", &function))
		return EXTRACT_ABSENT;
	redis->layout.names = field_names;
	if (!host_extract(host, rules, ARRAY_SIZE(rules), &redis->layout, REDIS_REQUIRED, err))
		return EXTRACT_FAILED;

	const struct module *module = host_find_symbol(host, rules[0].function, &function);
	redis->running = module->bias + host_field(&redis->layout, REDIS_RUNNING);
	if (layout_has(&redis->layout, REDIS_CLOCK_NAME))
		redis->clock_name = module->bias + host_field(&redis->layout, REDIS_CLOCK_NAME);
	redis->call = host_find_function(host, "call");
	redis->cron = host_find_function(host, "serverCron");
	return EXTRACT_DONE;
}

/* Some builds count the processor's ticks instead, which tell scripts apart but give no age. */
static bool uses_system_clock(const struct redis *redis, struct later_memory later)
{
	char name[sizeof "POSIX"];

	return mem_cstring(later.unchecked, redis->clock_name, name, sizeof name) &&
	       !strcmp(name, "POSIX");
}

static void mark_script(const struct redis *redis, struct walk *walk, addr_t record)
{
	if (!walk->in.requests.follows || !layout_has(&redis->layout, REDIS_START))
		return;

	uint64_t start_us =
		mem_pointer(walk->in.memory, record + host_field(&redis->layout, REDIS_START));
	walk->request.key = start_us;
	if (uses_system_clock(redis, walk->in.later))
		walk->request.start_ns = (int64_t)(start_us * NS_PER_US);
}

/* call() keeps a command's start until its end, either in a register or in its frame. */
static void find_turn(const struct redis *redis, struct walk *walk)
{
	if (!loop_begin_turn(walk))
		return;

	size_t call = loop_find_frame(walk, redis->call), cron = loop_find_frame(walk, redis->cron);
	if (call != NO_FRAME && call && call + 1 < walk->native.count) {
		const struct native_frame *frame = &walk->native.items[call];

		loop_set_busy(walk, call);
		walk->turn.pass = loop_digest(walk->in.memory, frame->sp, frame[1].sp - frame->sp);
	} else if (cron != NO_FRAME && cron) {
		loop_set_busy(walk, cron);
	}
}

static void walk_host(struct host *host, struct walk *walk)
{
	const struct redis *redis = CONTAINER_OF(host, struct redis, host);
	struct memory *memory = walk->in.memory;
	char name[LABEL_VALUE_SIZE];

	find_turn(redis, walk);
	if (!walk->in.main_thread || !walk->native.count)
		return;

	addr_t record = mem_pointer(memory, redis->running);
	if (record < walk->native.items[0].sp)
		return;

	addr_t text = mem_pointer(memory, record + host_field(&redis->layout, REDIS_NAME));
	if (mem_cstring(memory, text, name, sizeof name))
		labels_set(&walk->labels, LABEL_ENDPOINT, name);
	mark_script(redis, walk, record);
}

const struct host_kind redis_host = {
	.name = "Redis",
	.runtime = &lua_runtime,
	.size = sizeof(struct redis),
	.attach = attach,
	.walk = walk_host,
	.has_loop = true,
	.needs_no_vm = true,
};
