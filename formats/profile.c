#include "formats/profile.h"

#include <string.h>

#include "base/strpool.h"
#include "base/table.h"
#include "base/text.h"
#include "formats/request_counts.h"

/* Stacks and label sets are chains of links, so those that begin alike share their beginning. */
struct link {
	uint32_t parent, item;
};

/* Most links directly follow their parent, and are found there.  The others need an index. */
struct fork {
	struct link link;
	uint32_t id;
};

struct step {
	uint32_t location, chain;
};

struct sum {
	uint32_t stack, labels;
	int64_t values[];
};

struct profile {
	struct profile_info info;
	struct profile_value_type *value_types;
	struct strpool strings;
	VEC(struct profile_function) functions;
	VEC(const char *) comments;
	const char *program;
	VEC(uint32_t) refinements; /* by location id: the chain that it stands for, or 0 */
	uint32_t common_labels, last_refined;
	VEC(struct profile_moment) moments;
	VEC(struct profile_reading) readings;
	struct request_counts requests;
	VEC(struct link) links; /* ids count from 1 */
	struct table mappings, locations, labels, forks, sums;

	/* The stack that was added last, root first.  The next mostly begins alike. */
	VEC(struct step) recent_stack;
	bool keeps_stacks_apart;
};

static bool is_plain_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

const char *profile_add_text(struct profile *profile, const char *text)
{
	if (!text || is_plain_ascii(text))
		return strpool_intern(&profile->strings, text ? text : "");

	AUTO(free) char *escaped = text_escape(text, strlen(text));
	return strpool_intern(&profile->strings, escaped);
}

struct profile *profile_create_typed(const struct profile_value_type *types, size_t count,
				     int64_t period)
{
	struct profile *profile = xcalloc(1, sizeof *profile);

	profile->value_types = xcalloc(count, sizeof *types);
	for (size_t i = 0; i < count; i++) {
		profile->value_types[i].type = profile_add_text(profile, types[i].type);
		profile->value_types[i].unit = profile_add_text(profile, types[i].unit);
	}
	profile->info.value_types = profile->value_types;
	profile->info.value_count = count;
	profile->info.type = profile->value_types[count - 1].type;
	profile->info.unit = profile->value_types[count - 1].unit;
	profile->info.period = period;
	profile->mappings = TABLE_OF_KEYS(struct profile_mapping);
	profile->locations = TABLE_OF_KEYS(struct profile_location);
	profile->locations.key_size = offsetof(struct profile_location, compiled) + sizeof(bool);
	profile->labels = TABLE_OF_KEYS(struct profile_label);
	profile->requests.requests = TABLE_OF(struct request_count, count);
	profile->forks = TABLE_OF(struct fork, id);
	profile->sums = TABLE_OF(struct sum, values);
	profile->sums.record_size += count * sizeof(int64_t);
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	free(profile->recent_stack.items);
	free(profile->value_types);
	table_deinit(&profile->mappings);
	table_deinit(&profile->locations);
	table_deinit(&profile->labels);
	table_deinit(&profile->forks);
	table_deinit(&profile->requests.requests);
	free(profile->links.items);
	table_deinit(&profile->sums);
	strpool_deinit(&profile->strings);
	free(profile->functions.items);
	free(profile->comments.items);
	free(profile->moments.items);
	free(profile->readings.items);
	free(profile->refinements.items);
	free(profile);
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
	struct profile_mapping kept = *mapping;

	kept.path = profile_add_text(profile, mapping->path);
	kept.build_id = profile_add_text(profile, mapping->build_id);
	return table_intern(&profile->mappings, &kept);
}

uint32_t profile_add_function(struct profile *profile, const struct profile_function *function)
{
	struct profile_function kept = *function;

	kept.name = profile_add_text(profile, function->name);
	kept.mangled = profile_add_text(profile, function->mangled);
	kept.file = profile_add_text(profile, function->file);
	kept.package = profile_add_text(profile, function->package);
	kept.long_name = function->long_name ? profile_add_text(profile, function->long_name) : "";
	kept.long_file = function->long_file ? profile_add_text(profile, function->long_file) : "";
	*VEC_PUSH(profile->functions) = kept;
	return (uint32_t)profile->functions.count;
}

uint32_t profile_add_location(struct profile *profile, const struct profile_location *location)
{
	return table_intern(&profile->locations, location);
}

void profile_rename_function(struct profile *profile, uint32_t function, const char *name)
{
	profile->functions.items[function - 1].name = profile_add_text(profile, name);
}

static uint32_t add_link(struct profile *profile, struct link link)
{
	if (profile->links.count == UINT32_MAX)
		out_of_memory();
	*VEC_PUSH(profile->links) = link;
	return (uint32_t)profile->links.count;
}

static uint32_t extend_chain(struct profile *profile, uint32_t chain, uint32_t item)
{
	struct fork key = { .link = { chain, item } };

	if (chain == profile->links.count)
		return add_link(profile, key.link);

	const struct link *following = &profile->links.items[chain];
	if (following->parent == chain && following->item == item)
		return chain + 1;

	struct fork *fork = table_get_or_add(&profile->forks, &key);
	if (!fork->id)
		fork->id = add_link(profile, key.link);
	return fork->id;
}

void profile_refine_location(struct profile *profile, uint32_t location, const uint32_t *frames,
			     size_t count)
{
	uint32_t chain = 0;

	while (count--)
		chain = extend_chain(profile, chain, frames[count]);
	VEC_RESERVE(profile->refinements, (size_t)location + 1);
	profile->refinements.items[location] = chain;
	profile->last_refined = profile->locations.count;
}

uint32_t profile_last_refined(const struct profile *profile)
{
	return profile->last_refined;
}

uint32_t profile_extend_stack(struct profile *profile, uint32_t callers, uint32_t location)
{
	return extend_chain(profile, callers, location);
}

static uint32_t extend_labels(struct profile *profile, uint32_t labels, struct profile_label label)
{
	struct profile_label kept = { profile_add_text(profile, label.key),
				      profile_add_text(profile, label.value) };

	/* pprof cannot hold an empty label. */
	if (!*kept.key || !*kept.value)
		return labels;
	return extend_chain(profile, labels, table_intern(&profile->labels, &kept));
}

uint32_t profile_add_labels(struct profile *profile, const struct profile_label *labels,
			    size_t count)
{
	uint32_t chain = 0;

	for (size_t i = count; i--;)
		chain = extend_labels(profile, chain, labels[i]);
	return chain;
}

static const struct profile_label *first_label(const struct profile *profile, uint32_t labels)
{
	return table_at(&profile->labels, profile->links.items[labels - 1].item);
}

const char *profile_label_in(const struct profile *profile, uint32_t labels, const char *key)
{
	for (; labels; labels = profile->links.items[labels - 1].parent)
		if (!strcmp(first_label(profile, labels)->key, key))
			return first_label(profile, labels)->value;
	return NULL;
}

uint32_t profile_labels_with(struct profile *profile, uint32_t labels, struct profile_label label)
{
	if (!profile_label_in(profile, labels, label.key))
		return extend_labels(profile, labels, label);

	struct link link = profile->links.items[labels - 1];
	if (!strcmp(first_label(profile, labels)->key, label.key))
		return extend_labels(profile, link.parent, label);
	return extend_chain(profile, profile_labels_with(profile, link.parent, label), link.item);
}

void profile_set_labels(struct profile *profile, const struct profile_label *labels, size_t count)
{
	profile->common_labels = profile_add_labels(profile, labels, count);
}

static uint32_t stack_of(struct profile *profile, const struct profile_sample *sample)
{
	size_t shared = 0;
	uint32_t chain = 0;

	while (shared < sample->depth && shared < profile->recent_stack.count &&
	       profile->recent_stack.items[shared].location ==
		       sample->locations[sample->depth - 1 - shared])
		chain = profile->recent_stack.items[shared++].chain;
	profile->recent_stack.count = shared;
	for (size_t i = sample->depth - shared; i--;) {
		struct link link = { chain, sample->locations[i] };

		chain = profile->keeps_stacks_apart ? add_link(profile, link)
						    : extend_chain(profile, link.parent, link.item);
		*VEC_PUSH(profile->recent_stack) = (struct step){ sample->locations[i], chain };
	}
	return chain;
}

uint32_t profile_add_values(struct profile *profile, uint32_t stack, uint32_t labels,
			    const int64_t *values)
{
	const struct sum key = { stack, labels };
	uint32_t id = table_find(&profile->sums, &key);

	if (!id)
		id = table_add(&profile->sums, &key);

	struct sum *sum = table_at(&profile->sums, id);
	for (size_t i = 0; i < profile->info.value_count; i++)
		sum->values[i] += values[i];
	profile->info.count += values[0];
	profile->info.total += values[profile->info.value_count - 1];
	return id;
}

uint32_t profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
	uint32_t stack = stack_of(profile, sample);
	uint32_t labels = profile_add_labels(profile, sample->labels, sample->label_count);

	return profile_add_values(profile, stack, labels, sample->values);
}

void profile_keep_stacks_apart(struct profile *profile)
{
	profile->keeps_stacks_apart = true;
}

uint32_t profile_find_sample(const struct profile *profile, uint32_t stack, uint32_t labels)
{
	return table_find(&profile->sums, &(struct sum){ stack, labels });
}

void profile_set_last_type(struct profile *profile, const struct profile_value_type *type)
{
	struct profile_value_type *last = &profile->value_types[profile->info.value_count - 1];

	profile->info.type = last->type = profile_add_text(profile, type->type);
	profile->info.unit = last->unit = profile_add_text(profile, type->unit);
	profile->info.period = 0;
}

void profile_add_reading(struct profile *profile, const struct profile_reading *reading)
{
	*VEC_PUSH(profile->readings) = *reading;
}

const struct profile_reading *profile_readings(const struct profile *profile, size_t *count)
{
	*count = profile->readings.count;
	return profile->readings.items;
}

void profile_set_has_requests(struct profile *profile, bool has_requests)
{
	profile->info.has_requests = has_requests;
}

int64_t profile_add_requests(struct profile *profile, const struct request_count *requests)
{
	struct request_count key = *requests;

	key.endpoint = profile_add_text(profile, requests->endpoint);
	key.count = 0;

	struct request_count *sum = table_get_or_add(&profile->requests.requests, &key);
	sum->count += requests->count;
	return sum->count;
}

void profile_add_gaps(struct profile *profile, int32_t step, int64_t count)
{
	profile->requests.gaps[step] += count;
}

const struct request_counts *profile_requests(const struct profile *profile)
{
	return &profile->requests;
}

void profile_add_moment(struct profile *profile, const struct profile_moment *moment)
{
	if (moment->count || moment->amount)
		*VEC_PUSH(profile->moments) = *moment;
}

void profile_allow_fractions(struct profile *profile)
{
	for (uint32_t id = 1; id <= profile->sums.count; id++)
		((struct sum *)table_at(&profile->sums, id))->values[0] *= PROFILE_MILLION;
	profile->info.total *= PROFILE_MILLION;
	profile->info.count = profile->info.total;
	profile->info.unit = profile_add_text(profile, PROFILE_MILLIONTHS);
	profile->value_types[0].unit = profile->info.unit;
}

void profile_set_time(struct profile *profile, int64_t start_unix_ns, int64_t duration_ns)
{
	profile->info.start_unix_ns = start_unix_ns;
	profile->info.duration_ns = duration_ns;
}

void profile_set_lacks_waits(struct profile *profile, bool lacks_waits)
{
	profile->info.lacks_waits = lacks_waits && profile_is_wall_time(profile);
}

void profile_set_program(struct profile *profile, const char *name)
{
	profile->program = name && *name ? profile_add_text(profile, name) : NULL;
}

const char *profile_program(const struct profile *profile)
{
	return profile->program;
}

void profile_add_comment(struct profile *profile, const char *text)
{
	*VEC_PUSH(profile->comments) = profile_add_text(profile, text);
}

void profile_clear_comments(struct profile *profile)
{
	profile->comments.count = 0;
}

size_t profile_bytes(const struct profile *profile)
{
	return profile->strings.bytes +
	       profile->functions.capacity * sizeof *profile->functions.items +
	       table_bytes(&profile->mappings) + table_bytes(&profile->locations) +
	       table_bytes(&profile->labels) + table_bytes(&profile->forks) +
	       profile->links.count * sizeof(struct link) + table_bytes(&profile->sums) +
	       table_bytes(&profile->requests.requests);
}

const struct profile_info *profile_info(const struct profile *profile)
{
	return &profile->info;
}

const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id)
{
	return table_at(&profile->mappings, id);
}

const struct profile_function *profile_function(const struct profile *profile, uint32_t id)
{
	return &profile->functions.items[id - 1];
}

const struct profile_location *profile_location(const struct profile *profile, uint32_t id)
{
	return table_at(&profile->locations, id);
}

uint32_t profile_mapping_count(const struct profile *profile)
{
	return profile->mappings.count;
}

uint32_t profile_function_count(const struct profile *profile)
{
	return (uint32_t)profile->functions.count;
}

uint32_t profile_location_count(const struct profile *profile)
{
	return profile->locations.count;
}

uint32_t profile_sample_count(const struct profile *profile)
{
	return profile->sums.count;
}

const struct profile_moment *profile_moments(const struct profile *profile, size_t *count)
{
	*count = profile->moments.count;
	return profile->moments.items;
}

const char *profile_comment(const struct profile *profile, size_t index)
{
	return index < profile->comments.count ? profile->comments.items[index] : NULL;
}

static void push_location(const struct profile *profile, uint32_t location,
			  struct profile_cursor *cursor)
{
	uint32_t id =
		location < profile->refinements.capacity ? profile->refinements.items[location] : 0;

	if (!id)
		*VEC_PUSH(cursor->locations) = location;
	for (const struct link *link; id; id = link->parent) {
		link = &profile->links.items[id - 1];
		*VEC_PUSH(cursor->locations) = link->item;
	}
}

static void push_labels(const struct profile *profile, uint32_t id, struct profile_cursor *cursor)
{
	for (; id; id = profile->links.items[id - 1].parent)
		*VEC_PUSH(cursor->labels) = *first_label(profile, id);
}

bool profile_next(const struct profile *profile, struct profile_cursor *cursor)
{
	if (cursor->position >= profile->sums.count)
		return false;

	const struct sum *sum = table_at(&profile->sums, ++cursor->position);
	const struct link *link;

	cursor->locations.count = cursor->labels.count = 0;
	for (uint32_t id = cursor->labels_only ? 0 : sum->stack; id; id = link->parent) {
		link = &profile->links.items[id - 1];
		push_location(profile, link->item, cursor);
	}
	push_labels(profile, sum->labels, cursor);
	push_labels(profile, profile->common_labels, cursor);
	cursor->sample = (struct profile_sample){
		.locations = cursor->locations.items,
		.depth = cursor->locations.count,
		.labels = cursor->labels.items,
		.label_count = cursor->labels.count,
		.values = sum->values,
		.count = sum->values[0],
		.amount = sum->values[profile->info.value_count - 1],
	};
	return true;
}
