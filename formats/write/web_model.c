#include "formats/write/web_model.h"

#include <inttypes.h>
#include <string.h>

#include "base/label_rules.h"
#include "formats/request_counts.h"
#include "formats/timeline.h"
#include "formats/view/endpoints.h"
#include "formats/view/ranking.h"

static const struct {
	const char *name;
	const char *absent; /* the value of a sample that has none */
} facets[FACETS] = {
	[FACET_THREAD] = { "thread", "[no thread]" },
	[FACET_LABEL] = { "label", "" },
	[FACET_ENDPOINT] = { "endpoint", NO_ENDPOINT },
	[FACET_PID] = { "pid", "[no pid]" },
	[FACET_STATE] = { "state", "outside a VM" },
	[FACET_COUNTED_STATE] = { "countedState", "outside a VM" },
	[FACET_WAIT] = { "wait", "running" },
	[FACET_ACTIVITY] = { "activity", "" },
	[FACET_AGE] = { "age", "" },
	[FACET_CLASS] = { "class", "[no class]" },
};

/* The profile or the base, sliced in one way. */
struct side {
	const struct profile *source;
	struct profile *sliced;
	uint32_t *numbers;                   /* of each of the source's samples in `sliced` */
	uint32_t (*frame_ids)[FLAME_STYLES]; /* by location, and by the style of the caller */
	struct profile_cursor cursor;
};

const char *web_facet_name(enum web_facet facet)
{
	return facets[facet].name;
}

static const char *add_text(struct web_model *model, const char *text)
{
	const char *kept = strpool_intern(&model->pool, text);

	if (strpool_count(&model->pool) > model->texts.count)
		*VEC_PUSH(model->texts) = kept;
	return kept;
}

static void side_init(struct side *side, const struct view *view, enum web_variant variant,
		      bool is_base)
{
	const struct profile *peer = is_base ? view->unsliced : view->unsliced_base;
	struct slice slice = view->slice;

	*side = (struct side){ .source = is_base ? view->unsliced_base : view->unsliced };
	slice.no_native |= variant == VARIANT_SCRIPTS;
	slice.app |= variant == VARIANT_APP;
	/* Only a slice that asks about classes gives a heap's samples that label. */
	if (profile_is_heap(side->source) && slice.by == SLICE_BY_FUNCTION) {
		slice.by = SLICE_BY_LABEL;
		slice.label = PROFILE_CLASS_LABEL;
	}

	enum slice_purpose purpose = variant == VARIANT_PATHS ? SLICE_FOR_TABLE : SLICE_FOR_BROWSER;
	side->numbers = xcalloc(profile_sample_count(side->source) + 1, sizeof *side->numbers);
	side->sliced =
		slice_apply_numbered(&slice, purpose, side->source, peer, NULL, side->numbers);
	side->frame_ids =
		xcalloc(profile_location_count(side->sliced) + 1, sizeof *side->frame_ids);
}

static void side_guard(struct side *side)
{
	profile_destroy(side->sliced);
	free(side->numbers);
	free(side->frame_ids);
	profile_cursor_guard(&side->cursor);
}

/* What has become of the source's sample with this number. */
static const struct profile_sample *read_sliced(struct side *side, uint32_t number)
{
	side->cursor.position = side->numbers[number] - 1;
	profile_next(side->sliced, &side->cursor);
	return &side->cursor.sample;
}

static const char *activity_of(const struct profile *profile, const struct profile_sample *sample)
{
	if (profile_sample_is_in_request(sample))
		return "request";
	return ranking_is_idle(profile, sample) ? "idle" : NULL;
}

static uint32_t add_labels(struct web_model *model, const struct profile *source,
			   const struct profile_sample *sample, const struct profile_sample *sliced)
{
	const struct view *view = model->view;
	bool is_by_label = view->slice.by == SLICE_BY_LABEL;
	int32_t step = request_age_step(profile_sample_get(sample, LABEL_REQUEST_AGE));
	AUTO(free) char *age = step < 0 ? NULL : xasprintf("%" PRId64, duration_of_step(step));
	AUTO(free) char *label = is_by_label ? slice_label_name(sliced, view->slice.label) : NULL;
	AUTO(free) char *thread = timeline_thread_name(sample);
	/* Two runs have no thread or process id in common. */
	bool has_ids = !view->base || view->thread_roots;
	struct web_labels labels = { {
		[FACET_THREAD] = has_ids ? thread : profile_sample_get(sample, LABEL_THREAD_NAME),
		[FACET_LABEL] = label,
		[FACET_ENDPOINT] = profile_sample_get(sample, LABEL_ENDPOINT),
		[FACET_PID] = has_ids ? profile_sample_get(sample, LABEL_PID) : NULL,
		[FACET_STATE] = profile_sample_get(sample, LABEL_VM_STATE),
		[FACET_COUNTED_STATE] = profile_sample_get(sliced, LABEL_VM_STATE),
		[FACET_WAIT] = ranking_wait_name(profile_sample_wait(source, sample)),
		[FACET_ACTIVITY] = activity_of(source, sample),
		[FACET_AGE] = age,
		[FACET_CLASS] = profile_sample_label(sliced, PROFILE_CLASS_LABEL),
	} };

	for (enum web_facet facet = 0; facet < FACETS; facet++) {
		const char *value = labels.values[facet];

		model->has_facet[facet] |= value != NULL;
		labels.values[facet] = add_text(model, value ? value : facets[facet].absent);
	}
	return table_intern(&model->labels, &labels);
}

static void add_samples(struct web_model *model, struct side *side)
{
	const struct slice *slice = &model->view->slice;
	AUTO(profile_cursor) struct profile_cursor cursor = { .labels_only = true };
	AUTO(stretch) struct stretch stretch;

	stretch_init(&stretch, side->source, slice->from_ns, slice->to_ns);
	side->cursor.labels_only = true;
	while (profile_next(side->source, &cursor)) {
		if (!side->numbers[cursor.position])
			continue;
		if (slice->has_stretch)
			stretch_take_values(&stretch, &cursor);

		const struct profile_sample *sliced = read_sliced(side, cursor.position);
		uint32_t labels = add_labels(model, side->source, &cursor.sample, sliced);
		*VEC_PUSH(model->samples) =
			(struct web_sample){ cursor.sample.count, cursor.sample.amount, labels,
					     cursor.position };
	}
	side->cursor.labels_only = false;
}

static uint32_t add_function(struct web_model *model, const struct profile_function *function,
			     const char *binary)
{
	struct web_function key = {
		.name = add_text(model, function->name),
		.file = add_text(model, function->file),
		.long_name = add_text(model, function->long_name),
		.long_file = add_text(model, function->long_file),
		.package = add_text(model, function->package),
		.binary = add_text(model, binary),
		.kind = function->kind,
		.own = function->own,
		.splits_by_file = ranking_splits_by_file(function, model->view->base != NULL),
	};

	return table_intern(&model->functions, &key);
}

static uint32_t add_frame(struct web_model *model, const struct profile *profile,
			  uint32_t location_id, enum flame_style caller)
{
	const struct profile_location *location = profile_location(profile, location_id);
	const struct profile_function *function = profile_function(profile, location->function);
	bool has_binary = !*function->file && function->kind == PROFILE_NATIVE && location->mapping;
	const char *binary = has_binary ? profile_mapping(profile, location->mapping)->path : "";
	struct web_frame frame = {
		.line = location->line,
		.function = add_function(model, function, binary),
		.style = flame_style_of(&model->colours, function, location->compiled, caller),
		.compiled = location->compiled,
	};

	return table_intern(&model->frames, &frame);
}

static uint32_t add_placeholder(struct web_model *model)
{
	const struct profile_function none = { PROFILE_MARKER, "[no frames]",   .file = "",
					       .package = "",  .long_name = "", .long_file = "" };
	struct web_frame frame = { .function = add_function(model, &none, ""),
				   .style = FLAME_MARKER };

	return table_intern(&model->frames, &frame);
}

static void add_stack(struct web_model *model, struct web_stacks *stacks, struct side *side,
		      const struct profile_sample *sample)
{
	enum flame_style caller = FLAME_MARKER;

	for (size_t i = sample->depth; i--;) {
		uint32_t *id = &side->frame_ids[sample->locations[i]][caller];

		if (!*id)
			*id = add_frame(model, side->sliced, sample->locations[i], caller);
		*VEC_PUSH(stacks->frames) = *id;
		caller = ((const struct web_frame *)table_at(&model->frames, *id))->style;
	}
	if (!sample->depth)
		*VEC_PUSH(stacks->frames) = add_placeholder(model);
	*VEC_PUSH(stacks->starts) = stacks->frames.count;
}

static void add_side(struct web_model *model, enum web_variant variant, bool is_base)
{
	AUTO(side) struct side side;

	side_init(&side, model->view, variant, is_base);
	if (variant == VARIANT_ALL)
		add_samples(model, &side);
	if (variant == VARIANT_ALL && !is_base)
		model->main_samples = model->samples.count;

	size_t end = is_base ? model->samples.count : model->main_samples;
	for (size_t i = is_base ? model->main_samples : 0; i < end; i++)
		add_stack(model, &model->stacks[variant], &side,
			  read_sliced(&side, model->samples.items[i].number));
}

static void add_variant(struct web_model *model, enum web_variant variant)
{
	*VEC_PUSH(model->stacks[variant].starts) = 0;
	add_side(model, variant, false);
	if (model->view->base)
		add_side(model, variant, true);
}

/* A variant is offered if it would drop some frames and keep others.  It must keep every sample,
 * which --callers may not once the frames that it asks about are gone. */
static void add_other_variants(struct web_model *model, bool for_page)
{
	const struct slice *slice = &model->view->slice;
	bool has_native = false, has_script = false, has_own = false, has_foreign = false;

	for (uint32_t id = 1; id <= model->functions.count; id++) {
		const struct web_function *function = table_at(&model->functions, id);

		has_native |= function->kind == PROFILE_NATIVE;
		has_script |= profile_is_script(function->kind);
		has_own |= function->own;
		has_foreign |= !function->own;
	}
	if (profile_is_heap(model->view->unsliced)) {
		if (for_page)
			add_variant(model, VARIANT_PATHS);
		return;
	}
	if (has_native && has_script && !slice->no_native && !slice->callers.all.count)
		add_variant(model, VARIANT_SCRIPTS);
	if (has_own && has_foreign && !slice->app)
		add_variant(model, VARIANT_APP);
}

static bool has_several_values(const struct web_model *model, enum web_facet facet)
{
	for (uint32_t id = 2; id <= model->labels.count; id++) {
		const struct web_labels *one = table_at(&model->labels, id - 1);
		const struct web_labels *next = table_at(&model->labels, id);

		if (one->values[facet] != next->values[facet])
			return true;
	}
	return false;
}

/* Without roots, the time of one endpoint is scattered over every path that its requests take. */
static void choose_roots(struct web_model *model)
{
	bool *is_root = model->is_root;

	is_root[FACET_THREAD] = model->view->thread_roots && model->has_facet[FACET_THREAD];
	is_root[FACET_LABEL] = model->has_facet[FACET_LABEL];
	is_root[FACET_ENDPOINT] = has_several_values(model, FACET_ENDPOINT) &&
				  !is_root[FACET_THREAD] && !is_root[FACET_LABEL] &&
				  !model->view->slice.inverted;
}

static int alphabetically(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void rank_texts(struct web_model *model)
{
	VEC_SORT(model->texts, alphabetically);
	model->ranks = xcalloc(model->texts.count, sizeof *model->ranks);
	for (uint32_t i = 0; i < model->texts.count; i++)
		model->ranks[strpool_index(model->texts.items[i])] = i;
}

void web_model_init(struct web_model *model, const struct view *view, bool for_page)
{
	*model = (struct web_model){
		.view = view,
		.functions = TABLE_OF_KEYS(struct web_function),
		.frames = TABLE_OF_KEYS(struct web_frame),
		.labels = TABLE_OF_KEYS(struct web_labels),
	};
	flame_colours_init(&model->colours, view->profile, view->base != NULL);
	add_variant(model, VARIANT_ALL);
	add_other_variants(model, for_page);
	choose_roots(model);
	rank_texts(model);
}

void web_model_guard(struct web_model *model)
{
	table_deinit(&model->functions);
	table_deinit(&model->frames);
	table_deinit(&model->labels);
	free(model->samples.items);
	for (enum web_variant variant = 0; variant < VARIANTS; variant++) {
		free(model->stacks[variant].frames.items);
		free(model->stacks[variant].starts.items);
	}
	strpool_deinit(&model->pool);
	free(model->texts.items);
	free(model->ranks);
}
