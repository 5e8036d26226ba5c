#include "base/memory.h"

#include <string.h>

bool mem_cstring(struct memory *memory, addr_t address, char *buffer, size_t size)
{
	/* Aligned pieces, because the string may end just before an unmapped page. */
	enum {
		PIECE = 64
	};

	for (size_t used = 0; used + 1 < size;) {
		size_t length = PIECE - (address + used) % PIECE;

		if (length > size - 1 - used)
			length = size - 1 - used;
		if (!mem_read(memory, address + used, buffer + used, length))
			return false;
		if (memchr(buffer + used, '\0', length))
			return true;
		used += length;
	}
	buffer[size - 1] = '\0';
	return true;
}

static size_t buffer_read(struct memory *memory, const struct memory_span *spans, size_t count)
{
	const struct buffer_memory *buffer = CONTAINER_OF(memory, struct buffer_memory, memory);

	for (size_t i = 0; i < count; i++) {
		uint64_t offset = spans[i].address - buffer->base;

		if (offset > buffer->size || spans[i].size > buffer->size - offset)
			return i;
		memcpy(spans[i].buffer, (const char *)buffer->bytes + offset, spans[i].size);
	}
	return count;
}

struct buffer_memory buffer_memory(addr_t base, const void *bytes, size_t size)
{
	return (struct buffer_memory){ { .read = buffer_read }, base, bytes, size };
}
