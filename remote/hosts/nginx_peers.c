/* nginx_peers.c - the upstream or the cosocket for which a request of nginx's waits.
 *
 * Both keep a record of their peer, whose connection leads back to its owner.  Nothing is believed
 * unless it does. */
#include <sys/param.h>

#include "base/address.h"
#include "remote/hosts/nginx.h"

enum {
	PEER_IN_UPSTREAM = 2 * WORD, /* behind its two handlers */
	UPSTREAM_WORDS = 96,
	GROUPS_MAX = 1024,
	GROUP_IS_DECLARED = 1, /* Other groups stand for a host that proxy_pass names itself. */

	SOCKET_WORDS = 12, /* among which a cosocket names its request, just before its peer */
	CLEANUP_FIRST_WORD = 4,
	CLEANUP_WORDS = 2,
	MAIN_BEFORE_LOCATION = 2 * WORD, /* among a request's arrays of configurations */
};

/* These are the starts of nginx's records. */
struct peer {
	addr_t connection, address;
	uint32_t address_size;
};

struct upstream_configuration {
	uint64_t header_hash[2];
	addr_t groups;
	uint64_t group_count;
};

struct group {
	addr_t balancer[3], configurations, servers;
	uint64_t flags, name_size;
	addr_t name;
};

addr_t nginx_upstream_of(const struct nginx *nginx, struct memory *memory, addr_t request)
{
	if (!layout_has(&nginx->layout, REQUEST_UPSTREAM))
		return 0;
	return mem_pointer(memory, request + nginx_field(nginx, REQUEST_UPSTREAM));
}

static bool read_peer(struct memory *memory, addr_t address, addr_t owner, struct peer *peer,
		      struct nginx_connection *connection)
{
	return mem_read(memory, address, peer, sizeof *peer) &&
	       mem_read(memory, peer->connection, connection, sizeof *connection) &&
	       connection->data == owner && connection->descriptor >= 0;
}

static bool read_address(struct memory *memory, const struct peer *peer,
			 char text[ADDRESS_TEXT_SIZE])
{
	union socket_address address = { 0 };

	return peer->address_size && peer->address_size <= sizeof address &&
	       mem_read(memory, peer->address, &address, peer->address_size) &&
	       address_format(&address, text);
}

/* Its place depends on how nginx was built, so look for the word that is one of the groups. */
static addr_t find_group_offset(const struct nginx *nginx, struct memory *memory, addr_t request,
				addr_t upstream)
{
	addr_t slot = request + nginx_field(nginx, REQUEST_CONFIGURATION) - MAIN_BEFORE_LOCATION;
	addr_t own = nginx_module_entry(memory, mem_pointer(memory, slot), nginx->upstream_module);
	addr_t words[UPSTREAM_WORDS], groups[GROUPS_MAX];
	struct upstream_configuration all;

	if (!mem_read(memory, own, &all, sizeof all))
		return 0;

	size_t count = MIN(all.group_count, GROUPS_MAX);
	if (!count || !mem_read(memory, all.groups, groups, count * WORD) ||
	    !mem_read(memory, upstream, words, sizeof words))
		return 0;
	for (size_t i = 0; i < UPSTREAM_WORDS; i++)
		for (size_t k = 0; words[i] && k < count; k++)
			if (words[i] == groups[k])
				return i * WORD;
	return 0;
}

static bool read_group_name(const struct nginx *nginx, struct memory *memory, addr_t upstream,
			    char name[LABEL_VALUE_SIZE])
{
	struct group group;

	if (!nginx->group_offset ||
	    !mem_read(memory, mem_pointer(memory, upstream + nginx->group_offset), &group,
		      sizeof group) ||
	    !(group.flags & GROUP_IS_DECLARED) || group.name_size >= LABEL_VALUE_SIZE ||
	    !mem_read(memory, group.name, name, group.name_size))
		return false;
	name[group.name_size] = '\0';
	return group.name_size;
}

bool nginx_peers_label_upstream(struct nginx *nginx, struct walk *walk, addr_t request)
{
	struct memory *memory = walk->in.memory;
	addr_t upstream = nginx_upstream_of(nginx, memory, request);
	char address[ADDRESS_TEXT_SIZE], name[LABEL_VALUE_SIZE];
	struct nginx_connection connection;
	struct peer peer;

	if (!upstream ||
	    !read_peer(memory, upstream + PEER_IN_UPSTREAM, request, &peer, &connection) ||
	    !read_address(memory, &peer, address))
		return false;
	if (!nginx->group_offset)
		nginx->group_offset = find_group_offset(nginx, memory, request, upstream);

	AUTO(free)
	char *text = read_group_name(nginx, memory, upstream, name)
			     ? xasprintf("%s (%s)", name, address)
			     : xstrdup(address);
	labels_set(&walk->labels, LABEL_PEER, text);
	return true;
}

/* A coroutine goes on naming its last socket.  But only during a wait has it a function that would
 * cancel that, in a word that has moved between releases. */
static bool is_in_wait(const struct walk *walk, addr_t coroutine)
{
	for (addr_t word = CLEANUP_FIRST_WORD; word < CLEANUP_FIRST_WORD + CLEANUP_WORDS; word++) {
		const struct mapping *mapping = space_mapping_at(
			walk->in.space, mem_pointer(walk->in.memory, coroutine + word * WORD));

		if (mapping && mapping->executable)
			return true;
	}
	return false;
}

/* The connection of ngx.req.socket() is the request's own, so a client never counts as a peer. */
void nginx_peers_label_cosocket(struct walk *walk, addr_t request, addr_t coroutine)
{
	struct memory *memory = walk->in.memory;
	addr_t socket = mem_pointer(memory, coroutine), words[SOCKET_WORDS];
	char address[ADDRESS_TEXT_SIZE];
	struct nginx_connection connection;
	struct peer peer;

	if (socket == request || !is_in_wait(walk, coroutine) ||
	    !mem_read(memory, socket, words, sizeof words))
		return;
	for (size_t i = 0; i < SOCKET_WORDS; i++) {
		if (words[i] != request ||
		    !read_peer(memory, socket + (i + 1) * WORD, socket, &peer, &connection))
			continue;
		/* One from the pool of kept connections has no address. */
		if (read_address(memory, &peer, address))
			labels_set(&walk->labels, LABEL_PEER, address);
		else
			walk->awaited_fd = connection.descriptor;
		return;
	}
}
