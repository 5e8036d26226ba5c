/* memory.h - an address space that is not ours: a process, a core file, a
 * binary's segments or a test's buffer.  Its bytes are untrusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An address in such a space.  Never cast to a pointer. */
typedef uint64_t addr_t;

enum {
	WORD = sizeof(addr_t),
	/* No kernel has smaller pages, so one of these is either readable or not.  The first is
	 * not. */
	PAGE = 4096,
};

struct addr_range {
	addr_t start, end;
};

static inline bool range_contains(struct addr_range range, addr_t address)
{
	return address >= range.start && address < range.end;
}

static inline addr_t range_size(struct addr_range range)
{
	return range.end - range.start;
}

/* Sorts elements that begin with a uint64_t, or with a range. */
int compare_first_words(const void *left, const void *right);

/* Searches elements that begin with a range, for the one that contains `*address`. */
int compare_with_range(const void *address, const void *element);

struct memory_span {
	addr_t address;
	void *buffer;
	size_t size;
};

struct memory {
	/* Fills the spans in order, and returns how many it filled before one failed. */
	size_t (*read)(struct memory *memory, const struct memory_span *spans, size_t count);

	/* Says that a range is about to be read, so that one request can bring it.  May be NULL. */
	void (*prefetch)(struct memory *memory, struct addr_range range);

	/* What mem_read_each() calls.  No other `read` needs it. */
	bool (*read_one)(struct memory *memory, struct memory_span span);
};

/* The `read` of a memory that gains nothing from many spans at once. */
size_t mem_read_each(struct memory *memory, const struct memory_span *spans, size_t count);

static inline bool mem_read(struct memory *memory, addr_t address, void *buffer, size_t size)
{
	return memory->read(memory, &(struct memory_span){ address, buffer, size }, 1) == 1;
}

static inline void mem_prefetch(struct memory *memory, struct addr_range range)
{
	if (memory->prefetch)
		memory->prefetch(memory, range);
}

static inline bool mem_u8(struct memory *memory, addr_t address, uint8_t *value)
{
	return mem_read(memory, address, value, sizeof *value);
}

static inline bool mem_u16(struct memory *memory, addr_t address, uint16_t *value)
{
	return mem_read(memory, address, value, sizeof *value);
}

static inline bool mem_u32(struct memory *memory, addr_t address, uint32_t *value)
{
	return mem_read(memory, address, value, sizeof *value);
}

static inline bool mem_u64(struct memory *memory, addr_t address, uint64_t *value)
{
	return mem_read(memory, address, value, sizeof *value);
}

/* For following pointers: one that cannot be read counts as NULL. */
static inline addr_t mem_pointer(struct memory *memory, addr_t address)
{
	addr_t pointer;

	return mem_u64(memory, address, &pointer) ? pointer : 0;
}

/* An unsigned little-endian integer of 1 to 8 bytes. */
static inline bool mem_uint(struct memory *memory, addr_t address, size_t size, uint64_t *value)
{
	*value = 0;
	return size <= sizeof *value && mem_read(memory, address, value, size);
}

/* The same, where one that cannot be read may count as 0. */
static inline uint64_t mem_number(struct memory *memory, addr_t address, size_t size)
{
	uint64_t value;

	return mem_uint(memory, address, size, &value) ? value : 0;
}

/* A NUL-terminated string, cut to fit `size`. */
bool mem_cstring(struct memory *memory, addr_t address, char *buffer, size_t size);

/* Bytes of our own that stand at `base`. */
struct buffer_memory {
	struct memory memory;
	addr_t base;
	const void *bytes;
	size_t size;
};

struct buffer_memory buffer_memory(addr_t base, const void *bytes, size_t size);

#define CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
