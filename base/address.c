#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

bool address_format(const struct sockaddr_storage *address, char text[ADDRESS_TEXT_SIZE])
{
	const union {
		struct sockaddr_storage any;
		struct sockaddr_in four;
		struct sockaddr_in6 six;
		struct sockaddr_un local;
	} as = { *address };
	char host[INET6_ADDRSTRLEN];

	if (address->ss_family == AF_INET &&
	    inet_ntop(AF_INET, &as.four.sin_addr, host, sizeof host))
		snprintf(text, ADDRESS_TEXT_SIZE, "%s:%u", host, ntohs(as.four.sin_port));
	else if (address->ss_family == AF_INET6 &&
		 inet_ntop(AF_INET6, &as.six.sin6_addr, host, sizeof host))
		snprintf(text, ADDRESS_TEXT_SIZE, "[%s]:%u", host, ntohs(as.six.sin6_port));
	else if (address->ss_family == AF_UNIX)
		snprintf(text, ADDRESS_TEXT_SIZE, "unix:%.*s", (int)sizeof as.local.sun_path,
			 as.local.sun_path);
	else
		return false;
	return true;
}
