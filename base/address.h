/* address.h - a socket's address as text. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
	ADDRESS_TEXT_SIZE = 128,
};

/* The port has the same place in `four` and `six`. */
union socket_address {
	struct sockaddr_storage storage;
	struct sockaddr any;
	struct sockaddr_in four;
	struct sockaddr_in6 six;
	struct sockaddr_un local;
};

/* "10.0.0.7:5432", "[::1]:80" or "unix:/run/app.sock".  False for any other family.  What the
 * address does not fill of its storage must be zeroes. */
bool address_format(const union socket_address *address, char text[ADDRESS_TEXT_SIZE]);
