/* hosts.c - the table of hosts.  Where two know an endpoint, the first one's stands. */
#include "remote/host.h"

extern const struct host_kind nginx_host, tarantool_host, redis_host, neovim_host;
extern const struct host_kind sidekiq_host, rails_host, active_job_host, rack_host;
extern const struct host_kind ruby_requests_host;
extern const struct host_kind suites_host, routes_host, active_record_host;
extern const struct host_kind luajit_globals_host, lua_globals_host, fiber_locals_host;

const struct host_kind *const host_kinds[] = {
	&nginx_host,
	&tarantool_host,
	&redis_host,
	&neovim_host,
	&suites_host,
	&sidekiq_host,
	&rails_host,
	&routes_host,
	&active_job_host,
	&rack_host,
	&active_record_host,
	&luajit_globals_host,
	&lua_globals_host,
	&fiber_locals_host,
	/* It asks whether any of the others has found an endpoint. */
	&ruby_requests_host,
	NULL,
};
