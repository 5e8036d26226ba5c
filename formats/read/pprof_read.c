#include "formats/pprof.h"
#include "formats/read/import.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "formats/pprof.pb-c.h"
#include "formats/read/match.h"
#include "formats/read/names.h"
#include "formats/read/pprof_requests.h"
#include "formats/read/pprof_values.h"

/* A few bytes of input can ask for much memory or time, so both are bounded. */
#define MAX_UNPACKED_MIB 2048
#define MAX_INLINED 256
#define MAX_FRAMES 200000000

struct budget {
	size_t left;
	bool spent;
};

/* What an id in the file stands for. */
struct entry {
	uint64_t id;
	const void *message;
	size_t first, count; /* for a location: its frames in reader.frames */
};

/* A sample of the file: its number in the profile, and what of it is not yet on the timeline. */
struct read_sample {
	uint32_t number;
	int64_t count, amount;
};

struct reader {
	struct import *import;
	Pprof__Profile *file;
	const char **texts;
	struct table mappings, functions, locations;
	bool from_lspy;

	struct profile_value_type *types;
	struct pprof_values values;

	const char *damage; /* the first that was seen */
	size_t frames_read;
	VEC(uint32_t) frames;
	VEC(uint32_t) stack;
	VEC(struct profile_label) labels;
	VEC(struct read_sample) samples; /* only if the file has a timeline */
};

static void *allocate(void *data, size_t size)
{
	struct budget *budget = data;
	size_t cost = size + 2 * sizeof(size_t);

	budget->spent |= cost > budget->left;
	if (budget->spent)
		return NULL;
	budget->left -= cost;
	return xmalloc(size);
}

static void release(void *data __attribute__((unused)), void *block)
{
	free(block);
}

static void note_damage(struct reader *reader, const char *damage)
{
	if (!reader->damage)
		reader->damage = damage;
}

static const char *text_at(struct reader *reader, int64_t index)
{
	if ((uint64_t)index >= reader->file->n_strings) {
		note_damage(reader, "a string is missing");
		index = 0;
	}
	if (!reader->texts[index])
		reader->texts[index] =
			import_text(reader->import, reader->file->strings[index].data,
				    reader->file->strings[index].len);
	return reader->texts[index];
}

static struct entry *entry_of(struct table *table, uint64_t id)
{
	return table_get_or_add(table, &(struct entry){ .id = id });
}

static void add_entry(struct reader *reader, struct table *table, uint64_t id, const void *message)
{
	struct entry *entry = entry_of(table, id);

	if (!id || entry->message)
		note_damage(reader, "an id is zero or used twice, as in files joined with cat");
	entry->message = message;
}

static const struct pprof_kind *kind_of_mapping(const char *path)
{
	for (const struct pprof_kind *row = pprof_kinds; row->mapping; row++)
		if (!strcmp(row->mapping, path))
			return row;
	return NULL;
}

static uint32_t add_mapping(struct reader *reader, const Pprof__Mapping *mapping)
{
	struct profile_mapping out = { mapping->start, mapping->end, mapping->file_offset,
				       text_at(reader, mapping->path),
				       text_at(reader, mapping->build_id) };

	return kind_of_mapping(out.path) ? 0 : profile_add_mapping(reader->import->profile, &out);
}

static struct profile_function function_of(struct reader *reader, uint64_t id)
{
	const Pprof__Function *function = entry_of(&reader->functions, id)->message;

	if (!function) {
		note_damage(reader, "a function is missing");
		return (struct profile_function){ .name = "", .file = "" };
	}
	return (struct profile_function){
		.name = text_at(reader, function->name ? function->name : function->mangled),
		.mangled = text_at(reader, function->mangled),
		.file = text_at(reader, function->file),
		.first_line = function->first_line,
		.code_digest = function->code_digest,
		.place_digest = function->place_digest,
	};
}

static const char *name_by_address(struct reader *reader, const Pprof__Location *location,
				   const Pprof__Mapping *mapping)
{
	uint64_t offset = location->address + (mapping ? mapping->file_offset - mapping->start : 0);
	AUTO(free)
	char *name = xasprintf("%.255s%s0x%" PRIx64,
			       mapping ? path_base(text_at(reader, mapping->path)) : "",
			       mapping ? "+" : "", offset);

	return import_text(reader->import, name, strlen(name));
}

static void add_frame(struct reader *reader, struct profile_function function,
		      struct profile_location frame)
{
	struct import *import = reader->import;
	int64_t shift = import->matcher ? matcher_apply(import->matcher, &function) : 0;

	if (frame.line > MAX(-shift, 0) && frame.line < INT32_MAX)
		frame.line += shift;
	frame.function = import_function(import, &function);
	*VEC_PUSH(reader->frames) = profile_add_location(import->profile, &frame);
}

/* Makes one frame of each line, as lspy writes them; or only shows them to the matcher. */
static void add_frames(struct reader *reader, const Pprof__Location *location, bool only_offers)
{
	const Pprof__Mapping *mapping = entry_of(&reader->mappings, location->mapping)->message;
	const struct pprof_kind *row =
		mapping ? kind_of_mapping(text_at(reader, mapping->path)) : NULL;
	struct profile_location frame = {
		.mapping = mapping ? add_mapping(reader, mapping) : 0,
		.address = location->address,
		.compiled = row && row->compiled,
	};

	if (location->n_lines > MAX_INLINED)
		note_damage(reader, "a location has too many inlined functions");
	for (size_t i = 0; i < MAX(location->n_lines, 1) && !reader->damage; i++) {
		struct profile_function function = { .name = "", .file = "" };

		if (location->n_lines) {
			function = function_of(reader, location->lines[i]->function);
			frame.line = location->lines[i]->line;
		}
		if (!*function.name && !reader->from_lspy)
			function.name = name_by_address(reader, location, mapping);
		if (row)
			function.kind = row->kind;
		else if (!reader->from_lspy)
			function.kind = names_guess_kind(function.name, function.file);
		if (only_offers)
			matcher_offer(reader->import->matcher, &function);
		else
			add_frame(reader, function, frame);
	}
}

static void read_tables(struct reader *reader)
{
	const Pprof__Profile *file = reader->file;

	for (size_t i = 0; i < file->n_mappings; i++) {
		add_entry(reader, &reader->mappings, file->mappings[i]->id, file->mappings[i]);
		add_mapping(reader, file->mappings[i]);
	}
	for (size_t i = 0; i < file->n_functions; i++)
		add_entry(reader, &reader->functions, file->functions[i]->id, file->functions[i]);
	if (reader->import->matcher) {
		matcher_begin(reader->import->matcher);
		for (size_t i = 0; i < file->n_locations; i++)
			add_frames(reader, file->locations[i], true);
		matcher_pair(reader->import->matcher, reader->import->is_base);
	}
	for (size_t i = 0; i < file->n_locations; i++) {
		size_t first = reader->frames.count;

		add_entry(reader, &reader->locations, file->locations[i]->id, file->locations[i]);
		add_frames(reader, file->locations[i], false);

		struct entry *entry = entry_of(&reader->locations, file->locations[i]->id);
		entry->first = first;
		entry->count = reader->frames.count - first;
	}
}

static void read_stack(struct reader *reader, const Pprof__Sample *sample)
{
	reader->stack.count = 0;
	for (size_t i = 0; i < sample->n_locations && !reader->damage; i++) {
		const struct entry *entry = entry_of(&reader->locations, sample->locations[i]);

		if (reader->stack.count > IMPORT_MAX_DEPTH)
			return;
		if (!entry->message)
			note_damage(reader, "a location is missing");
		if ((reader->frames_read += entry->count) > MAX_FRAMES)
			note_damage(reader, "its stacks hold too many frames");
		for (size_t k = 0; k < entry->count; k++)
			*VEC_PUSH(reader->stack) = reader->frames.items[entry->first + k];
	}
}

static void read_labels(struct reader *reader, const Pprof__Sample *sample)
{
	reader->labels.count = 0;
	for (size_t i = 0; i < sample->n_labels; i++) {
		const Pprof__Label *label = sample->labels[i];
		struct profile_label out = { text_at(reader, label->key),
					     text_at(reader, label->text) };
		char digits[24];

		if (!label->text && label->number)
			out.value = import_text(reader->import, digits,
						sprintf(digits, "%" PRId64, label->number));
		*VEC_PUSH(reader->labels) = out;
	}
}

static bool read_sample(struct reader *reader, const Pprof__Sample *sample, struct err *err)
{
	read_stack(reader, sample);
	read_labels(reader, sample);
	if (sample->n_values != reader->file->n_sample_types)
		note_damage(reader, "a sample has the wrong number of values");
	if (reader->damage)
		return true;

	int64_t value = sample->values[reader->values.value_index];
	struct profile_sample out = {
		.locations = reader->stack.items,
		.depth = reader->stack.count,
		.labels = reader->labels.items,
		.label_count = reader->labels.count,
		.count = value,
	};
	if (__builtin_mul_overflow(value, MAX(reader->values.scale, 1), &out.amount))
		return err_set(err, "a sample's time is too large");
	if (reader->values.count_index != SIZE_MAX)
		out.count = sample->values[reader->values.count_index];
	else if (reader->values.scale && value > 0)
		out.count = reader->values.info.period
				    ? MAX(out.amount / reader->values.info.period, 1)
				    : 1;

	struct read_sample read = { .count = out.count, .amount = out.amount };
	if (!import_sample(reader->import, &out, &read.number, err))
		return false;
	if (reader->file->n_timeline)
		*VEC_PUSH(reader->samples) = read;
	return true;
}

/* Takes a moment's values from those of its sample, which they must not exceed. */
static bool place_moment(struct reader *reader, struct profile_moment *moment)
{
	if (!moment->sample || moment->sample > reader->samples.count)
		return false;

	struct read_sample *sample = &reader->samples.items[moment->sample - 1];
	if (moment->count < 0 || moment->count > sample->count || moment->amount < 0 ||
	    moment->amount > MIN(sample->amount, IMPORT_MAX_NS / 2))
		return false;
	sample->count -= moment->count;
	sample->amount -= moment->amount;
	moment->sample = sample->number;
	return moment->unix_ns >= 0 && moment->unix_ns < IMPORT_MAX_NS;
}

static bool read_timeline(struct reader *reader, const Pprof__Timeline *piece)
{
	size_t length = piece->n_samples;
	int64_t time = reader->file->start_unix_ns;

	if (!reader->values.scale || piece->n_steps != length || piece->n_counts != length ||
	    piece->n_amounts != length)
		return false;
	for (size_t i = 0; i < length; i++) {
		if (__builtin_add_overflow(time, piece->steps[i], &time))
			return false;

		struct profile_moment moment = { time, piece->counts[i], piece->amounts[i],
						 piece->samples[i] };
		if (!place_moment(reader, &moment))
			return false;
		profile_add_moment(reader->import->profile, &moment);
	}
	return true;
}

static void read_reading(struct reader *reader, const Pprof__Reading *in)
{
	struct profile_reading out = { in->unix_ns,     in->pid,         in->resident_bytes,
				       in->heap_bytes,  in->collections, in->collection_ns,
				       in->objects_made };

	if (out.unix_ns < 0 || out.resident_bytes < 0 || out.heap_bytes < 0 || out.objects_made < 0)
		note_damage(reader, "a reading of memory is negative");
	else
		profile_add_reading(reader->import->profile, &out);
}

static bool choose_values(struct reader *reader, struct err *err)
{
	const Pprof__Profile *file = reader->file;

	reader->types = xcalloc(file->n_sample_types, sizeof *reader->types);
	for (size_t i = 0; i < file->n_sample_types; i++)
		reader->types[i] =
			(struct profile_value_type){ text_at(reader, file->sample_types[i]->type),
						     text_at(reader, file->sample_types[i]->unit) };

	struct pprof_types types = {
		.file = file,
		.all = reader->types,
		.default_type = file->default_sample_type
					? text_at(reader, file->default_sample_type)
					: NULL,
		.period_unit = file->period_type ? text_at(reader, file->period_type->unit) : NULL,
		.from_lspy = reader->from_lspy,
	};
	return pprof_values_choose(&reader->values, &types, reader->import, err);
}

/* What follows `prefix` in a comment; NULL if it starts otherwise. */
static const char *comment_after(struct reader *reader, size_t index, const char *prefix)
{
	const char *comment = text_at(reader, reader->file->comments[index]);

	return text_starts_with(comment, prefix) ? comment + strlen(prefix) : NULL;
}

static bool read_version(struct reader *reader, struct err *err)
{
	for (size_t i = 0; i < reader->file->n_comments; i++) {
		const char *version = comment_after(reader, i, PPROF_VERSION_COMMENT);

		reader->from_lspy |= version != NULL;
		if (version && strtol(version, NULL, 10) > PPROF_FORMAT_VERSION) {
			err_set(err, "a newer lspy wrote it, in format %s", version);
			return err_hint(err, "upgrade lspy, or use `go tool pprof`");
		}
	}
	return true;
}

static void read_comments(struct reader *reader)
{
	bool has_waits = false;

	for (size_t i = 0; i < reader->file->n_comments; i++) {
		const char *program = comment_after(reader, i, PPROF_PROGRAM_COMMENT);

		if (program && reader->import->files == 1)
			profile_set_program(reader->import->profile, program);
		if (!comment_after(reader, i, PPROF_COMMENT_PREFIX))
			import_comment(reader->import, text_at(reader, reader->file->comments[i]));
		has_waits |= comment_after(reader, i, PPROF_WAITS_COMMENT) != NULL;
	}
	if (!has_waits)
		profile_set_lacks_waits(reader->import->profile, true);
}

static void reader_guard(struct reader *reader)
{
	pprof__profile__free_unpacked(reader->file, NULL);
	table_deinit(&reader->mappings);
	table_deinit(&reader->functions);
	table_deinit(&reader->locations);
	free(reader->texts);
	free(reader->types);
	free(reader->frames.items);
	free(reader->stack.items);
	free(reader->labels.items);
	free(reader->samples.items);
}

bool pprof_read(struct import *import, const uint8_t *bytes, size_t size, struct err *err)
{
	struct budget budget = { .left = (size_t)MAX_UNPACKED_MIB << 20 };
	ProtobufCAllocator allocator = { allocate, release, &budget };
	AUTO(reader)
	struct reader reader = {
		.import = import,
		.file = pprof__profile__unpack(&allocator, size, bytes),
		.mappings = TABLE_OF(struct entry, message),
		.functions = TABLE_OF(struct entry, message),
		.locations = TABLE_OF(struct entry, message),
	};
	const Pprof__Profile *file = reader.file;

	if (budget.spent)
		return err_set(err, "too large: reading it needs over %d MiB", MAX_UNPACKED_MIB);
	if (!file || !file->n_sample_types || !file->n_strings || file->strings[0].len)
		return err_set(err, "it is neither folded text nor a whole pprof file: "
				    "it is truncated, or of another format");
	if (file->n_end_marks % 2)
		return err_set(err, "a truncated pprof file: its end is missing");
	reader.texts = xcalloc(file->n_strings, sizeof *reader.texts);
	if (!read_version(&reader, err) || !choose_values(&reader, err))
		return false;
	if (!reader.damage && !import_begin(import, &reader.values.info, err))
		return false;
	if (!reader.damage) {
		read_comments(&reader);
		read_tables(&reader);
	}
	for (size_t i = 0; i < file->n_samples && !reader.damage; i++)
		if (!read_sample(&reader, file->samples[i], err))
			return false;
	for (size_t i = 0; i < file->n_timeline && !reader.damage; i++)
		if (!read_timeline(&reader, file->timeline[i]))
			note_damage(&reader, "its timeline does not fit its samples");
	for (size_t i = 0; i < file->n_readings; i++)
		read_reading(&reader, file->readings[i]);
	if (!reader.damage)
		reader.damage = pprof_requests_read(import, file);
	return !reader.damage ||
	       err_set(err, "a truncated or damaged pprof file: %s", reader.damage);
}
