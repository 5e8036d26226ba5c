#include "formats/dump.h"

#include <string.h>

#include "base/hash.h"
#include "base/text.h"

static void free_threads(dump_threads *threads)
{
	for (size_t i = 0; i < threads->count; i++) {
		free(threads->items[i].frames.items);
		free(threads->items[i].locals.items);
	}
	free(threads->items);
}

void dump_guard(struct dump *dump)
{
	for (size_t i = 0; i < dump->processes.count; i++) {
		free_threads(&dump->processes.items[i].threads);
		free_threads(&dump->processes.items[i].tasks);
	}
	free(dump->processes.items);
	strpool_deinit(&dump->texts);
}

/* Texts are interned, so their addresses stand for them. */
uint64_t dump_stack_digest(const struct dump_thread *thread)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < thread->frames.count; i++) {
		const struct dump_frame *frame = &thread->frames.items[i];
		const uint64_t details[] = {
			frame->kind,
			(uintptr_t)frame->name,
			(uintptr_t)frame->file,
			(uint64_t)frame->line,
			frame->compiled,
			frame->inlined,
			(uintptr_t)frame->binary,
			frame->address,
		};

		digest = hash_bytes(digest, details, sizeof details);
	}
	for (size_t i = 0; i < thread->locals.count; i++) {
		digest = hash_word(digest, (uintptr_t)thread->locals.items[i].name);
		digest = hash_word(digest, (uintptr_t)thread->locals.items[i].value);
	}
	return digest;
}

const char *dump_text(struct dump *dump, const char *text)
{
	if (!text || !*text)
		return NULL;

	AUTO(free) char *escaped = text_escape(text, strlen(text));
	return strpool_intern(&dump->texts, escaped);
}
