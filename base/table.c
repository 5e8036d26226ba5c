#include "base/table.h"

#include "base/hash.h"

/* The slot that holds this key, or the empty one where it belongs. */
static uint32_t *find_slot(const struct table *table, const void *key)
{
	size_t mask = table->slot_count - 1;

	for (size_t i = hash_bytes(0, key, table->key_size) & mask;; i = (i + 1) & mask) {
		uint32_t id = table->slots[i];

		if (!id || !memcmp(table_at(table, id), key, table->key_size))
			return &table->slots[i];
	}
}

static void grow(struct table *table)
{
	if (table->count > UINT32_MAX / 2)
		out_of_memory();
	table->slot_count = table->slot_count ? table->slot_count * 2 : 16;
	table->capacity = table->slot_count / 4 * 3;
	table->records = xreallocarray(table->records, table->capacity, table->record_size);
	free(table->slots);
	table->slots = xcalloc(table->slot_count, sizeof *table->slots);
	for (uint32_t id = 1; id <= table->count; id++)
		*find_slot(table, table_at(table, id)) = id;
}

uint32_t table_intern(struct table *table, const void *record)
{
	if (table->count == table->capacity)
		grow(table);

	uint32_t *slot = find_slot(table, record);
	if (!*slot) {
		*slot = ++table->count;
		memcpy(table_at(table, *slot), record, table->record_size);
	}
	return *slot;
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
