/* peers.h - the addresses of a process's sockets, from the tables of its network namespace. */
#pragma once

#include "base/address.h"
#include "remote/process/task.h"

enum {
	PEER_TABLES = 5,
};

/* For one process.  All zeroes has read no table yet. */
struct peers {
	char *tables[PEER_TABLES];
};

/* Leaves it empty and usable. */
void peers_clear(struct peers *peers);

/* For a descriptor's link such as "socket:[123]", a malloc'd text such as
 * "tcp 10.0.0.2:40312 -> 10.0.0.7:5432".  NULL if it is no socket, or one of another kind. */
char *peers_describe(struct peers *peers, const struct task *task, const char *link);

#define PEERS_CLIENT "client"

bool peers_is_socket(const char *link);

/* For such a link, the other end as a malloc'd text, such as "10.0.0.7:5432".  The address of one
 * that has connected to the process is a user's data, so that is "client".  NULL if it has none. */
char *peers_name_remote(pid_t pid, const char *link);

/* The two ends of an internet socket. */
struct peer_ends {
	unsigned local_port;
	char remote[ADDRESS_TEXT_SIZE]; /* as peers_name_remote() writes an address */
};

/* Asks a copy of the socket itself, which takes microseconds but cannot tell whether the process
 * has accepted it.  False if there is no such copy, or it is not connected. */
bool peers_ask_socket(pid_t pid, int fd, const char *link, struct peer_ends *ends);

/* For such a link: whether it is a TCP socket, or a Unix socket of the stream type. */
bool peers_is_stream(pid_t pid, const char *link);
