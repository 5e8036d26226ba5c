#include "formats/dump.h"

#include <string.h>

#include "base/text.h"

void dump_process_deinit(struct dump_process *process)
{
	free(process->threads.items);
	free(process->tasks.items);
	free(process->deadlocks.items);
}

void dump_guard(struct dump *dump)
{
	for (size_t i = 0; i < dump->processes.count; i++)
		dump_process_deinit(&dump->processes.items[i]);
	for (size_t i = 0; i < dump->stacks.count; i++) {
		free(dump->stacks.items[i]->frames.items);
		free(dump->stacks.items[i]->locals.items);
		free(dump->stacks.items[i]);
	}
	free(dump->processes.items);
	free(dump->stacks.items);
	strpool_deinit(&dump->texts);
}

const char *dump_text(struct dump *dump, const char *text)
{
	if (!text || !*text)
		return NULL;

	AUTO(free) char *escaped = text_escape(text, strlen(text));
	return strpool_intern(&dump->texts, escaped);
}
