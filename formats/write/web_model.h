/* web_model.h - a view as the flame graph and the page have it.
 *
 * Their script only chooses samples and sums them.  So each sample has its stack once for each way
 * of slicing that the script offers, and the rules of slicing stay in formats/slice/.
 * Equal texts of a model have one address. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/view/view.h"
#include "formats/write/flame_colours.h"

/* What samples can be filtered or grouped by. */
enum web_facet {
	FACET_THREAD,
	FACET_LABEL, /* that of --by */
	FACET_ENDPOINT,
	FACET_PID,
	FACET_STATE,
	FACET_COUNTED_STATE, /* as the summary has it: a finalizer's is the collector's */
	FACET_WAIT,
	FACET_ACTIVITY, /* "request" or "idle" */
	FACET_AGE,      /* of the request, in nanoseconds */
	FACET_CLASS,
	FACETS
};

/* The ways of slicing. */
enum web_variant {
	VARIANT_ALL,
	VARIANT_SCRIPTS, /* --no-native */
	VARIANT_APP,     /* --app */
	VARIANT_PATHS,   /* a heap as its table has it */
	VARIANTS
};

struct web_function {
	const char *name, *file, *long_name, *long_file, *package;
	const char *binary; /* of native code that has no file */
	uint32_t kind;
	uint16_t own, splits_by_file;
};

struct web_frame {
	int64_t line;
	uint32_t function; /* its id */
	uint16_t style, compiled;
};

struct web_labels {
	const char *values[FACETS]; /* never NULL */
};

struct web_sample {
	int64_t count, amount;
	uint32_t labels; /* their id */
	uint32_t number; /* in the unsliced profile */
};

struct web_stacks {
	VEC(uint32_t) frames; /* the ids of each sample's, root first */
	VEC(size_t) starts;   /* of each sample in `frames`, and the end; empty if not offered */
};

struct web_model {
	const struct view *view;
	struct flame_colours colours;
	struct table functions, frames, labels;

	VEC(struct web_sample) samples; /* those of the profile, and then those of the base */
	size_t main_samples;
	struct web_stacks stacks[VARIANTS];

	bool has_facet[FACETS]; /* Some sample has a value for it. */
	bool is_root[FACETS];   /* Its values are root frames when the graph opens. */

	struct strpool pool;
	text_list texts; /* in alphabetical order */
	uint32_t *ranks; /* in `texts`, by the index in `pool` */
};

/* The variants that only the page needs are made only `for_page`. */
void web_model_init(struct web_model *model, const struct view *view, bool for_page);
void web_model_guard(struct web_model *model);

const char *web_facet_name(enum web_facet facet);

static inline uint32_t web_rank(const struct web_model *model, const char *text)
{
	return model->ranks[strpool_index(text)];
}

static inline const struct web_function *web_function_of(const struct web_model *model,
							 uint32_t frame_id)
{
	const struct web_frame *frame = table_at(&model->frames, frame_id);

	return table_at(&model->functions, frame->function);
}

/* For noise_init().  A tree of n stacks has at most 2n frames whose figures differ. */
static inline size_t web_comparisons(const struct web_model *model)
{
	return 2 * model->samples.count;
}
