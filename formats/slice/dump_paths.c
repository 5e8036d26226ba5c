#include "formats/slice/dump_paths.h"

#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "formats/slice/paths.h"

struct file {
	const char *path;
	struct path_info info;
};

struct short_path {
	const char *text;
	size_t files; /* that would get it */
};

struct survey {
	struct strpool *texts;
	struct table files, short_paths;
};

static const struct path_info *describe(struct survey *survey, const struct dump_frame *frame)
{
	struct file key = { .path = path_unwrapped(survey->texts, frame->file) };
	struct file *file = table_get_or_add(&survey->files, &key);

	if (!file->info.short_path) {
		file->info = path_describe(survey->texts, key.path, frame->kind);

		struct short_path *users =
			table_get_or_add(&survey->short_paths,
					 &(struct short_path){ .text = file->info.short_path });
		users->files++;
	}
	return &file->info;
}

static bool has_file(const struct dump_frame *frame)
{
	return frame->file && !path_is_builtin(frame->file);
}

static void note_file(struct survey *survey, struct dump_frame *frame)
{
	frame->short_name = frame->name;
	frame->short_file = frame->file;
	if (has_file(frame))
		frame->is_own =
			!describe(survey, frame)->is_library && profile_is_script(frame->kind);
}

static void shorten(struct survey *survey, struct dump_frame *frame)
{
	if (!has_file(frame))
		return;

	const char *path = describe(survey, frame)->short_path;
	const struct short_path *users =
		table_at(&survey->short_paths, table_find(&survey->short_paths, &path));

	/* Two files must not come to look like one. */
	if (users->files > 1)
		return;
	frame->short_file = path;
	if (frame->name)
		frame->short_name =
			path_shorten_name(survey->texts, frame->name, frame->file, path);
}

static void visit_frames(struct dump *dump, struct survey *survey,
			 void (*visit)(struct survey *survey, struct dump_frame *frame))
{
	for (size_t i = 0; i < dump->stacks.count; i++)
		for (size_t k = 0; k < dump->stacks.items[i]->frames.count; k++)
			visit(survey, &dump->stacks.items[i]->frames.items[k]);
}

void dump_paths_describe(struct dump *dump)
{
	struct survey survey = { &dump->texts, TABLE_OF(struct file, info),
				 TABLE_OF(struct short_path, files) };

	visit_frames(dump, &survey, note_file);
	visit_frames(dump, &survey, shorten);
	table_deinit(&survey.files);
	table_deinit(&survey.short_paths);
}

static bool marks_cut(const struct dump_frame *frame)
{
	return frame->kind == PROFILE_MARKER && text_starts_with(frame->name, "[truncated");
}

void dump_paths_keep_app(struct dump *dump)
{
	for (size_t i = 0; i < dump->stacks.count; i++) {
		struct dump_stack *stack = dump->stacks.items[i];
		size_t kept = 0;

		for (size_t k = 0; k < stack->frames.count; k++)
			if (stack->frames.items[k].is_own || marks_cut(&stack->frames.items[k]))
				stack->frames.items[kept++] = stack->frames.items[k];
		stack->frames.count = kept;
	}
}
