/* tarantool.c - Tarantool's fibers: which one runs, and where the others have stopped.
 *
 * A fiber has a C stack of its own, so one that waits is walked as a thread is.  Lua runs only in
 * the main thread, whose `cord` names the running fiber and lists them all. */
#include <string.h>
#include <sys/param.h>

#include "base/mask.h"
#include "remote/hosts/loop.h"
#include "remote/hosts/tarantool_calls.h"
#include "remote/luajit/vm.h"

enum tarantool_field {
	CORD_FIBER,
	CORD_FIRST,      /* the second word of the head of its list */
	FIBER_FROM_LINK, /* a negative distance */
	FIBER_NAME,
	TARANTOOL_FIELD_COUNT,
};

static const char *const field_names[] = { "cord.fiber", "cord.alive", "fiber.link", "fiber.name" };

static const struct rule rules[] = {
	{ "fiber_self", RETURNS(LOAD(LOAD(ANY, ANY), HOLE(CORD_FIBER))), .first = true },
	{ "fiber_stat",
	  CALLS(ARG(0), PLUS(LOAD(LOAD(ANY, ANY), HOLE(CORD_FIRST)), HOLE(FIBER_FROM_LINK))),
	  .first = true },
	{ "fiber_name", RETURNS(LOAD(ARG(0), HOLE(FIBER_NAME))), .first = true },
	/* A short name is kept inside the fiber. */
	{ "fiber_set_name", STORES_SIZED(ARG(0), HOLE(FIBER_NAME), PLUS(ARG(0), ANY), CONST(8)),
	  .first = true },
};

enum {
	LINK_NEXT = WORD, /* A link names the one before it first. */
	FIBERS_MAX = 1 << 20,
	SAVED_WORDS_MAX = 32,
	DATA_SIZE_MAX = 64 << 20,
	SCHEDULER_REACH = 2048, /* from the start of the cord */

	/* A fiber last switched no further below its first frame than this, or above it. */
	SWITCH_DEPTH_MAX = 48 << 10,
	FIRST_FRAME_MAX = 4096,

	/* Frames of a fiber that has not begun or has ended: its entry, its loop and the yield. */
	IDLE_FRAMES = 3,

	MOCK_OLD = 0x70000000,
	MOCK_NEW = 0x70001000,
	MOCK_STACK = 0x70002000,
	MOCK_VALUE = 0x70003000,
};

/* What a switch leaves on the stack: for each register, the number of its word. */
struct saved_registers {
	uint32_t known;
	uint8_t words[REG_COUNT];
	uint8_t pc_word;
	addr_t size;
};

struct tarantool {
	struct host host;
	struct layout layout;
	struct saved_registers saved;
	struct tarantool_calls calls;
	addr_t cord,
		scheduler; /* The latter is a fiber within the former; 0 if it was not found. */

	/* The code that hands a message to its handler, and that of two such handlers. */
	struct addr_range deliver, call, eval;
};

static struct tarantool *tarantool_of(struct host *host)
{
	return CONTAINER_OF(host, struct tarantool, host);
}

static addr_t field(const struct tarantool *tarantool, enum tarantool_field name)
{
	return host_field(&tarantool->layout, name);
}

/* Just before the switch's last instruction, each register holds the number of its word. */
static bool note_saved(void *context, struct eval *eval, const struct instruction *instruction)
{
	const struct cpu *cpu = eval_cpu(eval);
	struct saved_registers *saved = context;
	uint8_t end = 0;

	if (!instruction->count || instruction->ops[instruction->count - 1].kind < OP_JUMP)
		return true;
	for (unsigned number = 0; number < REG_COUNT; number++) {
		struct value value = eval_get(eval, number);
		bool is_kept = cpu->callee_saved >> number & 1 || number == cpu->return_address;

		if (!is_kept || value.expr || value.constant - MOCK_VALUE >= SAVED_WORDS_MAX)
			continue;
		saved->known |= 1u << number;
		saved->words[number] = (uint8_t)(value.constant - MOCK_VALUE);
		end = MAX(end, saved->words[number] + 1);
	}
	saved->pc_word = cpu->has_link_register ? saved->words[cpu->return_address] : end;
	saved->size = cpu->has_link_register ? eval_get(eval, cpu->sp).constant - MOCK_STACK
					     : (addr_t)(end + 1) * WORD;
	return false;
}

static bool learn_switch(struct tarantool *tarantool)
{
	struct saved_registers *saved = &tarantool->saved;
	addr_t function;
	const struct module *module =
		host_find_symbol(&tarantool->host, "coro_transfer", &function);
	AUTO(eval_destroy) struct eval *eval = module ? eval_create_for_image(module->image) : NULL;

	if (!eval)
		return false;
	eval_set_argument(eval, 0, MOCK_OLD);
	eval_set_argument(eval, 1, MOCK_NEW);
	eval_poke(eval, MOCK_NEW, MOCK_STACK);
	for (addr_t word = 0; word < SAVED_WORDS_MAX; word++)
		eval_poke(eval, MOCK_STACK + word * WORD, MOCK_VALUE + word);
	eval_explore(eval, function - module->bias,
		     &(struct eval_options){ .visit = note_saved, .context = saved });
	return saved->known && saved->size <= (addr_t)SAVED_WORDS_MAX * WORD &&
	       saved->pc_word < SAVED_WORDS_MAX;
}

static bool read_name(const struct tarantool *tarantool, struct memory *memory, addr_t fiber,
		      char name[LABEL_VALUE_SIZE])
{
	addr_t text = mem_pointer(memory, fiber + field(tarantool, FIBER_NAME));

	return text && mem_cstring(memory, text, name, LABEL_VALUE_SIZE);
}

/* The list's ends lead back to its head, and the fibers there have names. */
static bool is_cord(const struct tarantool *tarantool, addr_t cord, addr_t first)
{
	const struct space *space = tarantool->host.vm->space;
	addr_t head = cord + field(tarantool, CORD_FIRST) - LINK_NEXT;
	char name[LABEL_VALUE_SIZE];

	return first != head && space_mapping_at(space, first) &&
	       mem_pointer(space->memory, first) == head &&
	       read_name(tarantool, space->memory, first + field(tarantool, FIBER_FROM_LINK),
			 name) &&
	       read_name(tarantool, space->memory,
			 mem_pointer(space->memory, cord + field(tarantool, CORD_FIBER)), name) &&
	       name[0];
}

/* Only a thread-local pointer leads to it, and a sleeping thread does not show where those are. */
static addr_t search_for_cord(const struct tarantool *tarantool, const struct module *module)
{
	size_t count;
	const struct segment *last = &image_segments(module->image, &count)[count - 1];
	addr_t start = roundup(module->bias + last->range.start + last->file_size, WORD);
	addr_t end = MAX(module->bias + last->range.end, start);
	size_t size = MIN(end - start, DATA_SIZE_MAX) / WORD * WORD;
	AUTO(free) addr_t *words = xmalloc(size + WORD);

	if (!mem_read(tarantool->host.vm->space->memory, start, words, size))
		return 0;
	for (size_t i = 0; i < size / WORD; i++) {
		addr_t cord = start + i * WORD - field(tarantool, CORD_FIRST);

		if (words[i] && is_cord(tarantool, cord, words[i]))
			return cord;
	}
	return 0;
}

static addr_t find_scheduler(const struct tarantool *tarantool)
{
	char name[LABEL_VALUE_SIZE];

	for (addr_t fiber = tarantool->cord; fiber - tarantool->cord < SCHEDULER_REACH;
	     fiber += WORD)
		if (read_name(tarantool, tarantool->host.vm->space->memory, fiber, name) &&
		    !strcmp(name, "sched"))
			return fiber;
	return 0;
}

static enum extract_result attach(struct host *host, struct err *err)
{
	struct tarantool *tarantool = tarantool_of(host);
	addr_t function;
	const struct module *module = host_find_symbol(host, "fiber_self", &function);

	if (!module || !host_find_symbol(host, "box_txn_begin", &function))
		return EXTRACT_ABSENT;
	tarantool->layout.names = field_names;
	if (!host_extract(host, rules, ARRAY_SIZE(rules), &tarantool->layout, TARANTOOL_FIELD_COUNT,
			  err))
		return EXTRACT_FAILED;
	if (!learn_switch(tarantool)) {
		err_set(err, "cannot tell what coro_transfer saves");
		return EXTRACT_FAILED;
	}
	if (!host_find_symbol(host, "main_cord", &tarantool->cord))
		tarantool->cord = search_for_cord(tarantool, module);
	if (!tarantool->cord) {
		err_set(err, "cannot find its list of fibers");
		return EXTRACT_FAILED;
	}
	tarantool->scheduler = find_scheduler(tarantool);
	tarantool->deliver = host_find_function(host, "cmsg_deliver");
	tarantool->call = host_find_function(host, "box_process_call");
	tarantool->eval = host_find_function(host, "box_process_eval");
	tarantool_calls_init(&tarantool->calls, host);
	return EXTRACT_DONE;
}

static void detach(struct host *host)
{
	tarantool_calls_deinit(&tarantool_of(host)->calls);
}

static addr_t running_fiber(const struct tarantool *tarantool, struct memory *memory)
{
	return mem_pointer(memory, tarantool->cord + field(tarantool, CORD_FIBER));
}

/* The cord names the next fiber a little before the stacks are switched. */
static bool owns_stack(const struct walk *walk, addr_t fiber)
{
	addr_t last_switch = mem_pointer(walk->in.memory, fiber);
	addr_t leaf = walk->native.items[0].sp,
	       root = walk->native.items[walk->native.count - 1].sp;

	return last_switch >= MIN(leaf, root - SWITCH_DEPTH_MAX) &&
	       last_switch < root + FIRST_FRAME_MAX;
}

/* A fiber's record counts its switches, before its name. */
static uint64_t digest_fiber(const struct tarantool *tarantool, struct memory *memory, addr_t fiber)
{
	return loop_digest(memory, fiber, field(tarantool, FIBER_NAME));
}

/* One fiber of the pool may serve many messages without a switch. */
static void find_turn(const struct tarantool *tarantool, struct walk *walk, addr_t fiber)
{
	if (!tarantool->scheduler || !loop_begin_turn(walk) || fiber == tarantool->scheduler ||
	    !owns_stack(walk, fiber))
		return;
	loop_set_busy(walk, loop_find_frame(walk, tarantool->deliver));
	walk->turn.handler = fiber;
	walk->turn.pass = digest_fiber(tarantool, walk->in.memory, tarantool->scheduler);
}

/* Fibers and messages are reused at once, but each call from a client gets a new Lua thread. */
static void mark_call(const struct tarantool *tarantool, struct walk *walk, addr_t fiber)
{
	struct luajit *lj = luajit_of(tarantool->host.vm);

	if (!walk->in.requests.follows || (loop_find_frame(walk, tarantool->call) == NO_FRAME &&
					   loop_find_frame(walk, tarantool->eval) == NO_FRAME))
		return;
	lj_begin_walk(lj, walk);
	if (!lj->entries.count)
		return;

	addr_t thread = lj->entries.items[lj->entries.count - 1].thread.address;
	walk->request = (struct request_mark){ hash_word(hash_word(0, fiber), thread),
					       .is_listed = true, fiber };
}

static uint64_t task_version(struct host *host, addr_t fiber)
{
	const struct tarantool *tarantool = tarantool_of(host);
	struct memory *memory = host->vm->space->memory;

	return fiber == running_fiber(tarantool, memory) ? 0
							 : digest_fiber(tarantool, memory, fiber);
}

static void walk_host(struct host *host, struct walk *walk)
{
	struct tarantool *tarantool = tarantool_of(host);
	const struct vm_task *task = walk->in.task;
	char name[LABEL_VALUE_SIZE];

	if (!walk->native.count || (task ? task->host != host : !walk->in.main_thread))
		return;

	addr_t fiber = task ? task->address : running_fiber(tarantool, walk->in.memory);
	if (!read_name(tarantool, walk->in.memory, fiber, name))
		return;
	find_turn(tarantool, walk, fiber);
	mark_call(tarantool, walk, fiber);
	if (task)
		labels_set(&walk->labels, LABEL_THREAD_NAME, name);

	/* A fiber may be named after its client.  Only a dump, which asks for details, shows that.
	 */
	char masked[LABEL_VALUE_SIZE];
	mask_name(masked, sizeof masked, name);
	/* The scheduler is a fiber too, but works for none. */
	if (!task && (strcmp(name, "sched") == 0 || !owns_stack(walk, fiber)))
		return;
	labels_set(&walk->labels, LABEL_ENDPOINT, walk->in.requests.details ? name : masked);
	tarantool_calls_walk(&tarantool->calls, walk, fiber);
}

static enum naming label(struct host *host, const struct walk *walk, struct stack *stack)
{
	tarantool_calls_label(&tarantool_of(host)->calls, host, walk, stack);
	return NAMING_DONE;
}

/* A fiber that ends under us leads to the list of dead ones, and never back to this head. */
static void list_tasks(struct host *host, struct task_listing *listing)
{
	const struct tarantool *tarantool = tarantool_of(host);
	struct memory *memory = host->vm->space->memory;
	addr_t head = tarantool->cord + field(tarantool, CORD_FIRST) - LINK_NEXT;
	AUTO(table_deinit) struct table links = TABLE_OF_KEYS(addr_t);
	addr_t link = mem_pointer(memory, head + LINK_NEXT);

	while (link && link != head && links.count < FIBERS_MAX && !table_find(&links, &link)) {
		table_add(&links, &link);
		link = mem_pointer(memory, link + LINK_NEXT);
	}
	listing->is_cut |= links.count == FIBERS_MAX;
	for (uint32_t id = 1; id <= links.count; id++) {
		addr_t fiber = *(addr_t *)table_at(&links, id) + field(tarantool, FIBER_FROM_LINK);

		listing->visit(listing, &(struct vm_task){ TASK_SUSPENDED, fiber, host->vm, host });
	}
}

static bool task_registers(struct host *host, addr_t fiber, struct regs *regs)
{
	const struct tarantool *tarantool = tarantool_of(host);
	const struct saved_registers *saved = &tarantool->saved;
	const struct space *space = host->vm->space;
	addr_t sp = mem_pointer(space->memory, fiber);
	uint64_t words[SAVED_WORDS_MAX] = { 0 };

	if (fiber == running_fiber(tarantool, space->memory) ||
	    !mem_read(space->memory, sp, words, saved->size))
		return false;
	for (unsigned number = 0; number < REG_COUNT; number++)
		if (saved->known >> number & 1)
			regs_set(regs, number, words[saved->words[number]]);
	regs_set(regs, space->cpu->sp, sp + saved->size);
	regs->pc = words[saved->pc_word];
	return regs->pc;
}

static bool task_is_idle(struct host *host, const struct walk *walk)
{
	const struct native_frame *caller = walk->native.count > 1 ? &walk->native.items[1] : NULL;
	struct symbol symbol;

	(void)host;
	if (walk->native.count <= IDLE_FRAMES && walk->native_status == WALK_OK)
		return true;
	return caller && caller->module &&
	       image_symbol_at(caller->module->image,
			       native_frame_address(caller) - caller->module->bias, &symbol) &&
	       !strcmp(symbol.name, "fiber_pool_f");
}

const struct host_kind tarantool_host = {
	.name = "Tarantool",
	.runtime = &luajit_runtime,
	.size = sizeof(struct tarantool),
	.attach = attach,
	.detach = detach,
	.walk = walk_host,
	.label = label,
	.list_tasks = list_tasks,
	.task_registers = task_registers,
	.task_is_idle = task_is_idle,
	.task_version = task_version,
	.has_loop = true,
};
