#include "remote/native/libunwind_step.h"

#include <libunwind-ptrace.h>
#include <string.h>

#include "extract/elf/cfi.h"

/* Exported for remote unwinders such as libunwind-ptrace, but in no header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
			       unw_proc_info_t *info, int need_unwind_info, void *context);

/* libunwind finds the one-entry search table that we make up at this address. */
enum {
	TABLE_ADDRESS = 16
};

struct libunwind {
	unw_addr_space_t space;
};

struct step {
	const struct walk *walk;
	const struct native_frame *frame;
	int32_t table[2]; /* function start and FDE, from the function start */
	enum walk_status failure;
};

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
			  int need_unwind_info, void *context)
{
	struct step *step = context;
	const struct module *module = step->frame->module;
	struct addr_range function;

	if (!cfi_function_at(module->image, ip - module->bias, &function))
		return -UNW_ENOINFO;
	step->table[1] = (int32_t)(cfi_fde_at(module->image, function.start) - function.start);

	unw_dyn_info_t table = {
		.start_ip = function.start + module->bias,
		.end_ip = function.end + module->bias,
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.u.rti = { .segbase = function.start + module->bias,
			   .table_data = TABLE_ADDRESS,
			   .table_len = 1 },
	};
	return search_unwind_table(space, ip, &table, info, need_unwind_info, context);
}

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

static bool read_constant(const struct step *step, addr_t address, uint64_t *value)
{
	const struct mapping *mapping = space_mapping_at(step->walk->space, address);
	const struct module *module = step->frame->module;

	return mapping && mapping->module == module && !mapping->writable &&
	       mem_u64(image_memory(module->image), address - module->bias, value);
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
		      void *context)
{
	struct step *step = context;

	(void)space;
	if (write)
		return -UNW_EINVAL;
	/* It looks at the code behind a return address, without removing the signature. */
	address &= step->walk->pointer_mask;
	if (address == TABLE_ADDRESS) {
		memcpy(value, step->table, sizeof *value);
	} else if (!read_constant(step, address, value) &&
		   !mem_u64(step->walk->memory, address, value)) {
		step->failure = WALK_UNREADABLE;
		return -UNW_EINVAL;
	}
	return 0;
}

/* On both CPUs, libunwind numbers registers as DWARF does, and the pc follows the last. */
static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
		      void *context)
{
	struct step *step = context;
	const struct cpu *cpu = step->walk->space->cpu;

	(void)space;
	if (write)
		return -UNW_EREADONLYREG;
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
	struct step *step = context;

	(void)space, (void)ip;
	if (name && size)
		*name = '\0';
	*offset = 0;
	if (step->failure == WALK_BAD_FRAME)
		step->failure = WALK_NO_UNWIND_INFO;
	return -UNW_ENOINFO;
}

struct libunwind *libunwind_create(void)
{
	struct libunwind *libunwind = xmalloc(sizeof *libunwind);
	unw_accessors_t accessors = _UPT_accessors;

	accessors.find_proc_info = find_proc_info;
	accessors.put_unwind_info = put_unwind_info;
	accessors.get_dyn_info_list_addr = no_dynamic_info;
	accessors.access_mem = access_mem;
	accessors.access_reg = access_reg;
	accessors.access_fpreg = no_fpreg;
	accessors.resume = NULL;
	accessors.get_proc_name = no_name;
#if UNW_VERSION_MAJOR > 1 || UNW_VERSION_MINOR >= 8
	/* libunwind-ptrace's own would take our context for theirs. */
	accessors.get_elf_filename = NULL;
	accessors.get_proc_ip_range = NULL;
	accessors.ptrauth_insn_mask = NULL;
#endif
	libunwind->space = unw_create_addr_space(&accessors, 0);
	if (!libunwind->space)
		out_of_memory();
	/* Its cache is keyed by address alone, which is wrong across processes and dlclose. */
	unw_set_caching_policy(libunwind->space, UNW_CACHE_NONE);
	return libunwind;
}

void libunwind_destroy(struct libunwind *libunwind)
{
	if (libunwind)
		unw_destroy_addr_space(libunwind->space);
	free(libunwind);
}

enum walk_status libunwind_step(struct libunwind *libunwind, const struct walk *walk,
				const struct native_frame *frame, bool is_signal,
				struct regs *caller)
{
	const struct cpu *cpu = walk->space->cpu;
	struct step step = { walk, frame, .failure = WALK_BAD_FRAME };
	unw_cursor_t cursor;
	unw_word_t value;

	if (unw_init_remote(&cursor, libunwind->space, &step) < 0)
		return step.failure;

	int result = unw_step(&cursor);
	*caller = (struct regs){ 0 };
	/* After a failed access, libunwind guesses. */
	if (result < 0 || step.failure != WALK_BAD_FRAME)
		return step.failure;
	/* A root's rule never gets here, so 0 is no end.  On arm64, 1.6 says it of a signed return
	 * address, and 1.8 of a frame pointer of 0. */
	if (!result)
		return WALK_NO_UNWIND_INFO;
	for (int number = 0; number < REG_COUNT; number++) {
		bool exists = cpu->has_link_register || number < cpu->return_address;

		if (exists && (is_signal || cpu->callee_saved >> number & 1) &&
		    !unw_get_reg(&cursor, number, &value))
			regs_set(caller, number, value);
	}
	if (unw_get_reg(&cursor, UNW_REG_SP, &value) ||
	    unw_get_reg(&cursor, UNW_REG_IP, &caller->pc))
		return step.failure;
	regs_set(caller, cpu->sp, value);
	caller->pc &= walk->pointer_mask;
	return WALK_OK;
}
