#include "remote/lua/codes.h"

#include "base/guard.h"
#include "base/hash.h"

enum {
	CODES_MAX = 8192,
	LINES_MAX = 16384,
	SETTLED_SAMPLES = 6,
	SOURCE_DIGESTED = 64 << 10,
};

struct known_code {
	uint64_t key;        /* 0 if the code cannot be read */
	uint64_t checked_in; /* the last walk in which the key was compared */
	unsigned samples;    /* in which it has had this key */
	bool has_own_names;  /* as in its last struct lua_choice */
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
	lua_names_init(&codes->names, vm->functions, vm->space);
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
	return last && frame->code == last->code && frame->position == last->position &&
	       frame->detail[LUA_DETAIL_CLOSURE] == last->detail[LUA_DETAIL_CLOSURE];
}

static uint64_t line_key(uint64_t code_key, const struct script_frame *frame)
{
	return hash_word(code_key, frame->position);
}

static addr_t closure_of(const struct script_frame *frame)
{
	return frame->detail[LUA_DETAIL_BASE] ? frame->detail[LUA_DETAIL_CLOSURE] : 0;
}

/* It keeps nothing but the walk's serial, since the walk may yet turn out void. */
static void pin(struct lua_codes *codes, const struct walk *walk, const struct script_frame *frame)
{
	const struct known_code *known = cache_get(&codes->by_address, frame->code);
	struct memory *memory = walk->in.memory;
	char chunk[LUA_CHUNK_MAX];
	struct lua_code code;

	if (known && known->has_own_names)
		lua_names_pin(&codes->names, memory, known->key, closure_of(frame),
			      walk->in.serial);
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
		pin(codes, walk, frame);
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
		lua_names_add_code(&codes->names, key, &code);
	}
	return known;
}

/* Valid until the next call. */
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
	if (!is_same || !lua_names_has_code(&codes->names, key))
		known = learn(codes, memory, frame, key);
	known->checked_in = walk->in.serial;
	if (known->key && !is_settled(known))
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

/* Returns whether a search is due for any of them.  It is taken as done. */
static bool name_frames(struct lua_codes *codes, struct memory *memory, const struct walk *walk,
			struct frame *named)
{
	int64_t now = clock_now();
	bool may_search = budget_allows(&codes->names.searches, now), is_due = false;
	const struct script_frame *last = NULL;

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
		struct lua_choice choice = lua_names_choose(&codes->names, memory, known->key,
							    closure_of(frame), walk->in.serial);
		if (!choice.function)
			continue;
		known->has_own_names = choice.has_own_names;
		/* A walk that holds no thread has no moment to which it could pin a slot. */
		if (choice.is_unpinned && walk->in.view != VIEW_UNHELD)
			codes->stale_in = walk->in.serial;
		name->function = choice.function;
		name->line = frame->position ? find_line(codes, memory, known->key, frame) : 0;
		if (may_search && choice.wants_search && backoff_is_due(&known->searches, now)) {
			backoff_postpone(&known->searches, LUA_SEARCH_BACKOFF, now);
			is_due = true;
		}
	}
	return is_due;
}

enum naming lua_codes_name(struct lua_codes *codes, struct memory *memory, const struct walk *walk,
			   struct frame *named)
{
	bool wants_search = name_frames(codes, memory, walk, named);

	/* A sibling's name does not reach back to earlier samples, so this one is named again. */
	if (wants_search) {
		codes->reader->search(codes->vm, memory, walk);
		name_frames(codes, memory, walk, named);
	}
	return codes->stale_in == walk->in.serial ? NAMING_STALE : NAMING_DONE;
}

uint64_t lua_source_digest(struct memory *memory, addr_t text)
{
	AUTO(free) char *source = xmalloc(SOURCE_DIGESTED);

	return mem_cstring(memory, text, source, SOURCE_DIGESTED) ? hash_text(source) : 0;
}
