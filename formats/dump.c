#include "formats/dump.h"

#include <string.h>

#include "base/text.h"

void dump_guard(struct dump *dump)
{
	for (size_t i = 0; i < dump->processes.count; i++) {
		struct dump_process *process = &dump->processes.items[i];

		for (size_t k = 0; k < process->threads.count; k++)
			free(process->threads.items[k].frames.items);
		free(process->threads.items);
	}
	free(dump->processes.items);
	strpool_deinit(&dump->texts);
}

const char *dump_text(struct dump *dump, const char *text)
{
	if (!text || !*text)
		return NULL;

	AUTO(free) char *escaped = text_escape(text, strlen(text));
	return strpool_intern(&dump->texts, escaped);
}
