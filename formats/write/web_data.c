#include "formats/write/web_data.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/write/json.h"

static const char *const variant_names[VARIANTS] = {
	[VARIANT_ALL] = "all",
	[VARIANT_SCRIPTS] = "scripts",
	[VARIANT_APP] = "app",
	[VARIANT_PATHS] = "paths",
};

/* In a tree of stacks, the first sample that went on from the frame at `place` to `frame`.  A place
 * is an index into all the samples' frames, from 1; the root's is 0. */
struct fork {
	uint64_t place;
	uint64_t frame;
	size_t sample;
};

void web_write_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '<' || *text == '>' || *text == '&')
			fprintf(out, "&#%d;", *text);
		else
			putc_unlocked(*text, out);
	}
}

/* JSON has these three only within strings.  As they are, a name could end the element. */
static int write_without_markup(const char *bytes, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == '<' || bytes[i] == '>' || bytes[i] == '&')
			fprintf(out, "\\u%04x", bytes[i]);
		else
			putc_unlocked(bytes[i], out);
	}
	return 0;
}

void web_data_add(FILE *out, const char *name, json_t *value)
{
	fprintf(out, ",\n\"%s\":", name);
	json_emit(value, write_without_markup, out);
}

/* There are millions of these, and printf would take a third of all the time. */
void web_data_write_number(FILE *out, int64_t number, bool is_first)
{
	char digits[sizeof "18446744073709551615"];
	uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
	size_t count = 0;

	if (!is_first)
		putc_unlocked(',', out);
	if (number < 0)
		putc_unlocked('-', out);
	do {
		digits[count++] = (char)('0' + rest % 10);
		rest /= 10;
	} while (rest);
	while (count)
		putc_unlocked(digits[--count], out);
}

static void write_row(FILE *out, const int64_t *numbers, size_t count, bool is_first)
{
	for (size_t i = 0; i < count; i++)
		web_data_write_number(out, numbers[i], is_first && !i);
}

static void describe_patterns(FILE *out, const char *option, const struct patterns *patterns)
{
	for (size_t i = 0; i < patterns->all.count; i++)
		fprintf(out, " %s '%s'", option, patterns->all.items[i].text);
}

static void describe_options(FILE *out, const struct slice *slice)
{
	if (slice->from_ns)
		fprintf(out, " --from %gs", (double)slice->from_ns / NS_PER_SECOND);
	if (slice->to_ns)
		fprintf(out, " --to %gs", (double)slice->to_ns / NS_PER_SECOND);
	if (slice->slower_than_ns)
		fprintf(out, " --slower-than %gms", (double)slice->slower_than_ns / NS_PER_MS);
	for (size_t i = 0; i < slice->where.count; i++) {
		const struct slice_condition *condition = &slice->where.items[i];

		fprintf(out, " --where '%s%s=%s'", condition->key, condition->negated ? "!" : "",
			condition->value);
	}
	describe_patterns(out, "--focus", &slice->focus);
	fputs(slice->no_native ? " --no-native" : "", out);
	fputs(slice->app ? " --app" : "", out);
	describe_patterns(out, "--hide", &slice->hide);
	describe_patterns(out, "--callers", &slice->callers);
}

char *web_describe_slice(const struct view *view)
{
	int64_t total = profile_info(view->profile)->total;
	AUTO(free) char *options = NULL;
	size_t size;
	FILE *out = xopen_memstream(&options, &size);

	describe_options(out, &view->slice);
	fclose(out);
	if (!size)
		return xstrdup("");

	AUTO(free) char *printable = text_escape(options, size);
	if (total >= view->unsliced_total)
		return xasprintf("A slice of the profile:%s", printable);
	return xasprintf("A slice, which is %.1f%% of the profile:%s",
			 view_percent(total, view->unsliced_total), printable);
}

static json_t *describe_side(const struct profile *profile)
{
	if (!profile)
		return json_null();

	AUTO(free) char *totals = view_totals(profile);
	return json_pack("{ss ss sb}", "totals", totals, "unit", profile_info(profile)->unit,
			 "isHeap", profile_is_heap(profile));
}

static void write_settings(FILE *out, const struct web_model *model)
{
	const struct view *view = model->view;
	AUTO(free) char *slice = web_describe_slice(view);
	json_t *roots = json_array(), *legend = json_array();

	for (enum web_facet facet = 0; facet < FACETS; facet++)
		if (model->is_root[facet])
			json_array_append_new(roots, json_string(web_facet_name(facet)));
	for (enum flame_style style = 0; style < FLAME_STYLES; style++)
		if (model->colours.legends[style])
			json_array_append_new(legend,
					      json_pack("[si]", model->colours.legends[style],
							flame_colour(style, 1)));
	web_data_add(out, "program", json_string(view_program(view)));
	web_data_add(out, "main", describe_side(view->profile));
	web_data_add(out, "base", describe_side(view->base));
	web_data_add(out, "slice", json_string(slice));
	web_data_add(out, "absolute", json_boolean(view->slice.absolute));
	web_data_add(out, "inverted", json_boolean(view->slice.inverted));
	web_data_add(out, "comparisons", json_integer((json_int_t)web_comparisons(model)));
	web_data_add(out, "roots", roots);
	web_data_add(out, "legend", legend);
	web_data_add(out, "colours",
		     json_pack("{si si si si}", "root", flame_colour(FLAME_MARKER, 1), "grew",
			       flame_colour(FLAME_GREW, 1), "shrank", flame_colour(FLAME_SHRANK, 1),
			       "same", flame_colour(FLAME_SAME, 1)));
}

static void write_texts(FILE *out, const struct web_model *model)
{
	fputs(",\n\"texts\":[", out);
	for (size_t i = 0; i < model->texts.count; i++) {
		fputs(i ? ",\n" : "", out);
		json_emit(json_string(model->texts.items[i]), write_without_markup, out);
	}
	putc(']', out);
}

static void write_functions(FILE *out, const struct web_model *model)
{
	fputs(",\n\"functions\":[", out);
	for (uint32_t id = 1; id <= model->functions.count; id++) {
		const struct web_function *function = table_at(&model->functions, id);
		const int64_t row[] = {
			web_rank(model, function->name),
			web_rank(model, function->file),
			web_rank(model, function->long_name),
			web_rank(model, function->long_file),
			web_rank(model, function->package),
			web_rank(model, function->binary),
			function->kind,
			function->own,
			function->splits_by_file,
		};

		write_row(out, row, ARRAY_SIZE(row), id == 1);
	}
	putc(']', out);
}

static void write_frames(FILE *out, const struct web_model *model)
{
	fputs(",\n\"frames\":[", out);
	for (uint32_t id = 1; id <= model->frames.count; id++) {
		const struct web_frame *frame = table_at(&model->frames, id);
		const char *name = web_function_of(model, id)->name;
		const int64_t row[] = { frame->function - 1, frame->line,
					flame_colour_of_name(frame->style, name), frame->compiled };

		write_row(out, row, ARRAY_SIZE(row), id == 1);
	}
	putc(']', out);
}

static void write_facets(FILE *out, const struct web_model *model)
{
	const char *separator = "";

	fputs(",\n\"facets\":{", out);
	for (enum web_facet facet = 0; facet < FACETS; facet++) {
		if (!model->has_facet[facet])
			continue;
		fprintf(out, "%s\"%s\":[", separator, web_facet_name(facet));
		for (uint32_t id = 1; id <= model->labels.count; id++) {
			const struct web_labels *labels = table_at(&model->labels, id);

			web_data_write_number(out, web_rank(model, labels->values[facet]), id == 1);
		}
		putc(']', out);
		separator = ",";
	}
	putc('}', out);
}

static void write_samples(FILE *out, const struct web_model *model)
{
	fputs(",\n\"samples\":[", out);
	for (size_t i = 0; i < model->samples.count; i++) {
		const struct web_sample *sample = &model->samples.items[i];
		const int64_t row[] = { sample->count, sample->amount, sample->labels - 1 };

		write_row(out, row, ARRAY_SIZE(row), !i);
	}
	putc(']', out);
}

/* Finds the earlier sample, the `donor`, whose stack has the longest beginning in common with this
 * one's.  Returns the length of that. */
static size_t find_donor(struct table *forks, const struct web_stacks *stacks, size_t sample,
			 size_t *donor)
{
	const uint32_t *frames = stacks->frames.items;
	const size_t *starts = stacks->starts.items;
	size_t shared = 0;

	*donor = sample;
	for (; starts[sample] + shared < starts[sample + 1]; shared++) {
		uint32_t frame = frames[starts[sample] + shared];
		size_t place = shared ? starts[*donor] + shared : 0;

		if (shared && place < starts[*donor + 1] && frames[place] == frame)
			continue;

		const struct fork *fork =
			table_get_or_add(forks, &(struct fork){ place, frame, sample });
		if (fork->sample == sample)
			break;
		*donor = fork->sample;
	}
	return shared;
}

static void write_stacks(FILE *out, const struct web_stacks *stacks)
{
	AUTO(table_deinit) struct table forks = TABLE_OF(struct fork, sample);

	for (size_t sample = 0; sample + 1 < stacks->starts.count; sample++) {
		size_t donor, shared = find_donor(&forks, stacks, sample, &donor);
		size_t first = stacks->starts.items[sample] + shared;
		size_t end = stacks->starts.items[sample + 1];
		const int64_t row[] = { (int64_t)(sample - donor), (int64_t)shared,
					(int64_t)(end - first) };

		write_row(out, row, ARRAY_SIZE(row), !sample);
		for (size_t i = first; i < end; i++)
			web_data_write_number(out, stacks->frames.items[i] - 1, false);
	}
}

void web_data_write(FILE *out, const struct web_model *model)
{
	fprintf(out, "\"mainSamples\":%zu", model->main_samples);
	write_settings(out, model);
	write_texts(out, model);
	write_functions(out, model);
	write_frames(out, model);
	write_facets(out, model);
	write_samples(out, model);
	fputs(",\n\"stacks\":{", out);
	for (enum web_variant variant = 0; variant < VARIANTS; variant++) {
		if (!model->stacks[variant].starts.count)
			continue;
		fprintf(out, "%s\"%s\":[", variant ? ",\n" : "", variant_names[variant]);
		write_stacks(out, &model->stacks[variant]);
		putc(']', out);
	}
	putc('}', out);
}
