#include "base/table.h"

#include "base/hash.h"

enum {
	SLOTS_MIN = 16,
};

/* A slot holds an id in its low bits.  The rest is a tag: some bits of the key's hash, which spare
 * a look at nearly every record that has another key. */
struct position {
	uint32_t *slot; /* the one that holds the key, or the empty one where it belongs */
	uint32_t tag;
};

static uint32_t id_mask(const struct table *table)
{
	return (uint32_t)(table->slot_count - 1);
}

/* Inlined with a constant `key_size`, it hashes and compares without a loop or a call. */
static inline __attribute__((always_inline)) struct position probe(const struct table *table,
								   const void *key, size_t key_size)
{
	uint32_t hash = (uint32_t)hash_bytes(0, key, key_size);
	uint32_t mask = id_mask(table), tag = hash & ~mask;

	for (uint32_t i = hash & mask;; i = (i + 1) & mask) {
		uint32_t slot = table->slots[i];
		bool has_tag = (slot & ~mask) == tag;

		if (!slot || (has_tag && !memcmp(table_at(table, slot & mask), key, key_size)))
			return (struct position){ &table->slots[i], tag };
	}
}

static struct position find_position(const struct table *table, const void *key)
{
	/* A sample looks up hundreds of keys, and all of them have this size. */
	if (table->key_size == sizeof(uint64_t))
		return probe(table, key, sizeof(uint64_t));
	return probe(table, key, table->key_size);
}

static const uint32_t *first_slot(const struct table *table, const void *key)
{
	return &table->slots[hash_bytes(0, key, table->key_size) & id_mask(table)];
}

static void link_record(struct table *table, uint32_t id)
{
	struct position position = find_position(table, table_at(table, id));

	*position.slot = position.tag | id;
}

static void grow(struct table *table)
{
	if (table->count > UINT32_MAX / 2)
		out_of_memory();
	table->slot_count = table->slot_count ? table->slot_count * 2 : SLOTS_MIN;
	table->capacity = table->slot_count / 4 * 3;
	table->records = xreallocarray(table->records, table->capacity, table->record_size);
	free(table->slots);
	table->slots = xcalloc(table->slot_count, sizeof *table->slots);
	for (uint32_t id = 1; id <= table->count; id++)
		link_record(table, id);
}

uint32_t table_find(const struct table *table, const void *key)
{
	return table->count ? *find_position(table, key).slot & id_mask(table) : 0;
}

void table_prefetch(const struct table *table, const void *keys, size_t count)
{
	for (size_t i = 0; table->count && i < count; i++)
		__builtin_prefetch(first_slot(table, (const char *)keys + i * table->key_size));
	for (size_t i = 0; table->count && i < count; i++) {
		uint32_t slot = *first_slot(table, (const char *)keys + i * table->key_size);

		if (slot)
			__builtin_prefetch(table_at(table, slot & id_mask(table)));
	}
}

uint32_t table_add(struct table *table, const void *key)
{
	if (table->count == table->capacity)
		grow(table);

	uint32_t id = table->count + 1;
	void *record = table_at(table, id);

	memset(record, 0, table->record_size);
	memcpy(record, key, table->key_size);
	link_record(table, id);
	table->count = id;
	return id;
}

uint32_t table_intern(struct table *table, const void *record)
{
	uint32_t id = table_find(table, record);

	if (id)
		return id;
	id = table_add(table, record);
	memcpy(table_at(table, id), record, table->record_size);
	return id;
}

void table_sort(struct table *table, int (*compare)(const void *, const void *))
{
	if (table->count)
		qsort(table->records, table->count, table->record_size, compare);
}

size_t table_bytes(const struct table *table)
{
	return table->count * table->record_size + table->slot_count * sizeof *table->slots;
}

void table_deinit(struct table *table)
{
	free(table->records);
	free(table->slots);
	*table = (struct table){ .key_size = table->key_size, .record_size = table->record_size };
}
