/* Preloaded, it moves the read-only segments of the binary whose name has $MOVE in it to anonymous
 * memory, the header with them, as programs do that want their code in huge pages. */
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void move(ElfW(Addr) start, size_t size, int protection)
{
	size_t slack = start % (size_t)getpagesize();
	char *old = (char *)(start - slack);
	char *copy = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	if (copy == MAP_FAILED)
		abort();
	size += slack;
	madvise(copy, size, MADV_HUGEPAGE);
	memcpy(copy, old, size);
	if (mprotect(copy, size, protection) ||
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, old) == MAP_FAILED)
		abort();
}

static int visit(struct dl_phdr_info *binary, size_t size, void *wanted)
{
	const char *name = binary->dlpi_name[0] ? binary->dlpi_name : "the program";

	(void)size;
	if (!strstr(name, wanted))
		return 0;
	for (int i = 0; i < binary->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &binary->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
			move(binary->dlpi_addr + segment->p_vaddr, segment->p_memsz,
			     PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0));
	}
	return 1;
}

__attribute__((constructor)) static void move_segments(void)
{
	if (!dl_iterate_phdr(visit, getenv("MOVE")))
		abort();
}
