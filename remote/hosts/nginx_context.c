/* nginx_context.c - how far a request has come, what it waits for, and its ngx.ctx.  The Lua
 * module's record for the request tells most of that. */
#include <string.h>

#include "base/text.h"
#include "remote/hosts/nginx.h"
#include "remote/luajit/paths.h"
#include "remote/luajit/vm.h"
#include "remote/sample/stack.h"

enum context_field {
	CONTEXT_PHASE,
	CONTEXT_TABLE, /* the index of ngx.ctx in a table of the registry; negative until it is used
			*/
};

static const char *const field_names[] = { "lua_ctx.context", "lua_ctx.ctx_ref" };

#define TABLES_KEY "ngx_lua_ctx_tables"
#define RECORD LOAD(ADD(ANY, ANY), CONST(0))

static const struct rule rules[] = {
	{ "ngx_http_lua_ffi_get_phase", RETURNS(LOAD(RECORD, HOLE(CONTEXT_PHASE))), .first = true },
	{ "ngx_http_lua_ffi_get_ctx_ref", LOADS_SIZED(RECORD, HOLE(CONTEXT_TABLE), CONST(4)),
	  .first = true },
};

/* By the number of its bit. */
static const char *const phases[] = {
	"set",
	"rewrite",
	"access",
	"content",
	"log",
	"header_filter",
	"body_filter",
	"timer",
	"init_worker",
	"balancer",
	"ssl_cert",
	"ssl_session_store",
	"ssl_session_fetch",
	"exit_worker",
	"ssl_client_hello",
	"server_rewrite",
};

void nginx_context_init(struct nginx *nginx)
{
	nginx->record_layout.names = field_names;
	host_extract(&nginx->host, rules, ARRAY_SIZE(rules), &nginx->record_layout, 0,
		     &(struct err){ 0 });
}

/* As ngx.get_phase() spells it; "" if unknown.  It is the last phase in which Lua was entered. */
static const char *read_phase(const struct nginx *nginx, struct memory *memory, addr_t record)
{
	uint16_t bits;

	if (!record || !layout_has(&nginx->record_layout, CONTEXT_PHASE) ||
	    !mem_u16(memory, record + host_field(&nginx->record_layout, CONTEXT_PHASE), &bits) ||
	    __builtin_popcount(bits) != 1)
		return "";
	return phases[__builtin_ctz(bits)];
}

static addr_t table_in(struct lj_heap heap, uint64_t value)
{
	return lj_value_type(heap, value) == LJ_TABLE ? lj_value_pointer(heap, value) : 0;
}

/* The stream module has a state of its own, which has no table by this name. */
static addr_t find_tables(struct nginx *nginx, struct luajit *lj, const struct walk *walk)
{
	struct lj_heap heap = lj_heap_in(lj, walk->in.memory),
		       later = lj_heap_in(lj, walk->in.later.unchecked);
	size_t cursor = 0;

	/* A registry never moves. */
	for (addr_t g; !nginx->registry && (g = lj_next_state(lj, &cursor));) {
		addr_t registry = lj_find_registry(later, g);

		if (lj_find_table(later, registry, TABLES_KEY))
			nginx->registry = registry;
	}

	addr_t tables = table_in(heap, lj_path_field(lj, heap.memory, nginx->registry, TABLES_KEY));
	if (!tables && !lj_find_table(later, nginx->registry, TABLES_KEY))
		nginx->registry = 0;
	return tables;
}

static addr_t find_table(struct nginx *nginx, struct luajit *lj, const struct walk *walk,
			 addr_t record)
{
	struct lj_heap heap = lj_heap_in(lj, walk->in.memory);
	uint32_t index;

	/* The first word is set under `lua_code_cache off`, which gives each request its own state.
	 */
	if (!record || mem_pointer(heap.memory, record) ||
	    !layout_has(&nginx->record_layout, CONTEXT_TABLE) ||
	    !mem_u32(heap.memory, record + host_field(&nginx->record_layout, CONTEXT_TABLE),
		     &index) ||
	    index > INT32_MAX)
		return 0;
	return table_in(heap, lj_path_item(heap, find_tables(nginx, lj, walk), index));
}

/* Sets the chosen labels whose paths start at ngx.ctx. */
static void follow_paths(struct nginx *nginx, struct walk *walk, addr_t record)
{
	const struct label_paths *chosen = walk->in.requests.chosen;
	const struct label_path *path = label_paths_next(chosen, PATH_NGINX_CONTEXT, NULL);
	struct luajit *lj = luajit_of(nginx->host.vm);
	addr_t table = path && lj->ready ? find_table(nginx, lj, walk, record) : 0;

	for (; table && path; path = label_paths_next(chosen, PATH_NGINX_CONTEXT, path))
		lj_path_follow(lj, walk, table, path);
}

/* Not after its name, which may be found only later and would then make two endpoints of one. */
void nginx_context_name_timer(const struct host *host, const struct walk *walk, struct stack *stack)
{
	const struct function *outermost = NULL;
	char name[LABEL_VALUE_SIZE];

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, host->vm, &cursor);) {
		const struct function *function = stack->script.items[cursor.index].function;

		if (function && function->file && *function->file)
			outermost = function;
	}
	if (!outermost || walk->script_status != WALK_OK)
		return;
	text_fit(name, sizeof name, "timer (%s:%d)", path_base(outermost->file),
		 (int)outermost->first_line);
	labels_set(&stack->labels, LABEL_ENDPOINT, name);
}

static void label_wait(struct nginx *nginx, struct walk *walk, addr_t request, const char *phase)
{
	struct luajit *lj = luajit_of(nginx->host.vm);

	lj_begin_walk(lj, walk);
	if (!lj->entries.count) {
		/* The Lua module's record still has the last phase in which it ran. */
		if (nginx_peers_label_upstream(nginx, walk, request))
			labels_set(&walk->labels, LABEL_PHASE, "content");
		return;
	}
	labels_set(&walk->labels, LABEL_PHASE, phase);
	if (!walk->in.task)
		return;

	addr_t coroutine =
		nginx_coroutine_record(nginx, walk, request, lj->entries.items[0].thread.address);
	if (coroutine)
		nginx_peers_label_cosocket(walk, request, coroutine);
}

void nginx_context_label(struct nginx *nginx, struct walk *walk, addr_t request, bool is_fake)
{
	const struct request_options *options = &walk->in.requests;

	if (!is_fake && !options->follows && !options->chosen)
		return;

	addr_t record = nginx_lua_record(nginx, walk->in.memory, request);
	const char *phase = read_phase(nginx, walk->in.memory, record);
	if (!strcmp(phase, "timer"))
		nginx->timer_in = walk->in.serial;
	if (options->follows)
		label_wait(nginx, walk, request, phase);
	follow_paths(nginx, walk, record);
}
