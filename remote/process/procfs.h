/* procfs.h - reading and parsing the files of /proc. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"
#include "base/err.h"
#include "base/memory.h"

/* The format gives the path below /proc.  -1 or NULL, with errno, on failure. */
int proc_open(const char *format, ...) PRINTF_LIKE(1);
char *proc_read_file(const char *format, ...) PRINTF_LIKE(1);
char *proc_read_link(const char *format, ...) PRINTF_LIKE(1);

/* In bytes, what a line such as "RssAnon: 12 kB" gives; `otherwise` if the file has none. */
uint64_t proc_read_size(uint64_t otherwise, const char *key, const char *format, ...)
	PRINTF_LIKE(3);

/* Whether a file that has just been opened may stay open: false near the limit on open files. */
bool proc_may_keep(int fd);

/* Reads a small file from its start again, as a string. */
bool proc_reread(int fd, char *text, size_t size);

struct id_list {
	VEC(pid_t) ids;
};

/* Replaces `list` with the numbered entries of an open directory, sorted. */
bool proc_list_ids(int directory, struct id_list *list);
int proc_compare_ids(const void *left, const void *right);

struct proc_stat {
	char name[64];
	char state;
	pid_t parent;
	bool is_thread; /* not its process's leader */
	bool is_kernel;
	int threads;
	int cpu;                   /* where it last ran; -1 if the kernel does not say */
	int64_t cpu_ns, system_ns; /* in all, and the part of it in the kernel */
	int64_t reaped_ns;         /* of the children that its process has waited for */
	uint64_t start_time;
	addr_t stack_start; /* changes at an exec; 0 without permission, or while exiting */
	bool is_bare;       /* the kernel leaves out addresses and the CPU, as gVisor does */
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);

/* Gives a bare stat of process `pid` a stack_start by other means. */
void proc_complete_stat(pid_t pid, struct proc_stat *stat);

/* Sums over the threads of process `pid`. */
bool proc_read_stat(pid_t pid, struct proc_stat *stat);

/* The CPU time of all the threads that a process has had.  -1 once it has been reaped. */
int64_t proc_read_cpu_clock(pid_t pid);

/* Where a sleeping thread entered the kernel. */
struct proc_syscall {
	long number; /* -1 if not through a system call */
	uint64_t arguments[6];
	addr_t sp, pc;
};

/* False also if the thread is running. */
bool proc_parse_syscall(const char *text, struct proc_syscall *call);

/* The text after "key:" in a status file, up to the end of the file.  "" if absent. */
const char *proc_status_field(const char *status, const char *key);

/* The id that the kernel gave out last, from the text of /proc/loadavg.  0 if it does not say. */
pid_t proc_parse_last_pid(const char *loadavg);

/* The id that a thread has in its own pid namespace. */
pid_t proc_inner_id(const char *status, pid_t outer);

struct map_entry {
	struct addr_range range;
	uint64_t offset, inode;
	bool readable, writable, executable;
	const char *name;
};

struct map_list {
	VEC(struct map_entry) entries;
};

/* Removes what the kernel appends to the path of a deleted file. */
void proc_cut_deleted(char *path);

/* Appends the lines of a maps file.  Names point into `text`, which is changed. */
void proc_parse_maps(char *text, struct map_list *list);

/* How far the process's monotonic clock is ahead of lspy's, by their time namespaces. */
int64_t proc_monotonic_lead(pid_t pid);
