#include "remote/process/rights.h"

#include "base/guard.h"
#include "remote/process/procfs.h"

/* From capabilities(7); a C library need not come with the kernel's headers. */
#define CAP_SYS_PTRACE_BIT (UINT64_C(1) << 19)

struct rights rights_of_lspy(void)
{
	AUTO(free) char *status = proc_read_file("self/status");
	AUTO(free) char *yama = proc_read_file("sys/kernel/yama/ptrace_scope");
	uint64_t effective = status ? strtoull(proc_status_field(status, "CapEff"), NULL, 16) : 0;

	return (struct rights){
		.has_cap_sys_ptrace = effective & CAP_SYS_PTRACE_BIT,
		.yama_scope = yama ? (int)strtol(yama, NULL, 10) : -1,
	};
}
