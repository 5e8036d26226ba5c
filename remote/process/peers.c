#include "remote/process/peers.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/guard.h"
#include "base/text.h"
#include "remote/process/descriptors.h"

#define SOCKET_LINK "socket:["

enum {
	LINE_SIZE = 512,
	HEX = 16,
	DIGITS_IN_WORD = 8,
	WORDS_IN_ADDRESS_MAX = 4,

	/* Columns, from 0. */
	INET_LOCAL = 1,
	INET_REMOTE = 2,
	INET_INODE = 9,
	UNIX_FLAGS = 3,
	UNIX_TYPE = 4,
	UNIX_INODE = 6,
	UNIX_PATH = 7,
	COLUMNS_MAX = 10,
};

static const struct {
	const char *file, *protocol;
	int family;
} kinds[PEER_TABLES] = {
	{ "unix", "unix", AF_UNIX }, { "tcp", "tcp", AF_INET },   { "tcp6", "tcp", AF_INET6 },
	{ "udp", "udp", AF_INET },   { "udp6", "udp", AF_INET6 },
};

void peers_clear(struct peers *peers)
{
	for (size_t i = 0; i < PEER_TABLES; i++)
		free(peers->tables[i]);
	*peers = (struct peers){ 0 };
}

/* The kernel prints each word of an address as a number, in the CPU's byte order.  NULL for
 * port 0. */
static char *describe_address(int family, const char *column)
{
	union socket_address address = { .storage.ss_family = (sa_family_t)family };
	uint32_t words[WORDS_IN_ADDRESS_MAX] = { 0 };
	char text[ADDRESS_TEXT_SIZE];
	size_t digits = strcspn(column, ":");

	for (size_t i = 0; i < digits / DIGITS_IN_WORD && i < ARRAY_SIZE(words); i++) {
		char word[DIGITS_IN_WORD + 1] = "";

		memcpy(word, column + i * DIGITS_IN_WORD, DIGITS_IN_WORD);
		words[i] = (uint32_t)strtoul(word, NULL, HEX);
	}

	unsigned long port = column[digits] ? strtoul(column + digits + 1, NULL, HEX) : 0;
	if (family == AF_INET)
		address.four.sin_addr.s_addr = words[0];
	else
		memcpy(&address.six.sin6_addr, words, sizeof words);
	address.four.sin_port = htons((uint16_t)port);
	return port && address_format(&address, text) ? xstrdup(text) : NULL;
}

/* A socket's line in one of the tables. */
struct row {
	size_t kind;
	char line[LINE_SIZE];
	const char *columns[COLUMNS_MAX];
};

static bool search_table(const char *table, const char *inode, struct row *row)
{
	size_t inode_column = kinds[row->kind].family == AF_UNIX ? UNIX_INODE : INET_INODE;

	for (const char *found = strstr(table, inode); found; found = strstr(found + 1, inode)) {
		const char *before = memrchr(table, '\n', (size_t)(found - table));
		const char *start = before ? before + 1 : table;
		char *rest;

		snprintf(row->line, sizeof row->line, "%.*s", (int)strcspn(start, "\n"), start);
		for (size_t i = 0; i < COLUMNS_MAX; i++) {
			const char *column = strtok_r(i ? NULL : row->line, " ", &rest);

			row->columns[i] = column ? column : "";
		}
		if (!strcmp(row->columns[inode_column], inode))
			return true;
	}
	return false;
}

bool peers_is_socket(const char *link)
{
	return text_starts_with(link, SOCKET_LINK);
}

static bool find_row(struct peers *peers, pid_t pid, const char *link, struct row *row)
{
	if (!peers_is_socket(link))
		return false;
	link += strlen(SOCKET_LINK);

	AUTO(free) char *inode = xasprintf("%.*s", (int)strcspn(link, "]"), link);
	for (row->kind = 0; row->kind < PEER_TABLES && *inode; row->kind++) {
		char **table = &peers->tables[row->kind];

		if (!*table)
			*table = proc_read_file("%d/net/%s", pid, kinds[row->kind].file);
		if (*table && search_table(*table, inode, row))
			return true;
	}
	return false;
}

char *peers_describe(struct peers *peers, const struct task *task, const char *link)
{
	struct row row;

	if (!find_row(peers, task->pid, link, &row))
		return NULL;

	const char *protocol = kinds[row.kind].protocol;
	int family = kinds[row.kind].family;
	if (family == AF_UNIX)
		return xasprintf("%s %s", protocol,
				 *row.columns[UNIX_PATH] ? row.columns[UNIX_PATH] : "socket");

	AUTO(free) char *local = describe_address(family, row.columns[INET_LOCAL]);
	AUTO(free) char *remote = describe_address(family, row.columns[INET_REMOTE]);
	if (remote)
		return xasprintf("%s %s -> %s", protocol, local ? local : "", remote);
	return xasprintf("%s %s", protocol, local ? local : "socket");
}

/* A listener's line has its port, a remote end of zeroes, and the state 0A. */
static bool was_accepted(const struct peers *peers, const struct row *row)
{
	const char *local = row->columns[INET_LOCAL], *port = strchr(local, ':');
	AUTO(free)
	char *listener =
		xasprintf("%s %0*d:0000 0A", port ? port : "", (int)strcspn(local, ":"), 0);

	return strstr(peers->tables[row->kind], listener);
}

/* Of a Unix socket, only the listener and the ends that it has accepted have a path. */
static char *name_remote(const struct peers *peers, const struct row *row)
{
	if (kinds[row->kind].family == AF_UNIX) {
		bool listens = strtol(row->columns[UNIX_FLAGS], NULL, HEX);

		return listens ? NULL
			       : xstrdup(*row->columns[UNIX_PATH] ? PEERS_CLIENT : "unix socket");
	}

	AUTO(free)
	char *remote = describe_address(kinds[row->kind].family, row->columns[INET_REMOTE]);
	return remote && was_accepted(peers, row) ? xstrdup(PEERS_CLIENT) : TAKE(remote);
}

char *peers_name_remote(pid_t pid, const char *link)
{
	struct peers peers = { 0 };
	struct row row;
	char *name = find_row(&peers, pid, link, &row) ? name_remote(&peers, &row) : NULL;

	peers_clear(&peers);
	return name;
}

bool peers_ask_socket(pid_t pid, int fd, const char *link, struct peer_ends *ends)
{
	AUTO(close) int copy = peers_is_socket(link) ? descriptor_copy_socket(pid, fd) : -1;
	union socket_address local = { 0 }, remote = { 0 };
	struct stat status;

	/* The descriptor may be another file's by now. */
	if (copy < 0 || fstat(copy, &status) ||
	    status.st_ino != strtoull(link + strlen(SOCKET_LINK), NULL, 10))
		return false;
	if (getsockname(copy, &local.any, &(socklen_t){ sizeof local }) ||
	    getpeername(copy, &remote.any, &(socklen_t){ sizeof remote }))
		return false;
	ends->local_port = ntohs(local.four.sin_port);
	return remote.any.sa_family != AF_UNIX && remote.four.sin_port &&
	       address_format(&remote, ends->remote);
}

bool peers_is_stream(pid_t pid, const char *link)
{
	struct peers peers = { 0 };
	struct row row;
	bool is_found = find_row(&peers, pid, link, &row);

	peers_clear(&peers);
	if (is_found && kinds[row.kind].family == AF_UNIX)
		return strtol(row.columns[UNIX_TYPE], NULL, HEX) == SOCK_STREAM;
	return is_found && !strcmp(kinds[row.kind].protocol, "tcp");
}
