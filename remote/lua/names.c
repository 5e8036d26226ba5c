#include "remote/lua/names.h"

#include <string.h>

#include "base/guard.h"
#include "base/hash.h"
#include "base/mask.h"
#include "remote/lua/place.h"

enum {
	KEYS_MAX = 32768,
	CLOSURES_MAX = 32768,
};

/* What is known of code that has been sampled. */
struct sampled {
	struct function *function;
	struct function *unnamed_sibling; /* NULL until one is sampled */
	struct lua_origin origin;
	enum lua_closures closures;
	bool stripped, is_ambiguous, is_from_string;

	addr_t ran; /* the first closure to be sampled */
	uint32_t reviewed_after;
	bool has_named;  /* its record, which equal code may share */
	bool is_defined; /* its definition is known to name it */
	bool has_siblings, is_shared, is_changed, wants_search;
};

struct known {
	struct sampled *sampled;
	addr_t found;   /* the closure that was offered last, or under the name of its definition */
	bool has_found; /* 0 is an address too */
	bool found_several, found_definition;
};

struct known_closure {
	struct lua_holders holders;

	/* For a sibling with a name of its own. */
	uint32_t reviewed_after;
	struct function *function;
	struct lua_slot slot;
	uint64_t pinned_in; /* the last walk that read all of its slots */
};

static void release_known(void *record)
{
	free(((struct known *)record)->sampled);
}

static void release_closure(void *record)
{
	lua_holders_deinit(&((struct known_closure *)record)->holders);
}

void lua_names_init(struct lua_names *names, struct functions *functions, const struct space *space)
{
	*names = (struct lua_names){
		.functions = functions,
		.by_key = CACHE_OF(struct known, KEYS_MAX, release_known),
		.by_closure = CACHE_OF(struct known_closure, CLOSURES_MAX, release_closure),
		.search_count = 1,
		.searches = LUA_SIDE_WORK,
	};
	lua_words_init(&names->words, space);
}

void lua_names_deinit(struct lua_names *names)
{
	cache_clear(&names->by_key);
	cache_clear(&names->by_closure);
	lua_words_deinit(&names->words);
	free(names->changed.items);
}

static uint64_t closure_key(uint64_t key, addr_t closure)
{
	return hash_word(hash_word(0, key), closure);
}

static struct known_closure *find_closure(const struct lua_names *names, uint64_t key,
					  addr_t closure)
{
	return cache_get(&names->by_closure, closure_key(key, closure));
}

/* pprof merges functions by name alone, so the name says where the function is. */
static char *display_name(const char *name, const struct function *function,
			  const struct sampled *code)
{
	unsigned tag = function_tag(function);
	char masked[LUA_CHUNK_MAX];

	/* Code that was made at run time may have data in the names of its variables. */
	if (code->is_from_string) {
		mask_name(masked, sizeof masked, name);
		name = masked;
	}
	if (!function->file)
		return xstrdup(name);
	if (code->stripped)
		return xasprintf("%s (%s:#%06x)", name, function->file, tag);
	if (code->is_ambiguous)
		return xasprintf("%s (%s:%d) #%06x", name, function->file, function->first_line,
				 tag);
	return xasprintf("%s (%s:%d)", name, function->file, function->first_line);
}

static bool is_main(const struct function *function, const struct sampled *code)
{
	return function->file && !code->stripped && !function->first_line;
}

static const char *neutral_name(const struct function *function, const struct sampled *code)
{
	if (!function->file)
		return "<C function>";
	return is_main(function, code) ? "<main>" : "<anonymous>";
}

/* The record that has this name, and the place of `like`. */
static struct function *intern(struct lua_names *names, const struct function *like,
			       const struct sampled *code, const char *name)
{
	AUTO(free) char *shown = display_name(name, like, code);
	struct function wanted = *like;

	wanted.name = shown;
	return functions_intern(names->functions, &wanted);
}

static void show(struct lua_names *names, struct function *function, const struct sampled *code,
		 const char *name, enum lua_rank rank)
{
	if (!function || !name)
		return;

	AUTO(free) char *shown = display_name(name, function, code);
	functions_offer_name(names->functions, function, shown, (int)rank);
}

/* Masking gives the chunks `rule_1001` and `rule_1002` one file.  If they shared a record, the
 * first name that was found would stand for the code of both.  What was masked stays out of the
 * tag. */
static uint64_t unmasked_variant(const char *chunk, const char *file)
{
	if (lua_chunk_is_source(chunk) || !strcmp(chunk + 1, file))
		return 0;
	return hash_text(chunk) << FUNCTION_TAG_BITS;
}

void lua_names_add_code(struct lua_names *names, uint64_t key, const struct lua_code *code)
{
	struct function place = { .kind = FUNCTION_LUA, .variant = code->digest };
	struct known *known = cache_get_or_put(&names->by_key, key);
	struct sampled *sampled = xcalloc(1, sizeof *sampled);
	char file[LUA_CHUNK_MAX];

	if (code->chunk) {
		lua_chunk_clean(code->chunk, file);
		place.file = file;
		place.first_line = code->first_line;
		sampled->is_ambiguous = lua_chunk_is_ambiguous(code->chunk);
		sampled->is_from_string = lua_chunk_is_source(code->chunk);
		if (!sampled->is_ambiguous)
			place.variant ^= unmasked_variant(code->chunk, file);
	}
	sampled->stripped = code->stripped;
	sampled->closures = code->closures;
	sampled->has_siblings = code->closures == LUA_CLOSURES_MANY;
	sampled->function = intern(names, &place, sampled, neutral_name(&place, sampled));
	sampled->origin = (struct lua_origin){
		.path = code->chunk && code->chunk[0] == '@' ? sampled->function->file : NULL,
		.first_line = code->first_line,
		.binary = code->binary,
		.is_c = !code->chunk,
		.is_builtin = code->is_builtin,
	};
	if (sampled->origin.path && code->first_line > 0 && !sampled->function->place &&
	    !sampled->function->name_rank) {
		AUTO(free)
		char *source = space_read_text(names->words.space, sampled->origin.path,
					       LUA_SOURCE_SIZE_MAX);

		sampled->function->place = source ? lua_place_digest(source, code->first_line) : 0;
	}
	free(known->sampled);
	known->sampled = sampled;
}

bool lua_names_has_code(const struct lua_names *names, uint64_t key)
{
	const struct known *known = cache_get(&names->by_key, key);

	return known && known->sampled;
}

static struct lua_name name_of(struct lua_names *names, struct sampled *code,
			       struct known_closure *closure)
{
	if (!closure)
		return (struct lua_name){ 0 };
	return lua_holders_name(&closure->holders, &names->words, &code->origin);
}

/* A closure may die, and a sibling take its address.  Then all that shows is that the code's first
 * line gives it no name. */
static bool may_have_siblings(const struct known *known)
{
	const struct sampled *code = known->sampled;

	if (code->closures != LUA_CLOSURES_UNCOUNTED)
		return false;
	return known->found_several || (known->has_found && known->found != code->ran) ||
	       (code->origin.source && !code->is_defined);
}

/* Whether a function that is shown as "a.b.c (file:1)" may also have the name "c".  Two places of
 * one rank would give it the very same name. */
static bool may_be_called(const struct function *function, const char *name, enum lua_rank rank)
{
	const char *shown = function->name, *end = shown + strcspn(shown, " "), *start = end;
	const char *dot = strrchr(name, '.');

	if ((int)rank == function->name_rank)
		start = shown;
	else if (dot)
		name = dot + 1;
	while (start > shown && start[-1] != '.')
		start--;
	return (size_t)(end - start) == strlen(name) && !memcmp(start, name, strlen(name));
}

/* Equal code on one line shares a record, so that a module that is loaded again keeps its names.
 * But it may be two functions, and then the one that is named second gets a record of its own.
 *
 * In a chunk that has no name, nothing says that equal code is the same function.  Only the name of
 * its definition holds for all of it.  Any other would pass to a twin for which none is found. */
static void name_code(struct lua_names *names, struct sampled *code, const char *name,
		      enum lua_rank rank)
{
	struct function *function = code->function;
	bool may_have_twin = function->file && !function->place && !code->has_named;

	if (!name)
		return;

	bool is_its_own = code->is_ambiguous && rank != LUA_RANK_DEFINITION &&
			  rank != LUA_RANK_SHARED && (int)rank >= function->name_rank;
	bool is_named_second = may_have_twin && rank > LUA_RANK_ALIAS &&
			       function->name_rank > LUA_RANK_ALIAS &&
			       !may_be_called(function, name, rank);
	if (is_its_own || is_named_second)
		code->function = intern(names, function, code, name);
	code->has_named |= rank > LUA_RANK_ALIAS;
	show(names, code->function, code, name, rank);
}

static void review(struct lua_names *names, uint64_t key, struct known *known)
{
	struct sampled *code = known->sampled;

	code->reviewed_after = names->search_count;
	code->is_changed = false;
	code->wants_search = false;
	if (is_main(code->function, code) || code->is_shared)
		return;

	struct lua_name name = name_of(names, code, find_closure(names, key, known->found));
	code->is_defined |= name.defined_as != NULL;
	code->has_siblings |= may_have_siblings(known);
	lua_origin_close(&code->origin);

	code->is_shared = code->has_siblings && name.defined_as;
	if (code->is_shared) {
		name_code(names, code, name.defined_as, LUA_RANK_SHARED);
		show(names, code->unnamed_sibling, code, name.defined_as, LUA_RANK_SHARED);
	} else if (!code->has_siblings) {
		name_code(names, code, name.text, name.rank);
	}
	code->wants_search = !code->is_shared &&
			     (code->function->name_rank < LUA_RANK_EXPORT || name.may_improve);
}

static struct function *unnamed_sibling(struct lua_names *names, struct sampled *code)
{
	/* The code's first record may have been named while its closure was the only one. */
	if (!code->unnamed_sibling) {
		code->unnamed_sibling = intern(names, code->function, code, "<sibling>");
		show(names, code->unnamed_sibling, code, neutral_name(code->function, code),
		     LUA_RANK_ANONYMOUS);
	}
	return code->unnamed_sibling;
}

static void review_sibling(struct lua_names *names, struct sampled *code,
			   struct known_closure *closure)
{
	struct lua_name name = name_of(names, code, closure);

	lua_origin_close(&code->origin);
	closure->reviewed_after = names->search_count;
	closure->function = name.text ? intern(names, code->function, code, name.text) : NULL;
	closure->slot = name.slot;
}

/* NULL if no place is known to hold it now.  A dead closure's name must not pass to a sibling that
 * has taken its address. */
static struct function *named_sibling(struct lua_names *names, struct memory *memory,
				      struct sampled *code, struct known_closure *closure)
{
	if (closure->reviewed_after != names->search_count)
		review_sibling(names, code, closure);
	while (closure->function) {
		struct lua_slot then = closure->slot;
		struct lua_slot now = lua_slot_read(memory, then.address, then.size);

		if (now.size && now.digest == then.digest)
			break;
		lua_holders_remove(&closure->holders, then.address);
		review_sibling(names, code, closure);
	}
	return closure->function;
}

static void note_running(struct sampled *code, addr_t closure)
{
	if (!code->ran)
		code->ran = closure;
	if (code->closures == LUA_CLOSURES_UNCOUNTED && closure != code->ran &&
	    !code->has_siblings) {
		code->has_siblings = true;
		code->reviewed_after = 0;
	}
}

struct lua_choice lua_names_choose(struct lua_names *names, struct memory *memory, uint64_t key,
				   addr_t closure, uint64_t serial)
{
	struct known *known = cache_get(&names->by_key, key);
	struct sampled *code = known ? known->sampled : NULL;

	if (!code)
		return (struct lua_choice){ 0 };
	note_running(code, closure);
	if (code->reviewed_after != names->search_count)
		review(names, key, known);
	if (!code->has_siblings || code->is_shared || is_main(code->function, code) ||
	    code->function->kind == FUNCTION_MARKER)
		return (struct lua_choice){ code->function, .wants_search = code->wants_search };

	struct known_closure *sibling = closure ? find_closure(names, key, closure) : NULL;
	struct function *function = sibling ? named_sibling(names, memory, code, sibling) : NULL;
	if (function)
		return (struct lua_choice){ function, .has_own_names = true,
					    .is_unpinned = sibling->pinned_in != serial };
	return (struct lua_choice){ unnamed_sibling(names, code), .wants_search = true,
				    .has_own_names = true };
}

void lua_names_pin(struct lua_names *names, struct memory *memory, uint64_t key, addr_t closure,
		   uint64_t serial)
{
	struct known_closure *sibling = find_closure(names, key, closure);

	if (!sibling)
		return;
	lua_holders_pin(&sibling->holders, memory);
	sibling->pinned_in = serial;
}

void lua_names_offer(struct lua_names *names, const struct lua_closure *closure,
		     const struct lua_path *path, enum lua_rank rank, struct lua_slot slot)
{
	struct known_closure *held =
		cache_get_or_put(&names->by_closure, closure_key(closure->key, closure->address));

	bool is_new = lua_holders_add(&held->holders, path, rank, slot);
	struct known *known = cache_get_or_put(&names->by_key, closure->key);

	held->pinned_in = 0;
	known->found_several |= known->has_found && known->found != closure->address;
	known->has_found = true;
	if (!known->found_definition)
		known->found = closure->address;
	known->found_definition |= rank == LUA_RANK_DEFINITION;
	if (is_new && known->sampled && !known->sampled->is_changed) {
		known->sampled->is_changed = true;
		*VEC_PUSH(names->changed) = closure->key;
	}
}

void lua_names_end_search(struct lua_names *names)
{
	names->search_count++;
	for (size_t i = 0; i < names->changed.count; i++) {
		struct known *known = cache_get(&names->by_key, names->changed.items[i]);

		if (known && known->sampled)
			review(names, names->changed.items[i], known);
	}
	names->changed.count = 0;
}

bool lua_names_was_offered(const struct lua_names *names, const struct lua_closure *closure,
			   const char *path)
{
	const struct known_closure *held = find_closure(names, closure->key, closure->address);

	return held && lua_holders_has(&held->holders, path);
}
