/* descriptors.h - what a thread has open, as evidence of the calls that it may be in. */
#pragma once

#include "remote/process/task.h"

enum descriptor_kind {
	DESCRIPTOR_OTHER, /* or closed */
	DESCRIPTOR_FILE,
	DESCRIPTOR_PIPE,
	DESCRIPTOR_SOCKET,
	DESCRIPTOR_QUEUE,     /* epoll or io_uring */
	DESCRIPTOR_GENERATOR, /* a device that makes up as many bytes as are asked for */
	DESCRIPTOR_NULL,
};

enum descriptor_kind descriptor_kind(const struct task *task, int fd);

/* False also if it is closed. */
bool descriptor_blocks(const struct task *task, int fd);

/* The files that are open only for reading, or those that are open for writing. */
struct file_positions {
	bool any_at_start; /* as during the first transfer, or on a kernel without positions */
	uint64_t digest;   /* 0 if there are no such files */
	uint64_t sum;
};

struct descriptors {
	bool is_complete; /* false if there were too many to look at, or none could be seen */
	bool has_generator, has_queue;
	bool has_blocking_stream; /* a pipe or socket that it can write to */
	bool has_timed_wait; /* a socket or an event queue, on which a wait may have a timeout */
	struct file_positions read, written;
};

struct descriptors descriptors_survey(const struct task *task);
