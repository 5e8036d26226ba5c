#include "remote/process/procfs.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/guard.h"

#define PROC_PATH(path, format)                        \
	va_list args;                                  \
	va_start(args, format);                        \
	AUTO(free) char *path = path_of(format, args); \
	va_end(args)

/* A path may lead on into a target's root, where a FIFO could stand in a file's place. */
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

static __attribute__((format(printf, 1, 0))) char *path_of(const char *format, va_list args)
{
	AUTO(free) char *below = NULL;

	if (vasprintf(&below, format, args) < 0)
		out_of_memory();
	return xasprintf("/proc/%s", below);
}

int proc_open(const char *format, ...)
{
	PROC_PATH(path, format);
	return open(path, OPEN_FLAGS);
}

static char *read_file(const char *path)
{
	enum {
		CHUNK = 4096,
		SIZE_MOST = 64 << 20
	};
	AUTO(close) int fd = open(path, OPEN_FLAGS);
	VEC(char) text = { 0 };
	ssize_t got = fd < 0 ? -1 : 1;

	while (got > 0 && text.count < SIZE_MOST) {
		VEC_RESERVE(text, text.count + CHUNK + 1);
		got = read(fd, text.items + text.count, CHUNK);
		text.count += MAX(got, 0);
	}
	if (got >= 0)
		return text.items;
	free(text.items);
	return NULL;
}

char *proc_read_file(const char *format, ...)
{
	PROC_PATH(path, format);
	return read_file(path);
}

uint64_t proc_read_size(uint64_t otherwise, const char *key, const char *format, ...)
{
	enum {
		KIB = 1024
	};
	PROC_PATH(path, format);
	AUTO(free) char *text = read_file(path);
	const char *field = text ? proc_status_field(text, key) : "";

	return *field ? strtoull(field, NULL, 10) * KIB : otherwise;
}

char *proc_read_link(const char *format, ...)
{
	char destination[PATH_MAX];
	PROC_PATH(path, format);
	ssize_t length = readlink(path, destination, sizeof destination);

	if (length == sizeof destination)
		errno = ENAMETOOLONG;
	if (length < 0 || length == sizeof destination)
		return NULL;
	destination[length] = '\0';
	return xstrdup(destination);
}

bool proc_may_keep(int fd)
{
	/* For binaries, output and the like. */
	enum {
		SPARE_FILES = 64
	};
	struct rlimit limit;
	int failed = getrlimit(RLIMIT_NOFILE, &limit);

	return !failed && fd >= 0 && (rlim_t)fd + SPARE_FILES < limit.rlim_cur;
}

bool proc_reread(int fd, char *text, size_t size)
{
	ssize_t length = pread(fd, text, size - 1, 0);

	text[MAX(length, 0)] = '\0';
	return length > 0;
}

int proc_compare_ids(const void *left, const void *right)
{
	return *(const pid_t *)left - *(const pid_t *)right;
}

bool proc_list_ids(int directory, struct id_list *list)
{
	/* On a 64-bit machine, the C library's entry is the kernel's. */
	_Alignas(struct dirent) char entries[16384];
	long size;

	list->ids.count = 0;
	VEC_RESERVE(list->ids, 1);
	if (lseek(directory, 0, SEEK_SET))
		return false;
	while ((size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent *entry = (const void *)(entries + at);
			pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);

			if (id > 0)
				*VEC_PUSH(list->ids) = id;
			at += entry->d_reclen;
		}
	}
	qsort(list->ids.items, list->ids.count, sizeof(pid_t), proc_compare_ids);
	return size == 0;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
	/* Numbered as in proc(5). */
	enum {
		PARENT = 4,
		FLAGS = 9,
		USER_TIME = 14,
		SYSTEM_TIME,
		REAPED_USER_TIME,
		REAPED_SYSTEM_TIME,
		THREADS = 20,
		START_TIME = 22,
		VIRTUAL_SIZE,
		CODE_START = 26,
		STACK_START = 28,
		EXIT_SIGNAL = 38,
		CPU,
		FIELD_END
	};
	enum {
		KERNEL_THREAD = 0x200000,
		TICKS_PER_SECOND = 100
	};
	/* The name may itself hold parentheses and spaces. */
	const char *open = strchr(text, '('), *close = strrchr(text, ')');
	uint64_t field[FIELD_END] = { 0 };

	if (!open || !close || close < open || strnlen(close, 4) < 4)
		return false;

	char *next = (char *)close + 3;
	for (int i = PARENT; i < FIELD_END; i++)
		field[i] = strtoull(next, &next, 10);

	/* To a reader without permission, Linux gives a code address of 1. */
	bool is_bare = field[VIRTUAL_SIZE] && !field[CODE_START] && !field[STACK_START];
	*stat = (struct proc_stat){
		.is_bare = is_bare,
		.state = close[2],
		.parent = (pid_t)field[PARENT],
		.is_thread = (int)field[EXIT_SIGNAL] == -1,
		.is_kernel = field[FLAGS] & KERNEL_THREAD,
		.threads = (int)field[THREADS],
		.cpu = is_bare ? -1 : (int)field[CPU],
		.cpu_ns = (int64_t)((field[USER_TIME] + field[SYSTEM_TIME]) *
				    (NS_PER_SECOND / TICKS_PER_SECOND)),
		.system_ns = (int64_t)(field[SYSTEM_TIME] * (NS_PER_SECOND / TICKS_PER_SECOND)),
		.reaped_ns = (int64_t)((field[REAPED_USER_TIME] + field[REAPED_SYSTEM_TIME]) *
				       (NS_PER_SECOND / TICKS_PER_SECOND)),
		.start_time = field[START_TIME],
		.stack_start = field[STACK_START],
	};
	memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));
	return true;
}

/* The kernel puts some random bytes just above the arguments' pointers, where the stack starts. */
void proc_complete_stat(pid_t pid, struct proc_stat *stat)
{
	enum {
		ENTRIES_MAX = 64
	};
	Elf64_auxv_t entries[ENTRIES_MAX] = { 0 };
	AUTO(close) int fd = stat->is_bare ? proc_open("%d/auxv", pid) : -1;
	ssize_t size = fd >= 0 ? read(fd, entries, sizeof entries) : 0;

	for (ssize_t i = 0; i < size / (ssize_t)sizeof *entries; i++)
		if (entries[i].a_type == AT_RANDOM)
			stat->stack_start = entries[i].a_un.a_val / sizeof(addr_t) * sizeof(addr_t);
}

bool proc_read_stat(pid_t pid, struct proc_stat *stat)
{
	AUTO(close) int fd = proc_open("%d/stat", pid);
	char text[1024];
	bool is_read = fd >= 0 && proc_reread(fd, text, sizeof text) && proc_parse_stat(text, stat);

	if (is_read)
		proc_complete_stat(pid, stat);
	return is_read;
}

int64_t proc_read_cpu_clock(pid_t pid)
{
	clockid_t clock;
	int error = clock_getcpuclockid(pid, &clock);

	return error ? -1 : clock_read(clock);
}

bool proc_parse_syscall(const char *text, struct proc_syscall *call)
{
	char *next;

	*call = (struct proc_syscall){ .number = strtol(text, &next, 10) };
	if (next == text)
		return false;
	for (size_t i = 0; call->number >= 0 && i < ARRAY_SIZE(call->arguments); i++)
		call->arguments[i] = strtoull(next, &next, 16);
	call->sp = strtoull(next, &next, 16);
	call->pc = strtoull(next, &next, 16);
	return call->sp && call->pc;
}

const char *proc_status_field(const char *status, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = status; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, key, length) == 0 && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	}
	return "";
}

pid_t proc_parse_last_pid(const char *loadavg)
{
	const char *last_field = strrchr(loadavg, ' ');

	return last_field ? (pid_t)strtol(last_field, NULL, 10) : 0;
}

pid_t proc_inner_id(const char *status, pid_t outer)
{
	char *next = (char *)proc_status_field(status, "NSpid");
	pid_t id = outer;

	while (*next >= '0' && *next <= '9') {
		id = (pid_t)strtol(next, &next, 10);
		next += strspn(next, " \t");
	}
	return id;
}

static char *skip_field(char *text)
{
	text += strspn(text, " ");
	return text + strcspn(text, " ");
}

void proc_cut_deleted(char *path)
{
	static const char suffix[] = " (deleted)";
	size_t length = strlen(path);

	if (length >= sizeof suffix && strcmp(path + length - strlen(suffix), suffix) == 0)
		path[length - strlen(suffix)] = '\0';
}

/* start-end rwxp offset device inode   name */
static bool parse_map(char *line, struct map_entry *entry)
{
	char *next;

	entry->range.start = strtoull(line, &next, 16);
	if (*next != '-')
		return false;
	entry->range.end = strtoull(next + 1, &next, 16);
	if (strnlen(next, 5) < 5)
		return false;
	entry->readable = next[1] == 'r';
	entry->writable = next[2] == 'w';
	entry->executable = next[3] == 'x';
	entry->offset = strtoull(next + 5, &next, 16);
	entry->inode = strtoull(skip_field(next), &next, 10);
	next += strspn(next, " ");
	proc_cut_deleted(next);
	entry->name = next;
	return entry->range.start < entry->range.end;
}

/* gVisor leaves its vDSO without a name, but names the page of data just before it. */
static bool is_nameless_vdso(const struct map_list *list, const struct map_entry *entry)
{
	if (!list->entries.count || *entry->name || !entry->executable || entry->writable)
		return false;

	const struct map_entry *before = &list->entries.items[list->entries.count - 1];
	return before->range.end == entry->range.start && strcmp(before->name, "[vvar]") == 0;
}

void proc_parse_maps(char *text, struct map_list *list)
{
	addr_t end = 0;

	for (char *line; (line = strsep(&text, "\n"));) {
		struct map_entry entry;

		/* Lines can overlap when the mappings change between two reads. */
		if (!parse_map(line, &entry) || entry.range.end <= end)
			continue;
		entry.range.start = MAX(entry.range.start, end);
		end = entry.range.end;
		if (is_nameless_vdso(list, &entry))
			entry.name = "[vdso]";
		*VEC_PUSH(list->entries) = entry;
	}
}

static int64_t monotonic_offset(pid_t pid)
{
	AUTO(free) char *text = proc_read_file("%d/timens_offsets", pid);
	char *rest = text ? strstr(text, "monotonic") : NULL;

	if (!rest)
		return 0;

	int64_t seconds = strtoll(rest + strlen("monotonic"), &rest, 10);
	return seconds * NS_PER_SECOND + strtoll(rest, NULL, 10);
}

int64_t proc_monotonic_lead(pid_t pid)
{
	return monotonic_offset(pid) - monotonic_offset(getpid());
}
