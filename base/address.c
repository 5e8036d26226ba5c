#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>

bool address_format(const union socket_address *address, char text[ADDRESS_TEXT_SIZE])
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET &&
	    inet_ntop(AF_INET, &address->four.sin_addr, host, sizeof host))
		snprintf(text, ADDRESS_TEXT_SIZE, "%s:%u", host, ntohs(address->four.sin_port));
	else if (address->any.sa_family == AF_INET6 &&
		 inet_ntop(AF_INET6, &address->six.sin6_addr, host, sizeof host))
		snprintf(text, ADDRESS_TEXT_SIZE, "[%s]:%u", host, ntohs(address->six.sin6_port));
	else if (address->any.sa_family == AF_UNIX)
		snprintf(text, ADDRESS_TEXT_SIZE, "unix:%.*s", (int)sizeof address->local.sun_path,
			 address->local.sun_path);
	else
		return false;
	return true;
}
