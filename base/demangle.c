#include "base/demangle.h"

/* libiberty's header declares an xmalloc of its own, so ours must stay out of this file. */
#include "config.h"
#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

char *demangle(const char *symbol)
{
	/* Rust first: its older names are valid C++ too, but end in a hash. */
	char *name = rust_demangle(symbol, DMGL_ANSI);

	return name ? name : cplus_demangle_v3(symbol, DMGL_ANSI);
}
