/* Protobuf messages that follow each other are read as one, so the profile is written as many
 * small ones, each thing where it is first used.  It is never all in memory twice. */
#include "formats/pprof.h"
#include "formats/write/format.h"

#include <string.h>
#include <sys/param.h>

#include "base/strpool.h"
#include "base/table.h"
#include "formats/gzip_stream.h"
#include "formats/pprof.pb-c.h"
#include "formats/request_counts.h"

const struct pprof_kind pprof_kinds[] = {
	{ "[lua]", PROFILE_LUA, false },     { "[lua jit]", PROFILE_LUA, true },
	{ "[ruby]", PROFILE_RUBY, false },   { "[ruby jit]", PROFILE_RUBY, true },
	{ "[lspy]", PROFILE_MARKER, false }, { 0 },
};

struct writer {
	ProtobufCBuffer sink; /* first, so that append() can find the rest */
	FILE *gzip;
	size_t unpacked_bytes;
	const struct profile *profile;

	/* What has been written, by content: equal profiles give equal files. */
	struct strpool strings;
	struct table mappings, functions, locations;

	uint32_t *location_ids; /* in the file, by id in the profile */
	VEC(uint64_t) stack;
	VEC(struct profile_label) changed_labels;
	VEC(Pprof__Label) labels;
	VEC(Pprof__Label *) label_pointers;
};

static void append(ProtobufCBuffer *sink, size_t size, const uint8_t *bytes)
{
	struct writer *writer = (struct writer *)sink;

	fwrite_unlocked(bytes, 1, size, writer->gzip);
	writer->unpacked_bytes += size;
}

/* Writes a Profile that holds one element of the repeated `field`. */
#define EMIT_ONE(writer, field, element)                                \
	do {                                                            \
		Pprof__Profile part = PPROF__PROFILE__INIT;             \
		__auto_type only = (element);                           \
		part.n_##field = 1;                                     \
		part.field = &only;                                     \
		pprof__profile__pack_to_buffer(&part, &(writer)->sink); \
	} while (0)

static int64_t string_id(struct writer *writer, const char *text)
{
	size_t written = strpool_count(&writer->strings);
	size_t index = strpool_index(strpool_intern(&writer->strings, text));

	if (index == written) {
		ProtobufCBinaryData bytes = { strlen(text), (uint8_t *)text };

		EMIT_ONE(writer, strings, bytes);
	}
	return (int64_t)index;
}

/* Sets `*id`, and says whether the thing has yet to be written. */
static bool is_new(struct table *written, const uint64_t *key, uint64_t *id)
{
	uint32_t before = written->count;

	*id = table_intern(written, key);
	return *id > before;
}

static uint64_t mapping_id(struct writer *writer, const struct profile_mapping *mapping)
{
	Pprof__Mapping out = PPROF__MAPPING__INIT;

	out.start = mapping->start;
	out.end = mapping->end;
	out.file_offset = mapping->file_offset;
	out.path = string_id(writer, mapping->path);
	out.build_id = string_id(writer, mapping->build_id);
	out.has_functions = true; /* or pprof would look for the binary and name the frames anew */

	uint64_t key[] = { out.start, out.end, out.file_offset, out.path, out.build_id };
	if (is_new(&writer->mappings, key, &out.id))
		EMIT_ONE(writer, mappings, &out);
	return out.id;
}

static uint64_t function_id(struct writer *writer, const struct profile_function *function)
{
	Pprof__Function out = PPROF__FUNCTION__INIT;

	out.name = string_id(writer, function->name);
	/* pprof takes a name that has a mangled twin for C++, and cuts "<main>" down to nothing. */
	if (function->kind == PROFILE_NATIVE)
		out.mangled = string_id(writer, function->mangled);
	out.file = string_id(writer, function->file);
	out.first_line = function->first_line;
	out.code_digest = function->code_digest;
	out.place_digest = function->place_digest;

	uint64_t key[] = { out.name, out.mangled, out.file, out.first_line };
	if (is_new(&writer->functions, key, &out.id))
		EMIT_ONE(writer, functions, &out);
	return out.id;
}

static uint64_t mapping_of(struct writer *writer, const struct profile_location *location,
			   enum profile_kind kind)
{
	bool compiled = location->compiled && kind != PROFILE_MARKER;

	for (const struct pprof_kind *row = pprof_kinds; row->mapping; row++)
		if (row->kind == kind && row->compiled == compiled)
			return mapping_id(writer, &(struct profile_mapping){ .path = row->mapping,
									     .build_id = "" });
	if (!location->mapping)
		return 0;
	return mapping_id(writer, profile_mapping(writer->profile, location->mapping));
}

static uint64_t location_id(struct writer *writer, uint32_t id)
{
	if (writer->location_ids[id])
		return writer->location_ids[id];

	const struct profile_location *location = profile_location(writer->profile, id);
	const struct profile_function *function =
		profile_function(writer->profile, location->function);
	Pprof__Line line = PPROF__LINE__INIT, *lines = &line;
	Pprof__Location out = PPROF__LOCATION__INIT;

	line.function = function_id(writer, function);
	line.line = location->line;
	out.mapping = mapping_of(writer, location, function->kind);
	out.address = location->address;
	out.n_lines = 1;
	out.lines = &lines;

	uint64_t key[] = { out.mapping, out.address, line.function, line.line };
	if (is_new(&writer->locations, key, &out.id))
		EMIT_ONE(writer, locations, &out);
	writer->location_ids[id] = (uint32_t)out.id;
	return out.id;
}

static void write_sample(struct writer *writer, const struct profile_sample *sample,
			 const struct pprof_part *part)
{
	Pprof__Sample out = PPROF__SAMPLE__INIT;

	writer->stack.count = 0;
	for (size_t i = 0; i < sample->depth && i < part->depth; i++) {
		uint64_t id = location_id(writer, sample->locations[i]);

		*VEC_PUSH(writer->stack) = id;
	}

	writer->changed_labels.count = 0;
	for (size_t i = 0; i < sample->label_count; i++)
		*VEC_PUSH(writer->changed_labels) = sample->labels[i];

	struct profile_label *labels = writer->changed_labels.items;
	out.n_labels = sample->label_count;
	if (part->change_labels)
		out.n_labels = part->change_labels(part->context, labels, sample->label_count);
	VEC_RESERVE(writer->labels, out.n_labels);
	VEC_RESERVE(writer->label_pointers, out.n_labels);
	for (size_t i = 0; i < out.n_labels; i++) {
		Pprof__Label *label = &writer->labels.items[i];

		writer->label_pointers.items[i] = label;
		pprof__label__init(label);
		label->key = string_id(writer, labels[i].key);
		label->text = string_id(writer, labels[i].value);
	}
	out.n_locations = writer->stack.count;
	out.locations = writer->stack.items;
	out.n_values = profile_info(writer->profile)->value_count;
	out.values = (int64_t *)sample->values;
	out.labels = writer->label_pointers.items;
	EMIT_ONE(writer, samples, &out);
}

static void write_header(struct writer *writer, int64_t start_unix_ns)
{
	const struct profile_info *info = profile_info(writer->profile);
	Pprof__ValueType measure = PPROF__VALUE_TYPE__INIT;
	Pprof__Profile out = PPROF__PROFILE__INIT;

	for (size_t i = 0; i < info->value_count; i++) {
		measure.type = string_id(writer, info->value_types[i].type);
		measure.unit = string_id(writer, info->value_types[i].unit);
		EMIT_ONE(writer, sample_types, &measure);
	}
	out.default_sample_type = measure.type;
	out.period_type = &measure;
	out.period = info->period;
	out.start_unix_ns = start_unix_ns;
	out.duration_ns = info->duration_ns;
	pprof__profile__pack_to_buffer(&out, &writer->sink);

	if (profile_mapping_count(writer->profile))
		mapping_id(writer, profile_mapping(writer->profile, 1));
}

static void write_comments(struct writer *writer)
{
	AUTO(free) char *version = xasprintf(PPROF_VERSION_COMMENT "%d", PPROF_FORMAT_VERSION);
	const char *comment;

	for (size_t i = 0; (comment = profile_comment(writer->profile, i)); i++)
		EMIT_ONE(writer, comments, string_id(writer, comment));
	if (profile_is_wall_time(writer->profile) && !profile_info(writer->profile)->lacks_waits)
		EMIT_ONE(writer, comments, string_id(writer, PPROF_WAITS_COMMENT));
	if (profile_program(writer->profile)) {
		AUTO(free)
		char *program =
			xasprintf(PPROF_PROGRAM_COMMENT "%s", profile_program(writer->profile));

		EMIT_ONE(writer, comments, string_id(writer, program));
	}
	EMIT_ONE(writer, comments, string_id(writer, version));
}

static void write_readings(struct writer *writer)
{
	size_t count;
	const struct profile_reading *readings = profile_readings(writer->profile, &count);

	for (size_t i = 0; i < count; i++) {
		const struct profile_reading *in = &readings[i];
		Pprof__Reading out = PPROF__READING__INIT;

		out.unix_ns = in->unix_ns;
		out.pid = in->pid;
		out.resident_bytes = in->resident_bytes;
		out.heap_bytes = in->heap_bytes;
		out.collections = in->collections;
		out.collection_ns = in->collection_ns;
		out.objects_made = in->objects_made;
		EMIT_ONE(writer, readings, &out);
	}
}

static void write_requests(struct writer *writer)
{
	const struct request_counts *counts = profile_requests(writer->profile);
	int64_t ns[DURATION_STEPS], numbers[DURATION_STEPS];
	Pprof__Gaps gaps = PPROF__GAPS__INIT;

	if (!profile_info(writer->profile)->has_requests)
		return;
	gaps.ns = ns;
	gaps.counts = numbers;
	for (int32_t step = 0; step < DURATION_STEPS; step++) {
		ns[gaps.n_ns] = duration_of_step(step);
		numbers[gaps.n_ns] = counts->gaps[step];
		gaps.n_ns += counts->gaps[step] > 0;
	}
	gaps.n_counts = gaps.n_ns;
	EMIT_ONE(writer, gaps, &gaps);
	for (uint32_t i = 0; i < counts->requests.count; i++) {
		const struct request_count *in = request_counts_at(counts, i);
		Pprof__Requests out = PPROF__REQUESTS__INIT;

		out.endpoint = string_id(writer, in->endpoint);
		out.least_ns = duration_of_step(in->least);
		out.most_ns = duration_of_step(in->most);
		out.has_start = in->has_start != 0;
		out.count = in->count;
		EMIT_ONE(writer, requests, &out);
	}
}

static void write_timeline(struct writer *writer)
{
	enum {
		PIECE = 1024
	};
	size_t count;
	const struct profile_moment *moments = profile_moments(writer->profile, &count);
	uint32_t samples[PIECE];
	int64_t steps[PIECE], counts[PIECE], amounts[PIECE];

	for (size_t first = 0; first < count; first += PIECE) {
		Pprof__Timeline out = PPROF__TIMELINE__INIT;
		size_t length = MIN(count - first, PIECE);
		int64_t time = profile_info(writer->profile)->start_unix_ns;

		for (size_t i = 0; i < length; i++) {
			const struct profile_moment *moment = &moments[first + i];

			samples[i] = moment->sample;
			steps[i] = moment->unix_ns - time;
			counts[i] = moment->count;
			amounts[i] = moment->amount;
			time = moment->unix_ns;
		}
		out.n_samples = out.n_steps = out.n_counts = out.n_amounts = length;
		out.samples = samples;
		out.steps = steps;
		out.counts = counts;
		out.amounts = amounts;
		EMIT_ONE(writer, timeline, &out);
	}
}

static void writer_guard(struct writer *writer)
{
	fclose(writer->gzip);
	strpool_deinit(&writer->strings);
	table_deinit(&writer->mappings);
	table_deinit(&writer->functions);
	table_deinit(&writer->locations);
	free(writer->location_ids);
	free(writer->stack.items);
	free(writer->changed_labels.items);
	free(writer->labels.items);
	free(writer->label_pointers.items);
}

static void write_file(FILE *out, const struct profile *profile, struct profile_cursor *cursor,
		       const struct pprof_part *part, bool is_whole)
{
	AUTO(writer)
	struct writer writer = {
		.sink.append = append,
		.gzip = gzip_stream_open(out),
		.profile = profile,
		.mappings = TABLE_OF_KEYS(uint64_t[5]),
		.functions = TABLE_OF_KEYS(uint64_t[4]),
		.locations = TABLE_OF_KEYS(uint64_t[4]),
		.location_ids = xcalloc(profile_location_count(profile) + 1, sizeof(uint32_t)),
	};

	string_id(&writer, "");
	if (is_whole)
		EMIT_ONE(&writer, end_marks, 1);
	write_header(&writer, part->start_unix_ns);
	for (size_t n = 0; n < part->samples && writer.unpacked_bytes < part->unpacked_bytes &&
			   profile_next(profile, cursor);
	     n++)
		write_sample(&writer, &cursor->sample, part);
	write_comments(&writer);
	if (is_whole) {
		write_timeline(&writer);
		write_readings(&writer);
		write_requests(&writer);
		EMIT_ONE(&writer, end_marks, 1);
	}
}

void pprof_write_part(FILE *out, const struct profile *profile, struct profile_cursor *cursor,
		      const struct pprof_part *part)
{
	write_file(out, profile, cursor, part, false);
}

void pprof_write(FILE *out, const struct view *view)
{
	const struct pprof_part whole = {
		.samples = SIZE_MAX,
		.depth = SIZE_MAX,
		.unpacked_bytes = SIZE_MAX,
		.start_unix_ns = profile_info(view->profile)->start_unix_ns,
	};
	AUTO(profile_cursor) struct profile_cursor cursor = { 0 };

	write_file(out, view->profile, &cursor, &whole, true);
}
