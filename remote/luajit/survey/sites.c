/* sites.c - from where samples ran outside traces to the loops and functions that are to blame. */

#include "base/guard.h"
#include "remote/luajit/snapshot.h"
#include "remote/luajit/survey/reasons.h"
#include "remote/luajit/survey/survey.h"
#include "remote/luajit/trace.h"

enum {
	LINK_TO_INTERPRETER = 6,

	CODES_REMEMBERED = 1024,
};

enum verdict {
	VERDICT_NONE,
	VERDICT_COMPILED,
	VERDICT_UNKNOWN,
	VERDICT_OFF,
	VERDICT_FAILED, /* and it may be tried again */
	VERDICT_BLACKLISTED,
	VERDICT_BRANCH,
	VERDICT_STITCHED,
};

/* What a called function has that would end a trace which enters it. */
struct barrier {
	const struct function *function; /* NULL if none is known */
	int32_t line;
	enum lj_obstacle obstacle;
	enum verdict verdict; /* VERDICT_OFF, VERDICT_BLACKLISTED or VERDICT_NONE */
};

static const struct barrier no_barrier = { .obstacle = LJ_OBSTACLE_NONE };

/* Where a side trace gives up. */
struct dead_end {
	addr_t position;
	bool is_past_limit; /* Its root has as many side traces as it may. */
};

struct suspect {
	addr_t proto, instruction;
	const struct function *stitched;
	uint64_t verdict;

	const struct function *function;
	int32_t line;
	unsigned reason;
	enum lj_obstacle obstacle;
	struct barrier callee;
	bool is_past_limit;
	int64_t samples, interpreted;
};

struct inquiry {
	const struct lj_survey *survey;
	struct luajit *lj;
	struct lj_heap heap;
	bool is_off, has_compiler;
	VEC(struct dead_end) dead_ends;
	struct cache codes;
	struct table suspects;
};

static void release_code(void *code)
{
	lj_code_deinit(code);
}

/* NULL if the function is gone.  It is valid until the next call. */
static const struct lj_code *code_of(struct inquiry *inquiry, addr_t proto)
{
	const struct table *fingerprints = &inquiry->survey->fingerprints;
	uint32_t id = table_find(fingerprints, &proto);
	struct lj_code *code = cache_get(&inquiry->codes, proto);

	if (!code) {
		code = cache_put(&inquiry->codes, proto);
		lj_code_init(code, inquiry->heap, proto);
		if (!lj_opcodes_fit(inquiry->lj))
			code->count = code->starts.count = 0;
	}

	bool is_same = id && code->is_read &&
		       ((struct lj_fingerprint *)table_at(fingerprints, id))->fingerprint ==
			       lj_proto_fingerprint(&code->proto);
	return is_same ? code : NULL;
}

static addr_t address_in(const struct lj_code *code, uint32_t index)
{
	return code->proto.bytecode.start + (addr_t)index * LJ_INSTRUCTION;
}

static uint32_t index_in(const struct lj_code *code, addr_t position)
{
	return range_contains(code->proto.bytecode, position)
		       ? (uint32_t)((position - code->proto.bytecode.start) / LJ_INSTRUCTION)
		       : 0;
}

static unsigned reason_at(const struct inquiry *inquiry, addr_t instruction)
{
	uint32_t id = table_find(&inquiry->survey->reasons, &instruction);

	return id ? ((struct lj_reason *)table_at(&inquiry->survey->reasons, id))->reason
		  : LJ_REASON_UNKNOWN;
}

static struct suspect suspect_at(const struct inquiry *inquiry, const struct lj_code *code,
				 uint32_t index, enum verdict verdict)
{
	return (struct suspect){
		code->proto.address,
		address_in(code, index),
		.verdict = verdict,
		.line = lj_proto_line(inquiry->heap, &code->proto, address_in(code, index)),
		.reason = LJ_REASON_UNKNOWN,
		.obstacle = LJ_OBSTACLE_NONE,
		.callee = no_barrier,
	};
}

static struct suspect judge_start(const struct inquiry *inquiry, const struct lj_code *code,
				  const struct lj_start *start)
{
	struct suspect suspect = suspect_at(inquiry, code, start->at, VERDICT_NONE);

	/* A loop over pairs() may be counted at the call of its iterator. */
	suspect.reason = reason_at(inquiry, suspect.instruction);
	if (suspect.reason == LJ_REASON_UNKNOWN && start->at == start->last)
		suspect.reason = reason_at(inquiry, suspect.instruction - LJ_INSTRUCTION);
	suspect.obstacle = lj_find_obstacle(code, start->first, start->last);

	if (start->state == LJ_START_COMPILED)
		suspect.verdict = VERDICT_COMPILED;
	else if (start->state == LJ_START_BLACKLISTED)
		suspect.verdict = VERDICT_BLACKLISTED;
	else if (suspect.reason != LJ_REASON_UNKNOWN)
		suspect.verdict = VERDICT_FAILED;
	return suspect;
}

/* The last side trace that has given up before this instruction, within the same start. */
static struct suspect judge_branch(const struct inquiry *inquiry, const struct lj_code *code,
				   const struct lj_start *start, uint32_t index)
{
	struct dead_end nearest = { 0 };

	for (size_t i = 0; i < inquiry->dead_ends.count; i++) {
		struct dead_end end = inquiry->dead_ends.items[i];

		if (end.position >= address_in(code, start->first) &&
		    end.position <= address_in(code, index) && end.position > nearest.position)
			nearest = end;
	}
	if (!nearest.position)
		return (struct suspect){ .verdict = VERDICT_NONE };

	struct suspect suspect =
		suspect_at(inquiry, code, index_in(code, nearest.position), VERDICT_BRANCH);
	suspect.obstacle = lj_find_obstacle_ahead(code, index_in(code, nearest.position));
	suspect.is_past_limit = nearest.is_past_limit;
	return suspect;
}

static struct suspect judge_place(const struct inquiry *inquiry, const struct lj_code *code,
				  addr_t position)
{
	uint32_t index = index_in(code, position);

	if (inquiry->is_off || code->proto.is_never_compiled)
		return suspect_at(inquiry, code, 0, VERDICT_OFF);
	for (size_t i = 0; i < code->starts.count; i++) {
		const struct lj_start *start = &code->starts.items[i];

		if (index < start->first || index > start->last)
			continue;

		struct suspect whole = judge_start(inquiry, code, start);
		if (whole.verdict > VERDICT_COMPILED)
			return whole;

		struct suspect branch = judge_branch(inquiry, code, start, index);
		if (branch.verdict != VERDICT_NONE)
			return branch;
		if (whole.verdict == VERDICT_COMPILED)
			return whole;
	}
	return (struct suspect){ .verdict = VERDICT_NONE };
}

static struct suspect *keep(struct inquiry *inquiry, struct suspect *suspect,
			    const struct function *function)
{
	suspect->function = function;
	return table_get_or_add(&inquiry->suspects, suspect);
}

static void charge(struct suspect *suspect, const struct lj_spot *spot)
{
	suspect->samples += spot->samples;
	suspect->interpreted += spot->interpreted;
}

static struct barrier barrier_in(const struct inquiry *inquiry, const struct lj_code *code,
				 const struct function *function, const struct suspect *found)
{
	struct barrier barrier = { function, found->line,
				   .obstacle = lj_find_obstacle(code, 0, code->count) };

	if (barrier.obstacle != LJ_OBSTACLE_NONE)
		barrier.line = lj_proto_line(
			inquiry->heap, &code->proto,
			address_in(code, lj_place_of_obstacle(code, barrier.obstacle)));
	if (found->verdict == VERDICT_OFF || found->verdict == VERDICT_BLACKLISTED)
		barrier.verdict = (enum verdict)found->verdict;

	/* A trace ends at the door of such a function, whatever is in it. */
	if (found->verdict == VERDICT_OFF ||
	    (barrier.verdict && barrier.obstacle > LJ_OBSTACLE_CLOSING))
		barrier = (struct barrier){ function, found->line, LJ_OBSTACLE_NONE,
					    barrier.verdict };
	return barrier.verdict || barrier.obstacle != LJ_OBSTACLE_NONE ? barrier : no_barrier;
}

/* Lower for one that more surely ends a trace. */
static unsigned doubt_of(const struct barrier *barrier)
{
	if (barrier->obstacle <= LJ_OBSTACLE_CLOSING)
		return barrier->obstacle;
	return barrier->verdict ? LJ_OBSTACLE_CLOSING + 1 : barrier->obstacle + 1;
}

static struct barrier surer(struct barrier one, struct barrier other)
{
	return doubt_of(&other) < doubt_of(&one) ? other : one;
}

/* The innermost place that is at fault gets the samples.  Those around it learn what they call. */
static bool judge_callers(struct inquiry *inquiry, const struct lj_spot *spot)
{
	struct barrier inner = no_barrier;
	bool is_settled = false;

	for (size_t i = 0; i < LJ_SURVEY_DEPTH && spot->places[i].proto; i++) {
		const struct lj_code *code = code_of(inquiry, spot->places[i].proto);

		if (!code)
			break;

		struct suspect found = judge_place(inquiry, code, spot->places[i].position);
		/* Code that is compiled takes a moment in the interpreter to enter and to leave. */
		if (found.verdict == VERDICT_COMPILED)
			return is_settled || !i;
		if (found.verdict != VERDICT_NONE) {
			struct suspect *suspect = keep(inquiry, &found, spot->places[i].function);

			suspect->callee = surer(suspect->callee, inner);
			if (!is_settled)
				charge(suspect, spot);
			is_settled = true;
		}
		inner = surer(inner, barrier_in(inquiry, code, spot->places[i].function, &found));
	}
	return is_settled;
}

static void judge_spot(struct inquiry *inquiry, const struct lj_spot *spot)
{
	const struct lj_place *leaf = &spot->places[0];
	bool is_settled = !spot->stitched && judge_callers(inquiry, spot);
	const struct lj_code *code = code_of(inquiry, leaf->proto);

	if (is_settled || !code)
		return;

	struct suspect suspect = spot->stitched
					 ? suspect_at(inquiry, code, index_in(code, leaf->position),
						      VERDICT_STITCHED)
					 : suspect_at(inquiry, code, 0, VERDICT_UNKNOWN);
	suspect.stitched = spot->stitched;
	charge(keep(inquiry, &suspect, leaf->function), spot);
}

/* Early builds keep it in the object's header, where later ones have the number of snapshots. */
static uint8_t link_kind(struct lj_heap heap, const struct lj_trace *trace,
			 const struct lj_trace_links *links)
{
	addr_t after_type = lj_offset(heap, LJ_OBJECT_TYPE) + 1;

	if (lj_offset(heap, LJ_TRACE_NSNAP) == after_type)
		return links->link_kind;
	return mem_number(heap.memory, trace->address + after_type + sizeof links->top_slot, 1);
}

static void note_dead_end(struct inquiry *inquiry, const struct lj_surveyed_state *state,
			  uint32_t number)
{
	struct lj_heap heap = inquiry->heap;
	struct lj_trace_links links, root;
	struct lj_inlined inlined;
	struct lj_trace trace;

	if (!lj_read_trace_links(heap, state->g, number, &links) ||
	    !lj_trace_init(&trace, &inquiry->lj->vm.layout, heap.memory,
			   lj_trace_by_number(heap, state->g, number)))
		return;

	bool is_past_limit = lj_read_trace_links(heap, state->g, links.root, &root) &&
			     root.children > state->compiler.side_traces_max;
	if (link_kind(heap, &trace, &links) == LINK_TO_INTERPRETER &&
	    lj_snapshot_frames(heap, &trace, trace.snapshot_count - 1, &inlined) && inlined.count)
		*VEC_PUSH(inquiry->dead_ends) =
			(struct dead_end){ inlined.frames[0].position, is_past_limit };
	lj_trace_deinit(&trace);
}

static void add_state(struct inquiry *inquiry, const struct lj_surveyed_state *state,
		      struct lj_findings *findings)
{
	uint32_t slots = lj_trace_slots(inquiry->heap, state->g);

	if (!state->has_compiler)
		return;
	inquiry->has_compiler = findings->has_compiler = true;
	findings->traces_max += state->compiler.traces_max;
	findings->code_bytes += state->compiler.code.total_size;
	findings->code_bytes_max += state->compiler.code_bytes_max;
	findings->flushes += state->flushes;
	lj_findings_add_tally(findings, &state->fullest, state->compiler.side_traces_max);
	inquiry->is_off &= !state->was_ever_on;
	for (uint32_t number = 1; number < slots; number++) {
		addr_t trace = lj_trace_by_number(inquiry->heap, state->g, number);

		if (trace) {
			findings->traces++;
			note_dead_end(inquiry, state, number);
		}
	}
}

/* Whether the trace is known to abort in a function that it calls. */
static bool blames_callee(const struct suspect *suspect)
{
	const struct barrier *callee = &suspect->callee;
	bool has_sure_obstacle = callee->obstacle <= LJ_OBSTACLE_CLOSING;

	if (suspect->verdict == VERDICT_BRANCH)
		return suspect->obstacle > LJ_OBSTACLE_CLOSING &&
		       (has_sure_obstacle || callee->verdict);
	if (suspect->reason == LJ_REASON_BYTECODE)
		return suspect->obstacle > LJ_OBSTACLE_CLOSING && has_sure_obstacle;
	return callee->verdict &&
	       (suspect->reason == LJ_REASON_BLACKLISTED || suspect->reason == LJ_REASON_OFF);
}

static char *describe_failure(const char *verdict, const struct suspect *suspect)
{
	const char *obstacle = lj_obstacle_text(suspect->obstacle);
	const char *text = lj_reason_text(suspect->reason);
	bool is_branch = suspect->verdict == VERDICT_BRANCH;

	if (blames_callee(suspect)) {
		obstacle = lj_obstacle_text(suspect->callee.obstacle);
		text = suspect->callee.verdict == VERDICT_OFF ? "is under jit.off"
							      : "is blacklisted";
		return xasprintf("%s: calls a function that %s", verdict,
				 obstacle ? obstacle : text);
	}
	if (is_branch && suspect->is_past_limit)
		text = "its loop has reached the limit of side traces";
	if (is_branch ? suspect->obstacle <= LJ_OBSTACLE_CLOSING
		      : suspect->reason == LJ_REASON_BYTECODE && obstacle)
		text = obstacle;
	return xasprintf("%s: %s", verdict, text ? text : "the reason is unknown");
}

static char *describe(const struct suspect *suspect)
{
	switch (suspect->verdict) {
	case VERDICT_OFF:
		return xstrdup("not compiled: jit.off");
	case VERDICT_FAILED:
		return describe_failure("not compiled", suspect);
	case VERDICT_BLACKLISTED:
		return describe_failure("not compiled, and blacklisted", suspect);
	case VERDICT_BRANCH:
		return describe_failure("a branch is not compiled", suspect);
	case VERDICT_STITCHED:
		return xasprintf("stitched at %s", suspect->stitched->name);
	default:
		return xstrdup("unknown");
	}
}

/* A long call from cold code is no matter for the compiler, so with no verdict only the time in the
 * interpreter counts. */
static void list_sites(const struct inquiry *inquiry, struct lj_findings *findings)
{
	for (uint32_t id = 1; id <= inquiry->suspects.count; id++) {
		const struct suspect *suspect = table_at(&inquiry->suspects, id);
		struct barrier callee = blames_callee(suspect) ? suspect->callee : no_barrier;
		int64_t samples = suspect->verdict == VERDICT_UNKNOWN ? suspect->interpreted
								      : suspect->samples;
		AUTO(free) char *reason = describe(suspect);

		lj_findings_add_site(findings,
				     (struct lj_site){ suspect->function, suspect->line, reason,
						       callee.function, callee.line, samples,
						       suspect->interpreted });
	}
}

void lj_survey_conclude(const struct lj_survey *survey, struct vm *vm, struct lj_findings *findings)
{
	struct inquiry inquiry = {
		survey,
		luajit_of(vm),
		lj_heap_in(luajit_of(vm), vm->space->memory),
		.is_off = true,
		.codes = CACHE_OF(struct lj_code, CODES_REMEMBERED, release_code),
		.suspects = TABLE_OF(struct suspect, function),
	};

	findings->samples += survey->samples;
	for (enum vm_state state = 0; state < VM_STATE_COUNT; state++)
		findings->in_state[state] += survey->in_state[state];
	for (uint32_t id = 1; id <= survey->states.count; id++)
		add_state(&inquiry, table_at(&survey->states, id), findings);
	inquiry.is_off &= inquiry.has_compiler;
	for (uint32_t id = 1; id <= survey->spots.count; id++)
		judge_spot(&inquiry, table_at(&survey->spots, id));
	list_sites(&inquiry, findings);

	free(inquiry.dead_ends.items);
	cache_clear(&inquiry.codes);
	table_deinit(&inquiry.suspects);
}
