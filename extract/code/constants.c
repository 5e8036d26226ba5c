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

static bool read_constant(struct memory *memory, struct memory_span span)
{
	struct image *image = CONTAINER_OF(memory, struct constants, memory)->image;
	const struct segment *segment = image_segment_at(image, span.address);
	struct relocation relocation;

	if (segment && !segment->writable)
		return mem_read(image_memory(image), span.address, span.buffer, span.size);
	if (span.size != sizeof(addr_t) || !image_relocation_at(image, span.address, &relocation) ||
	    !is_address_relocation(image_cpu(image), relocation.type) ||
	    (relocation.symbol && !relocation.defined))
		return false;
	memcpy(span.buffer, &relocation.value, sizeof(addr_t));
	return true;
}

struct constants constants_of(struct image *image)
{
	return (struct constants){ { mem_read_each, .read_one = read_constant }, image };
}
