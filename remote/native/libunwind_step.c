#include "remote/native/libunwind_step.h"

#include <libunwind-ptrace.h>
#include <string.h>

#include "extract/elf/cfi.h"
#include "remote/native/libunwind_tables.h"

/* Exported for remote unwinders such as libunwind-ptrace, but in no header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
			       unw_proc_info_t *info, int need_unwind_info, void *context);

enum {
	/* libunwind finds the one-entry search table that we make up at this address. */
	MADE_UP_TABLE = 16,
	MODULES_MAX = 1024,
};

struct tables {
	enum table_finder finder;
	struct search_table search;
	/* libunwind-ptrace keeps only one file open, so each module has a context of its own. */
	void *context;
};

struct libunwind {
	unw_addr_space_t space;
	struct cache tables; /* by the module's serial */
};

struct step {
	const struct module *module;
	const struct tables *tables;
	const struct walk *walk;          /* NULL while the tables are being opened */
	const struct native_frame *frame; /* likewise */
	void *held_thread;                /* a context for reading its registers, or NULL */
	int32_t made_up_table[2];         /* function start and FDE, from the function start */
	enum walk_status failure;
};

/* libunwind-ptrace passes its own context on to our accessors, so ours cannot be an argument. */
static _Thread_local struct step *step;

static int search_by_header(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
			    int need_unwind_info)
{
	const struct search_table *search = &step->tables->search;
	unw_dyn_info_t table = {
		.start_ip = step->module->range.start,
		.end_ip = step->module->range.end,
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.u.rti = { .segbase = search->header,
			   .table_data = search->entries,
			   .table_len = search->count },
	};

	if (!range_contains(step->module->range, ip))
		return -UNW_ENOINFO;
	return search_unwind_table(space, ip, &table, info, need_unwind_info, NULL);
}

static int search_by_index(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
			   int need_unwind_info)
{
	const struct module *module = step->module;
	struct addr_range function;

	if (!cfi_function_at(module->image, ip - module->bias, &function))
		return -UNW_ENOINFO;
	step->made_up_table[1] =
		(int32_t)(cfi_fde_at(module->image, function.start) - function.start);

	unw_dyn_info_t table = {
		.start_ip = function.start + module->bias,
		.end_ip = function.end + module->bias,
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.u.rti = { .segbase = function.start + module->bias,
			   .table_data = MADE_UP_TABLE,
			   .table_len = 1 },
	};
	return search_unwind_table(space, ip, &table, info, need_unwind_info, NULL);
}

static int search_by_libunwind_ptrace(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
				      int need_unwind_info)
{
	/* For another address it would open another file, perhaps during a hold. */
	if (!range_contains(step->module->range, ip))
		return -UNW_ENOINFO;
	return _UPT_find_proc_info(space, ip, info, need_unwind_info, step->tables->context);
}

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
			  int need_unwind_info, void *context)
{
	static int (*const searches[])(unw_addr_space_t, unw_word_t, unw_proc_info_t *, int) = {
		[TABLES_BY_LIBUNWIND_PTRACE] = search_by_libunwind_ptrace,
		[TABLES_BY_HEADER] = search_by_header,
		[TABLES_BY_INDEX] = search_by_index,
	};

	(void)context;
	return searches[step->tables->finder](space, ip, info, need_unwind_info);
}

/* libunwind frees what search_unwind_table() gave it.  libunwind-ptrace would free it again. */
static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *context)
{
	(void)space, (void)info, (void)context;
}

static int no_dynamic_info(unw_addr_space_t space, unw_word_t *list, void *context)
{
	(void)space, (void)context;
	*list = 0;
	return -UNW_ENOINFO;
}

/* A module's code and tables cannot have changed, so they come from its file. */
static bool read_constant(addr_t address, uint64_t *value)
{
	const struct module *module = step->module;
	const struct segment *segment = image_segment_at(module->image, address - module->bias);

	return segment && !segment->writable &&
	       mem_u64(image_memory(module->image), address - module->bias, value);
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
		      void *context)
{
	(void)space, (void)context;
	if (write)
		return -UNW_EINVAL;
	if (address == MADE_UP_TABLE) {
		memcpy(value, step->made_up_table, sizeof *value);
		return 0;
	}
	/* It looks at the code behind a return address, without removing the signature. */
	if (step->walk)
		address &= step->walk->in.pointer_mask;
	if (read_constant(address, value))
		return 0;
	if (step->walk && mem_u64(step->walk->in.memory, address, value))
		return 0;
	step->failure = WALK_UNREADABLE;
	return -UNW_EINVAL;
}

/* On both CPUs, libunwind numbers registers as DWARF does, and the pc follows the last. */
static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
		      void *context)
{
	const struct cpu *cpu = step->walk->in.space->cpu;

	(void)context;
	if (write)
		return -UNW_EREADONLYREG;
	if (step->held_thread)
		return _UPT_access_reg(space, number, value, false, step->held_thread);
	if (number == (cpu->has_link_register ? REG_COUNT : cpu->return_address)) {
		/* libunwind takes the first frame's address as exact. */
		*value = native_frame_address(step->frame);
	} else if (!regs_get(&step->frame->regs, number, value)) {
		step->failure = WALK_UNKNOWN_REGISTER;
		return -UNW_EBADREG;
	}
	return 0;
}

static int no_fpreg(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value, int write,
		    void *context)
{
	(void)space, (void)number, (void)write, (void)context;
	memset(value, 0, sizeof *value);
	return -UNW_EBADREG;
}

/* libunwind 1.8 asks on arm64, when it has given up on the CFI and begins to guess. */
static int no_name(unw_addr_space_t space, unw_word_t ip, char *name, size_t size,
		   unw_word_t *offset, void *context)
{
	(void)space, (void)ip, (void)context;
	if (name && size)
		*name = '\0';
	*offset = 0;
	if (step->failure == WALK_BAD_FRAME)
		step->failure = WALK_NO_UNWIND_INFO;
	return -UNW_ENOINFO;
}

static void close_tables(void *record)
{
	struct tables *tables = record;

	if (tables->context)
		_UPT_destroy(tables->context);
}

struct libunwind *libunwind_create(void)
{
	struct libunwind *libunwind = xmalloc(sizeof *libunwind);
	unw_accessors_t accessors = {
		.find_proc_info = find_proc_info,
		.put_unwind_info = put_unwind_info,
		.get_dyn_info_list_addr = no_dynamic_info,
		.access_mem = access_mem,
		.access_reg = access_reg,
		.access_fpreg = no_fpreg,
		.get_proc_name = no_name,
	};

	libunwind->tables = CACHE_OF(struct tables, MODULES_MAX, close_tables);
	libunwind->space = unw_create_addr_space(&accessors, 0);
	if (!libunwind->space)
		out_of_memory();
	/* Its cache is keyed by address alone, which is wrong across processes and dlclose. */
	unw_set_caching_policy(libunwind->space, UNW_CACHE_NONE);
	return libunwind;
}

void libunwind_destroy(struct libunwind *libunwind)
{
	if (!libunwind)
		return;
	cache_clear(&libunwind->tables);
	unw_destroy_addr_space(libunwind->space);
	free(libunwind);
}

static void *create_context(int tid)
{
	void *context = _UPT_create(tid);

	if (!context)
		out_of_memory();
	return context;
}

/* The first look-up makes libunwind-ptrace open the file, and shows whether it can use it. */
static bool finds_first_function(struct libunwind *libunwind, const struct module *module,
				 const struct tables *tables)
{
	struct step opening = { .module = module, .tables = tables };
	addr_t function = tables->search.first_function;
	unw_proc_info_t info = { 0 };

	step = &opening;

	int result = find_proc_info(libunwind->space, function, &info, false, NULL);
	step = NULL;
	return result >= 0 && info.start_ip == function;
}

enum table_finder libunwind_open(struct libunwind *libunwind, const struct module *module, int tid)
{
	struct tables *tables = cache_put(&libunwind->tables, module->serial);
	bool has_table = search_table_find(module, &tables->search);

	if (has_table && search_table_is_in_reach(module, tid)) {
		tables->finder = TABLES_BY_LIBUNWIND_PTRACE;
		tables->context = create_context(tid);

		bool works = finds_first_function(libunwind, module, tables);
		if (works)
			return tables->finder;
	}
	tables->finder = has_table ? TABLES_BY_HEADER : TABLES_BY_INDEX;
	return tables->finder;
}

bool libunwind_is_open(const struct libunwind *libunwind, const struct module *module)
{
	return cache_get(&libunwind->tables, module->serial);
}

static enum walk_status read_caller(unw_cursor_t *cursor, bool is_signal, struct regs *caller)
{
	const struct cpu *cpu = step->walk->in.space->cpu;
	unw_word_t value;

	*caller = (struct regs){ 0 };
	for (int number = 0; number < REG_COUNT; number++) {
		bool exists = cpu->has_link_register || number < cpu->return_address;
		bool is_restored = is_signal || cpu->callee_saved >> number & 1;

		if (exists && is_restored && !unw_get_reg(cursor, number, &value))
			regs_set(caller, number, value);
	}
	if (unw_get_reg(cursor, UNW_REG_SP, &value) || unw_get_reg(cursor, UNW_REG_IP, &caller->pc))
		return step->failure;
	regs_set(caller, cpu->sp, value);
	caller->pc &= step->walk->in.pointer_mask;
	return WALK_OK;
}

static enum walk_status take_step(struct libunwind *libunwind, bool is_signal, struct regs *caller)
{
	unw_proc_info_t info = { 0 };
	unw_cursor_t cursor;

	/* Without CFI libunwind guesses at a frame pointer, and that guess is unsound. */
	int found = find_proc_info(libunwind->space, native_frame_address(step->frame), &info,
				   false, NULL);
	if (found < 0)
		return WALK_NO_UNWIND_INFO;

	int started = unw_init_remote(&cursor, libunwind->space, NULL);
	if (started < 0)
		return step->failure;

	int result = unw_step(&cursor);
	/* After a failed access it guesses too. */
	if (result < 0 || step->failure != WALK_BAD_FRAME)
		return step->failure;
	/* 0 need not be a root.  On arm64, 1.6 says it of a signed return address, and 1.8 of a
	 * frame pointer of 0. */
	if (!result)
		return WALK_NO_UNWIND_INFO;
	return read_caller(&cursor, is_signal, caller);
}

enum walk_status libunwind_step(struct libunwind *libunwind, const struct walk *walk,
				const struct native_frame *frame, bool is_signal,
				struct regs *caller)
{
	bool is_held_leaf =
		walk->in.view == VIEW_HELD && walk->in.outer_tid && frame == walk->native.items;
	struct step this_step = {
		.module = frame->module,
		.tables = cache_get(&libunwind->tables, frame->module->serial),
		.walk = walk,
		.frame = frame,
		.held_thread = is_held_leaf ? create_context(walk->in.outer_tid) : NULL,
		.failure = WALK_BAD_FRAME,
	};

	step = &this_step;

	enum walk_status status = take_step(libunwind, is_signal, caller);
	step = NULL;
	if (this_step.held_thread)
		_UPT_destroy(this_step.held_thread);
	return status;
}
