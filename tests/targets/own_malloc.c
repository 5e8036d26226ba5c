/* A library that replaces the allocator, as jemalloc does, though only in name. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

int posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = memalign(alignment, size);
	return *block ? 0 : ENOMEM;
}
