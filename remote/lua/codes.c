#include "remote/lua/codes.h"

#include "base/hash.h"

enum {
	CODES_MAX = 8192,
	LINES_MAX = 16384,
	SETTLED_SAMPLES = 6,
};

struct known_code {
	uint64_t key;
	uint64_t checked_in; /* the last walk in which the key was compared */
	unsigned samples;    /* in which it has had this key */
	bool is_main;
	struct function *function;
	struct backoff searches;
};

void lua_codes_init(struct lua_codes *codes, struct vm *vm, const struct lua_code_reader *reader)
{
	*codes = (struct lua_codes){
		.vm = vm,
		.reader = reader,
		.by_address = CACHE_OF(struct known_code, CODES_MAX, NULL),
		.lines = CACHE_OF(int32_t, LINES_MAX, NULL),
	};
	lua_names_init(&codes->names, vm->functions);
}

void lua_codes_deinit(struct lua_codes *codes)
{
	lua_names_deinit(&codes->names);
	cache_clear(&codes->by_address);
	cache_clear(&codes->lines);
}

static bool is_settled(const struct known_code *known)
{
	return known && known->samples >= SETTLED_SAMPLES;
}

bool lua_codes_is_settled(const struct lua_codes *codes, addr_t code)
{
	return is_settled(cache_get(&codes->by_address, code));
}

static bool is_code(const struct script_frame *frame)
{
	return !frame->marker && frame->code;
}

/* Recursion makes long rows of these. */
static bool repeats(const struct script_frame *frame, const struct script_frame *last)
{
	return last && frame->code == last->code && frame->position == last->position;
}

static uint64_t line_key(uint64_t code_key, const struct script_frame *frame)
{
	return hash_word(code_key, frame->position);
}

/* It keeps nothing, since the walk may yet turn out void. */
static void pin(struct lua_codes *codes, struct memory *memory, const struct script_frame *frame)
{
	const struct known_code *known = cache_get(&codes->by_address, frame->code);
	char chunk[LUA_CHUNK_MAX];
	struct lua_code code;

	if (is_settled(known))
		return;

	uint64_t key = codes->reader->key(codes->vm, memory, frame);
	if (!known || known->key != key)
		codes->reader->describe(codes->vm, memory, frame, &code, chunk);
	if (frame->position && !cache_get(&codes->lines, line_key(key, frame)))
		codes->reader->line(codes->vm, memory, frame);
}

void lua_codes_pin(struct lua_codes *codes, const struct walk *walk)
{
	const struct script_frame *last = NULL;

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, codes->vm, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];

		if (!is_code(frame) || repeats(frame, last))
			continue;
		pin(codes, walk->in.memory, frame);
		last = frame;
	}
}

static struct known_code *learn(struct lua_codes *codes, struct memory *memory,
				const struct script_frame *frame, uint64_t key)
{
	char chunk[LUA_CHUNK_MAX];
	struct lua_code code;
	struct known_code *known = cache_put(&codes->by_address, frame->code);
	bool is_readable = key && codes->reader->describe(codes->vm, memory, frame, &code, chunk);

	if (is_readable) {
		known->key = key;
		known->function = lua_names_function(&codes->names, key, &code);
		known->is_main = code.chunk && !code.stripped && !code.first_line;
	}
	return known;
}

/* Valid until the next call.  It has no function if the code cannot be read. */
static struct known_code *check(struct lua_codes *codes, struct memory *memory,
				const struct walk *walk, const struct script_frame *frame)
{
	struct known_code *known = cache_get(&codes->by_address, frame->code);

	if (known && known->checked_in == walk->in.serial)
		return known;

	uint64_t key = codes->reader->key(codes->vm, memory, frame);
	bool is_same = known && key && known->key == key;
	/* A full cache forgets which of this walk's frames were settled, and so were not pinned. */
	bool will_forget = !known && cache_is_full(&codes->by_address);

	if (will_forget || (is_settled(known) && !is_same))
		codes->stale_in = walk->in.serial;
	if (!is_same || !lua_names_has_function(&codes->names, key))
		known = learn(codes, memory, frame, key);
	known->checked_in = walk->in.serial;
	if (known->function && !is_settled(known))
		known->samples++;
	return known;
}

uint64_t lua_codes_identify(struct lua_codes *codes, struct memory *memory, const struct walk *walk,
			    const struct script_frame *frame)
{
	return check(codes, memory, walk, frame)->key;
}

static int32_t find_line(struct lua_codes *codes, struct memory *memory, uint64_t code_key,
			 const struct script_frame *frame)
{
	uint64_t key = line_key(code_key, frame);
	int32_t *line = cache_get(&codes->lines, key);

	if (!line) {
		line = cache_put(&codes->lines, key);
		*line = codes->reader->line(codes->vm, memory, frame);
	}
	return *line;
}

static bool is_due_for_search(const struct known_code *known, int64_t now)
{
	return !known->is_main && backoff_is_due(&known->searches, now) &&
	       known->function->name_rank < LUA_RANK_EXPORT;
}

enum naming lua_codes_name(struct lua_codes *codes, struct memory *memory, const struct walk *walk,
			   struct frame *named, const struct script_frame **nameless)
{
	int64_t now = clock_now();
	bool may_search = budget_allows(&codes->names.searches, now);
	const struct script_frame *last = NULL;

	*nameless = NULL;
	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, codes->vm, &cursor);) {
		const struct script_frame *frame = &walk->script.items[cursor.index];
		struct frame *name = &named[cursor.index];

		if (!is_code(frame))
			continue;
		if (repeats(frame, last)) {
			*name = named[last - walk->script.items];
			continue;
		}
		last = frame;

		struct known_code *known = check(codes, memory, walk, frame);
		if (!known->function)
			continue;
		name->function = known->function;
		name->line = frame->position ? find_line(codes, memory, known->key, frame) : 0;
		if (may_search && is_due_for_search(known, now)) {
			backoff_postpone(&known->searches, LUA_SEARCH_BACKOFF, now);
			*nameless = *nameless ? *nameless : frame;
		}
	}
	return codes->stale_in == walk->in.serial ? NAMING_STALE : NAMING_DONE;
}
