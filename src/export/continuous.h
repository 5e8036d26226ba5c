/* continuous.h - saving and pushing one profile per period, without holding up the sampler. */
#pragma once

#include "src/export/output.h"

struct continuous;

/* All zeroes is off. */
struct continuous_options {
	int64_t every_ns; /* --every */
	long keep;        /* --keep; 0 for all */
	const char *url;  /* --push */
	VEC(struct profile_label) labels;
};

/* Takes the argument of --label.  The context is a struct continuous_options. */
bool continuous_add_label(void *context, const char *text, struct err *err);
/* Whether `key`, one of `count` labels that samples will bring with them, can stand beside those.
 */
bool continuous_check_chosen(const struct continuous_options *options, const char *key,
			     size_t count, struct err *err);

void continuous_options_deinit(struct continuous_options *options);

/* In place of outputs_check(), whether it is on or off.  It may set every_ns. */
bool continuous_check(struct continuous_options *options, struct outputs *outputs, struct err *err);

/* Puts the labels on every sample.  continuous_submit() does so itself. */
void continuous_label(const struct continuous_options *options, struct profile *profile);

static inline bool continuous_is_on(const struct continuous_options *options)
{
	return options->every_ns || options->url;
}

/* Starts threads, so call it after any fork.  The first two arguments must outlive the result.
 * `stem` begins the names of files for which -o gives none. */
struct continuous *continuous_start(const struct continuous_options *options,
				    const struct outputs *outputs, const char *program,
				    const char *stem, struct err *err);

/* Takes a period's profile, whose time must be set, and returns at once. */
void continuous_submit(struct continuous *continuous, struct profile *profile);

/* Waits for what was submitted, and frees `continuous`.  Fails if any of it was lost. */
bool continuous_finish(struct continuous *continuous, struct err *err);
