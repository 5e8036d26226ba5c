#include "formats/slice/known_names.h"

#include <fnmatch.h>
#include <stddef.h>

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* These are the shell's patterns.  Each begins with a plain character. */
/* clang-format off */
static const char *const *const lists[] = {
	[KNOWN_RUNTIME_BINARY] = LIST(
		"ruby", "ruby[0-9]*", "libruby[-.0-9]*", "lua", "lua[0-9]*", "lua-[0-9]*",
		"liblua[-.0-9]*", "luajit", "luajit[-0-9]*", "libluajit[-.0-9]*"),
	[KNOWN_LIBC_BINARY] = LIST(
		"libc.*", "libc-[0-9]*", "libm.*", "libm-[0-9]*", "libpthread[-.]*", "libdl[-.]*",
		"librt[-.]*", "libgcc_s[-.]*", "ld-linux*", "ld-musl*", "ld-[0-9]*", "[[]vdso]"),
	[KNOWN_RUNTIME_ENTRY] = LIST(
		"lua_pcall", "lua_pcallk", "lua_cpcall", "lua_call", "lua_callk", "lua_resume",
		"lua_pushlstring", "lua[A-KM-Z]_*", "lj_*", "ruby_run_node", "rb_vm_*",
		"rb_funcallv", "rb_yield", "rb_protect", "rb_ensure", "vm_exec_core"),
	[KNOWN_RUNTIME_FUNCTION] = LIST(
		"lua_*", "lua[A-Z]_*", "lj_*", "rb_*", "ruby_*", "vm_exec*", "vm_call*", "onig*"),
	[KNOWN_LUA_LIBRARY] = LIST(
		"string.*", "table.*", "math.*", "io.*", "os.*", "coroutine.*", "utf8.*", "bit.*",
		"bit32.*", "debug.*", "ffi.*", "tostring", "tonumber", "pairs", "ipairs", "ipairs()",
		"next", "select", "unpack", "type", "print", "pcall", "xpcall", "error", "assert",
		"load*", "dofile", "require", "raw*", "getmetatable", "setmetatable",
		"collectgarbage"),
	[KNOWN_BLOCKING_CALL] = LIST(
		"read", "readv", "pread*", "write", "writev", "pwrite*", "recv", "recvfrom",
		"recvm*sg", "send", "sendto", "sendm*sg", "sendfile*", "accept", "accept4", "connect",
		"poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait*", "fsync",
		"fdatasync", "flock", "open", "open64", "sleep", "usleep", "nanosleep",
		"clock_nanosleep", "pause", "sigsuspend", "sigwait*", "sigtimedwait", "wait", "wait4",
		"waitpid", "waitid", "sem_*wait", "pthread_cond_*wait*", "pthread_join", "syscall",
		"__futex_abstimed_wait*", "__lll_lock_wait*", "futex_wait", "__syscall_cancel*",
		"__libc_read", "__libc_write", "__poll", "__select"),
};
/* clang-format on */

bool known_name_is(enum known_name list, const char *name)
{
	for (const char *const *pattern = lists[list]; *pattern; pattern++)
		if (**pattern == *name && !fnmatch(*pattern, name, 0))
			return true;
	return false;
}
