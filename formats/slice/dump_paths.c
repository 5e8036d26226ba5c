#include "formats/slice/dump_paths.h"

#include <string.h>

#include "base/text.h"
#include "formats/slice/paths.h"

static bool has_file(const struct dump_frame *frame)
{
	return frame->file && !path_is_builtin(frame->file);
}

static void note_file(struct path_survey *survey, struct dump_frame *frame)
{
	frame->short_name = frame->name;
	frame->short_file = frame->file;
	if (has_file(frame))
		frame->is_own = !path_survey_add(survey, frame->file, frame->kind)->is_library &&
				profile_is_script(frame->kind);
}

static void shorten(struct path_survey *survey, struct dump_frame *frame)
{
	if (!has_file(frame))
		return;

	const char *path = path_survey_add(survey, frame->file, frame->kind)->short_path;
	if (path_survey_is_ambiguous(survey, path))
		return;
	frame->short_file = path;
	if (frame->name)
		frame->short_name = path_shorten_name(survey->pool, frame->name, frame->file, path);
}

static void visit_frames(struct dump *dump, struct path_survey *survey,
			 void (*visit)(struct path_survey *survey, struct dump_frame *frame))
{
	for (size_t i = 0; i < dump->stacks.count; i++)
		for (size_t k = 0; k < dump->stacks.items[i]->frames.count; k++)
			visit(survey, &dump->stacks.items[i]->frames.items[k]);
}

void dump_paths_describe(struct dump *dump)
{
	AUTO(path_survey) struct path_survey survey = path_survey_in(&dump->texts);

	visit_frames(dump, &survey, note_file);
	visit_frames(dump, &survey, shorten);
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
