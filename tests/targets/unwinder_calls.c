/* Preloaded into lspy: counts its calls into libunwind-ptrace, and prints them at its exit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libunwind-ptrace.h>
#include <stdio.h>

static unsigned tables_found, registers_read;

int _UPT_find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need,
			void *context)
{
	__typeof__(_UPT_find_proc_info) *real = dlsym(RTLD_NEXT, "_UPT_find_proc_info");
	int result = real(space, ip, info, need, context);

	tables_found += result >= 0;
	return result;
}

int _UPT_access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
		    void *context)
{
	__typeof__(_UPT_access_reg) *real = dlsym(RTLD_NEXT, "_UPT_access_reg");
	int result = real(space, number, value, write, context);

	registers_read += result >= 0;
	return result;
}

__attribute__((destructor)) static void report(void)
{
	fprintf(stderr, "libunwind-ptrace: %u tables, %u registers\n", tables_found,
		registers_read);
}
