/* hosts.c - the table of hosts. */
#include "remote/host.h"

const struct host_kind *const host_kinds[] = { NULL };
