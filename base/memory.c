#include "base/memory.h"

#include <string.h>

int compare_first_words(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

int compare_with_range(const void *address, const void *element)
{
	const struct addr_range *range = element;

	return *(const addr_t *)address < range->start ? -1
						       : *(const addr_t *)address >= range->end;
}

size_t mem_read_each(struct memory *memory, const struct memory_span *spans, size_t count)
{
	size_t done = 0;

	while (done < count && memory->read_one(memory, spans[done]))
		done++;
	return done;
}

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

static bool buffer_read(struct memory *memory, struct memory_span span)
{
	const struct buffer_memory *buffer = CONTAINER_OF(memory, struct buffer_memory, memory);
	uint64_t offset = span.address - buffer->base;

	if (offset > buffer->size || span.size > buffer->size - offset)
		return false;
	memcpy(span.buffer, (const char *)buffer->bytes + offset, span.size);
	return true;
}

struct buffer_memory buffer_memory(addr_t base, const void *bytes, size_t size)
{
	return (struct buffer_memory){
		{ mem_read_each, .read_one = buffer_read }, base, bytes, size
	};
}
