/* address.h - a socket's address as text. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

enum {
	ADDRESS_TEXT_SIZE = 128,
};

/* "10.0.0.7:5432", "[::1]:80" or "unix:/run/app.sock".  False for any other family.  What the
 * address does not fill of its storage must be zeroes. */
bool address_format(const struct sockaddr_storage *address, char text[ADDRESS_TEXT_SIZE]);
