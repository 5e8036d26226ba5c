#include "extract/code/constants.h"

#include <elf.h>
#include <string.h>

static bool is_address_relocation(const struct cpu *cpu, uint32_t type)
{
	static const uint32_t types[CPU_COUNT][3] = {
		[CPU_X86_64] = { R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT, R_X86_64_RELATIVE },
		[CPU_ARM64] = { R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_AARCH64_RELATIVE },
	};

	return type == types[cpu->id][0] || type == types[cpu->id][1] || type == types[cpu->id][2];
}

static bool read_constant(struct image *image, const struct memory_span *span)
{
	struct relocation relocation;
	size_t count;
	const struct segment *segments = image_segments(image, &count);

	for (size_t i = 0; i < count; i++)
		if (!segments[i].writable && range_contains(segments[i].range, span->address))
			return mem_read(image_memory(image), span->address, span->buffer,
					span->size);
	if (span->size != sizeof(addr_t) ||
	    !image_relocation_at(image, span->address, &relocation) ||
	    !is_address_relocation(image_cpu(image), relocation.type) ||
	    (relocation.symbol && !relocation.defined))
		return false;
	memcpy(span->buffer, &relocation.value, sizeof(addr_t));
	return true;
}

static size_t read_constants(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct image *image = CONTAINER_OF(memory, struct constants, memory)->image;
	size_t done = 0;

	while (done < count && read_constant(image, &spans[done]))
		done++;
	return done;
}

struct constants constants_of(struct image *image)
{
	return (struct constants){ { .read = read_constants }, image };
}
