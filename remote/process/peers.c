#include "remote/process/peers.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/guard.h"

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
	UNIX_INODE = 6,
	UNIX_PATH = 7,
	COLUMNS_MAX = 10,
};

static const struct {
	const char *file, *protocol;
	int family;
} kinds[PEER_TABLES] = {
	{ "tcp", "tcp", AF_INET },   { "tcp6", "tcp", AF_INET6 }, { "udp", "udp", AF_INET },
	{ "udp6", "udp", AF_INET6 }, { "unix", "unix", AF_UNIX },
};

void peers_clear(struct peers *peers)
{
	for (size_t i = 0; i < PEER_TABLES; i++)
		free(peers->tables[i]);
	*peers = (struct peers){ 0 };
}

/* The kernel prints each word of an address as a number, in the CPU's byte order.  NULL for port 0.
 */
static char *describe_address(int family, const char *column)
{
	uint32_t words[WORDS_IN_ADDRESS_MAX] = { 0 };
	size_t digits = strcspn(column, ":");
	char host[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < digits / DIGITS_IN_WORD && i < ARRAY_SIZE(words); i++) {
		char word[DIGITS_IN_WORD + 1] = "";

		memcpy(word, column + i * DIGITS_IN_WORD, DIGITS_IN_WORD);
		words[i] = (uint32_t)strtoul(word, NULL, HEX);
	}

	unsigned long port = column[digits] ? strtoul(column + digits + 1, NULL, HEX) : 0;
	if (!port || !inet_ntop(family, words, host, sizeof host))
		return NULL;
	return xasprintf(family == AF_INET6 ? "[%s]:%lu" : "%s:%lu", host, port);
}

static char *describe_row(size_t kind, const char *const columns[COLUMNS_MAX])
{
	const char *protocol = kinds[kind].protocol;

	if (kinds[kind].family == AF_UNIX)
		return xasprintf("%s %s", protocol,
				 *columns[UNIX_PATH] ? columns[UNIX_PATH] : "socket");

	AUTO(free) char *local = describe_address(kinds[kind].family, columns[INET_LOCAL]);
	AUTO(free) char *remote = describe_address(kinds[kind].family, columns[INET_REMOTE]);
	if (remote)
		return xasprintf("%s %s -> %s", protocol, local ? local : "", remote);
	return xasprintf("%s %s", protocol, local ? local : "socket");
}

static char *search_table(const char *table, size_t kind, const char *inode)
{
	size_t inode_column = kinds[kind].family == AF_UNIX ? UNIX_INODE : INET_INODE;

	for (const char *found = strstr(table, inode); found; found = strstr(found + 1, inode)) {
		const char *before = memrchr(table, '\n', (size_t)(found - table));
		const char *start = before ? before + 1 : table;
		const char *columns[COLUMNS_MAX];
		char line[LINE_SIZE], *rest;

		snprintf(line, sizeof line, "%.*s", (int)strcspn(start, "\n"), start);
		for (size_t i = 0; i < COLUMNS_MAX; i++) {
			const char *column = strtok_r(i ? NULL : line, " ", &rest);

			columns[i] = column ? column : "";
		}
		if (!strcmp(columns[inode_column], inode))
			return describe_row(kind, columns);
	}
	return NULL;
}

char *peers_describe(struct peers *peers, const struct task *task, const char *link)
{
	if (strncmp(link, SOCKET_LINK, strlen(SOCKET_LINK)) != 0)
		return NULL;
	link += strlen(SOCKET_LINK);

	AUTO(free) char *inode = xasprintf("%.*s", (int)strcspn(link, "]"), link);
	char *text = NULL;
	for (size_t kind = 0; kind < PEER_TABLES && !text && *inode; kind++) {
		if (!peers->tables[kind])
			peers->tables[kind] =
				proc_read_file("%d/net/%s", task->pid, kinds[kind].file);
		if (peers->tables[kind])
			text = search_table(peers->tables[kind], kind, inode);
	}
	return text;
}
