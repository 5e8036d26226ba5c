/* plain.c - targets that take their input as it is: profiles, files of /proc, machine code and SQL.
 */
#include <string.h>

#include "base/sql.h"
#include "extract/code/prologue.h"
#include "remote/process/procfs.h"
#include "tests/fuzz/import.h"
#include "tests/fuzz/target.h"

static void run_profile(const uint8_t *bytes, size_t size)
{
	fuzz_import(bytes, size);
}

static void run_proc(const uint8_t *bytes, size_t size)
{
	AUTO(free) char *text = memcpy(xcalloc(size + 1, 1), bytes, size);
	struct map_list maps = { 0 };
	struct proc_syscall call;
	struct proc_stat stat;
	addr_t end = 0;

	if (proc_parse_stat(text, &stat))
		assert(strnlen(stat.name, sizeof stat.name) < sizeof stat.name);
	proc_parse_syscall(text, &call);
	proc_inner_id(text, 1);
	assert(strlen(proc_status_field(text, "CapEff")) <= size);
	proc_parse_maps(text, &maps);
	for (size_t i = 0; i < maps.entries.count; i++) {
		const struct map_entry *entry = &maps.entries.items[i];

		assert(end <= entry->range.start && entry->range.start < entry->range.end);
		assert(strlen(entry->name) <= size);
		end = entry->range.end;
	}
	free(maps.entries.items);
}

static void evaluate(const struct cpu *cpu, struct memory *memory, struct addr_range code)
{
	AUTO(eval_destroy) struct eval *eval = eval_create(cpu, memory, memory);
	AUTO(lifter_destroy) struct lifter *lifter = lifter_create(cpu);
	uint64_t result;

	if (!eval)
		return;
	lift_call_before(lifter, memory, code.end, &result);
	eval_sweep(eval, code);
	eval_reset(eval);
	eval_explore(eval, code.start, &(struct eval_options){ .budget = 500, .call_depth = 2 });
	prologue_frame_distance(eval, code, code.start + (code.end - code.start) / 2, &result);

	/* With known arguments it computes, where it otherwise only builds expressions. */
	eval_reset(eval);
	for (unsigned i = 0; i < CPU_ARGUMENT_COUNT; i++)
		eval_set_argument(eval, i, i % 2 ? code.start : (uint64_t)INT64_MIN >> 16 * i % 64);
	eval_call(eval, code.start, 500, &result);
}

static void run_code(const uint8_t *bytes, size_t size)
{
	struct buffer_memory code = buffer_memory(0x10000, bytes, size);

	for (size_t i = 0; i < CPU_COUNT; i++)
		evaluate(&cpus[i], &code.memory,
			 (struct addr_range){ code.base, code.base + size });
}

/* The first byte chooses how the rest is taken. */
static void run_sql(const uint8_t *bytes, size_t size)
{
	char masked[64];

	if (!size)
		return;
	sql_mask(masked, sizeof masked,
		 &(struct sql_source){ (const char *)bytes + 1, size - 1, bytes[0] & 1,
				       bytes[0] & 2 });
	assert(strlen(masked) < sizeof masked && !strpbrk(masked, "'\\$#\n"));
}

const struct fuzz_target fuzz_sql = { "sql", NULL, run_sql };
const struct fuzz_target fuzz_profile = { "profile", NULL, run_profile };
const struct fuzz_target fuzz_proc = { "proc", NULL, run_proc };
const struct fuzz_target fuzz_code = { "code", NULL, run_code };
