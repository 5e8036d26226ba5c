/* descriptors.h - what kind of file is behind a thread's descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum descriptor_kind {
	DESCRIPTOR_OTHER, /* or closed */
	DESCRIPTOR_FILE,
	DESCRIPTOR_PIPE,
	DESCRIPTOR_SOCKET,
	DESCRIPTOR_TERMINAL,
	DESCRIPTOR_QUEUE,     /* epoll or io_uring */
	DESCRIPTOR_GENERATOR, /* a device that makes up as many bytes as are asked for */
};

/* A copy of the process's socket for the caller to close at once, since the socket stays open for
 * as long as that does.  -1 before Linux 5.6, and where copying would change the socket. */
int descriptor_copy_socket(pid_t pid, int fd);

/* With CAP_SYS_PTRACE alone, /proc hides the descriptors of another user.  In that case this
 * returns a copy in lspy's own process, for the caller to examine and close; otherwise -1. */
int descriptor_copy_if_hidden(pid_t tid, int fd);

/* By its name alone, since stat() on a network file system can hang.  So a FIFO is a file. */
enum descriptor_kind descriptor_kind(pid_t tid, int fd);

/* The same, but it tells a FIFO from a file.  For a descriptor that has just been written to. */
enum descriptor_kind descriptor_exact_kind(pid_t tid, int fd);

/* False also if it is closed. */
bool descriptor_blocks(pid_t tid, int fd);

/* Whether a socket carries a stream of bytes, and not datagrams. */
bool descriptor_is_stream(pid_t tid, int fd);

/* Whether the thread has a socket or an event queue open, or too many files to tell. */
bool descriptors_allow_timed_wait(pid_t tid);
