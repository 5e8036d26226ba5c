#include "remote/luajit/inline/inlined.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "remote/luajit/inline/replay.h"
#include "remote/luajit/trace.h"

enum {
	TRACE_SIZE_MAX = 64 << 10,
	KNOWN_TRACES_MAX = 1024,
	FINGERPRINT_BYTES = 1024,
};

/* The code from one snapshot to the next. */
struct stretch {
	struct lj_replay replay; /* falls back on the snapshot's own frames */
	bool replayed;
	bool tail_called, ends_elsewhere;
	addr_t bottom;      /* the function that the snapshot has at jit_base */
	addr_t next_bottom; /* the one that will be there after this code */
	uint64_t functions; /* the snapshot's, hashed */
};

struct known_trace {
	uint64_t fingerprint;
	struct lj_trace trace;
	struct stretch **stretches; /* one for each snapshot; NULL until it is sampled */
};

/* A guard jumps to an exit stub, or to the side trace that has since been attached there. */
static bool exit_taken(struct luajit *lj, struct lj_heap heap, addr_t g, addr_t target,
		       size_t *number)
{
	struct lj_ir base;
	uint8_t low_byte;
	addr_t ir;

	if (lj->registers->exit_number(heap.memory, target, &low_byte)) {
		*number = low_byte;
		return true;
	}

	/* A side trace's first instruction names its parent and the exit. */
	addr_t side = lj_trace_at(lj, heap.memory, g, target);
	if (lj_trace_mcode(heap, side).start != target ||
	    !mem_u64(heap.memory, side + lj_offset(heap, LJ_TRACE_IR), &ir) ||
	    !mem_read(heap.memory, ir + LJ_REF_BIAS * sizeof base, &base, sizeof base) ||
	    !base.left)
		return false;
	*number = base.right;
	return true;
}

/* Older builds do not say where a snapshot's code starts.  Take its first guard for that. */
static void find_offsets(struct luajit *lj, struct lj_heap heap, addr_t g, struct lj_trace *trace)
{
	struct instruction instruction = { .next = trace->mcode.start };
	size_t known = 1, number;
	addr_t previous = 0;

	while (instruction.next < trace->mcode.end &&
	       instruction.next - trace->mcode.start < TRACE_SIZE_MAX &&
	       lift(lj->lifter, heap.memory, instruction.next, &instruction)) {
		const struct op *last =
			&instruction.ops[instruction.count ? instruction.count - 1 : 0];

		if (instruction.count && last->kind == OP_JUMP && last->a.slot == SLOT_NONE &&
		    !range_contains(trace->mcode, (addr_t)last->a.constant) &&
		    exit_taken(lj, heap, g, (addr_t)last->a.constant, &number))
			for (; known <= number && number < trace->snapshot_count; known++)
				trace->snapshots[known].offset = (uint32_t)previous;
		previous = instruction.address - trace->mcode.start;
	}
	for (; known < trace->snapshot_count; known++)
		trace->snapshots[known].offset = (uint32_t)(trace->mcode.end - trace->mcode.start);
}

static size_t snapshot_in_force(const struct lj_trace *trace, uint32_t offset)
{
	size_t number = trace->snapshot_count - 1;

	while (number && trace->snapshots[number].offset > offset)
		number--;
	return number;
}

static uint64_t hash_functions(const struct lj_inlined *inlined)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < inlined->count; i++)
		hash = hash_word(hash, inlined->frames[i].code);
	return hash;
}

/* A flush frees addresses for other traces.  Those would have another start or other
 * constants, which follow the header. */
static uint64_t fingerprint_of(struct lj_heap heap, addr_t trace)
{
	uint8_t header[LJ_HEADER_MAX], constants[FINGERPRINT_BYTES];
	size_t start = lj_offset(heap, LJ_TRACE_IR), end = lj_offset(heap, LJ_TRACE_MCODE) + 8;

	if (!lj_read_header(heap, trace, LJ_TRACE, header, end))
		return 0;

	addr_t ir = lj_header_uint(heap, header, LJ_TRACE_IR, 8);
	addr_t first = lj_header_uint(heap, header, LJ_TRACE_NK, 4);
	size_t size = MIN(sizeof constants, (LJ_REF_BIAS - first) * sizeof(struct lj_ir));
	if (!mem_read(heap.memory, ir + first * sizeof(struct lj_ir), constants, size))
		return 0;
	return hash_bytes(hash_bytes(0, header + start, end - start), constants, size);
}

static struct known_trace *known_trace_of(struct luajit *lj, struct lj_heap heap,
					  const struct lj_entry *entry)
{
	struct known_trace *known = cache_get(&lj->traces, entry->trace);
	uint64_t fingerprint = fingerprint_of(heap, entry->trace);
	struct lj_trace trace;

	if (known && fingerprint && known->fingerprint == fingerprint)
		return known;
	if (!entry->trace)
		return NULL;

	bool is_read =
		fingerprint && lj_trace_init(&trace, &lj->vm.layout, heap.memory, entry->trace);
	checks_note(&lj->vm, CHECK_LUAJIT_TRACES, is_read);
	if (!is_read)
		return NULL;
	if (!layout_has(heap.layout, LJ_SNAPSHOT_MCOFS))
		find_offsets(lj, heap, entry->thread.g, &trace);
	known = cache_put(&lj->traces, entry->trace);
	*known = (struct known_trace){ fingerprint, trace,
				       xcalloc(trace.snapshot_count, sizeof(struct stretch *)) };
	return known;
}

static void stretch_destroy(struct stretch *stretch)
{
	if (stretch)
		lj_replay_deinit(&stretch->replay);
	free(stretch);
}

static void release_known_trace(void *record)
{
	struct known_trace *known = record;

	for (size_t i = 0; i < known->trace.snapshot_count; i++)
		stretch_destroy(known->stretches[i]);
	free(known->stretches);
	lj_trace_deinit(&known->trace);
}

struct cache lj_trace_cache(void)
{
	return CACHE_OF(struct known_trace, KNOWN_TRACES_MAX, release_known_trace);
}

static bool can_replay(struct luajit *lj)
{
	return budget_allows(&lj->replays, clock_now()) && lj_opcodes_fit(lj);
}

static struct stretch *stretch_create(struct luajit *lj, struct lj_heap heap,
				      const struct lj_trace *trace, size_t number,
				      const struct script_frame *base)
{
	struct lj_inlined from, to;
	bool last = number + 1 == trace->snapshot_count;

	if (!lj_snapshot_frames(heap, trace, number, &from))
		return NULL;

	bool has_next = !last && lj_snapshot_frames(heap, trace, number + 1, &to);
	struct lj_inlined_frame *bottom = &from.frames[from.count - 1];
	struct stretch *stretch = xmalloc(sizeof *stretch);

	*stretch = (struct stretch){
		.replayed = can_replay(lj),
		.tail_called = from.tail_called,
		.ends_elsewhere =
			!last && (!has_next || hash_functions(&from) != hash_functions(&to)),
		.bottom = bottom->code,
		.next_bottom = has_next ? to.frames[to.count - 1].code : from.frames[0].code,
		.functions = hash_functions(&from),
	};
	if (bottom->code == base->code)
		bottom->closure = base->detail[LUA_DETAIL_CLOSURE];
	if (stretch->replayed)
		lj_replay_init(&stretch->replay, lj, heap, trace, number, &from,
			       has_next ? &to : NULL);
	lj_replay_default(&stretch->replay, &from);
	return stretch;
}

/* The function at jit_base differs from the snapshot's after a tail call.  But jit_base also
 * moves a little before the snapshot does: down at a return, and up at the trace's end. */
static bool stands_on(const struct stretch *stretch, addr_t base)
{
	return stretch->bottom == base || (stretch->tail_called && stretch->next_bottom != base);
}

/* The walk has not pinned inlined functions, but a trace that is still there keeps them alive. */
static bool is_intact(struct luajit *lj, struct lj_heap heap, const struct walk *walk,
		      const struct lj_entry *entry, const struct lj_trace *trace,
		      const struct script_frame *base, const struct lj_inlined *inlined)
{
	bool settled = true;

	for (size_t i = 0; i < inlined->count; i++) {
		struct script_frame frame = { .kind = inlined->frames[i].kind,
					      .code = inlined->frames[i].code };

		if (frame.kind != LJ_FRAME_LUA)
			continue;
		lua_codes_identify(&lj->codes, heap.memory, walk, &frame);
		settled &= frame.code == base->code || lua_codes_is_settled(&lj->codes, frame.code);
	}
	if (settled)
		return true;

	struct memory *now = walk->in.later.unchecked;
	uint64_t key_then = lua_codes_identify(&lj->codes, heap.memory, walk, base);
	addr_t trace_now = lj_trace_at(lj, now, entry->thread.g, trace->mcode.start);

	return trace_now == trace->address && lj_code_reader.key(&lj->vm, now, base) == key_then;
}

static bool estimate(struct luajit *lj, struct lj_heap heap, const struct walk *walk,
		     const struct lj_entry *entry, const struct script_frame *base,
		     struct lj_inlined *inlined, bool *doubtful)
{
	struct known_trace *known = known_trace_of(lj, heap, entry);

	if (!known)
		return false;

	size_t number = snapshot_in_force(&known->trace, entry->trace_offset);
	struct stretch **stretch = &known->stretches[number];
	if (!*stretch || (!(*stretch)->replayed && can_replay(lj))) {
		stretch_destroy(*stretch);
		*stretch = stretch_create(lj, heap, &known->trace, number, base);
	}
	if (!*stretch || !stands_on(*stretch, base->code))
		return false;
	lj_replay_frames(&(*stretch)->replay, entry->trace_offset, inlined);
	if (!is_intact(lj, heap, walk, entry, &known->trace, base, inlined)) {
		known->fingerprint = 0;
		return false;
	}
	*doubtful = (*stretch)->ends_elsewhere || hash_functions(inlined) != (*stretch)->functions;
	return true;
}

/* Writes the run anew behind all the walk's frames, with `inlined` for its frame at `top`. */
static void splice(struct walk *walk, struct script_run *run, size_t top,
		   const struct lj_inlined *inlined)
{
	size_t first = walk->script.count, count = run->count + inlined->count - 1;

	VEC_RESERVE(walk->script, first + count);

	const struct script_frame *old = &walk->script.items[run->first];
	struct script_frame *frames = &walk->script.items[first];

	memcpy(frames, old, top * sizeof *old);
	memcpy(frames + top + inlined->count - 1, old + top, (run->count - top) * sizeof *old);
	for (size_t i = 0; i < inlined->count; i++) {
		const struct lj_inlined_frame *from = &inlined->frames[i];
		struct script_frame *frame = &frames[top + i];

		if (i + 1 < inlined->count || from->code != frame->code)
			*frame = (struct script_frame){ .detail[LUA_DETAIL_CLOSURE] =
								from->closure };
		frame->kind = from->kind;
		frame->code = from->code;
		frame->position = from->position;
		frame->compiled = true;
	}
	walk->script.count += count;
	run->first = first;
	run->count = count;
}

/* A return to the caller can pass for a tail call of it, until jit_base has followed. */
static bool is_returning(const struct walk *walk, const struct script_run *run, size_t top,
			 const struct lj_inlined *inlined)
{
	const struct script_frame *base = &walk->script.items[run->first + top];
	addr_t bottom = inlined->frames[inlined->count - 1].code;

	return top + 1 < run->count && bottom != base->code && bottom == base[1].code;
}

void lj_add_inlined(struct luajit *lj, struct memory *memory, struct walk *walk)
{
	for (size_t i = 0; i < lj->entries.count; i++) {
		const struct lj_entry *entry = &lj->entries.items[i];
		struct lj_inlined inlined;
		bool doubtful = true;

		if (!entry->in_trace || !entry->has_run)
			continue;

		struct script_run *run = &walk->runs.items[entry->run];
		bool starts_with_marker = run->count && walk->script.items[run->first].marker;
		size_t top = starts_with_marker ? 1 : 0;

		if (top < run->count &&
		    estimate(lj, lj_heap_in(lj, memory), walk, entry,
			     &walk->script.items[run->first + top], &inlined, &doubtful)) {
			if (is_returning(walk, run, top, &inlined))
				doubtful = true;
			else
				splice(walk, run, top, &inlined);
		}
		if (doubtful)
			labels_set(&walk->labels, LABEL_INLINING, "estimated");
	}
}
