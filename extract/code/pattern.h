/* pattern.h - shapes with holes, matched against the evaluator's events.
 *
 *	RETURNS(SHR(SUB(LOAD(ARG(0), HOLE(L_TOP)), LOAD(ARG(0), HOLE(L_BASE))), 3))
 *	STORES(ANY, HOLE(VMSTATE), CONST(-1))
 *
 * Shapes ignore narrowing and widening, the order of commutative operands, and
 * whether a right shift is signed.  Either arm of a conditional move may match. */
#pragma once

#include "extract/code/eval.h"
#include "extract/layout.h"

enum pattern_kind {
	PATTERN_ANY,
	PATTERN_CONST,
	PATTERN_HOLE,
	PATTERN_ARGUMENT,
	PATTERN_SLOT,
	PATTERN_OFFSET,
	PATTERN_EITHER,
	PATTERN_EXPR,
	PATTERN_EVENT,
};

struct pattern {
	enum pattern_kind kind;
	int64_t number;
	const struct pattern *a, *b, *size; /* NULL matches anything */
};

#define PATTERN(kind, number, a, b, size) (&(const struct pattern){ kind, number, a, b, size })

/* Values. */
#define ANY PATTERN(PATTERN_ANY, 0, NULL, NULL, NULL)
#define CONST(number) PATTERN(PATTERN_CONST, number, NULL, NULL, NULL)
/* A constant, which becomes the value of a layout field. */
#define HOLE(field) PATTERN(PATTERN_HOLE, field, NULL, NULL, NULL)
#define ARG(index) PATTERN(PATTERN_ARGUMENT, index, NULL, NULL, NULL)
/* What a register held when the run or block began; REG(-1) is any register. */
#define REG(slot) PATTERN(PATTERN_SLOT, slot, NULL, NULL, NULL)
#define EITHER(a, b) PATTERN(PATTERN_EITHER, 0, a, b, NULL)
/* `offset` matches the whole constant part, perhaps 0; a known address has the base CONST(0). */
#define PLUS(base, offset) PATTERN(PATTERN_OFFSET, 0, base, offset, NULL)
#define ADD(a, b) PATTERN(PATTERN_EXPR, OP_ADD, a, b, NULL) /* of two unknowns */
#define SUB(a, b) PATTERN(PATTERN_EXPR, OP_SUB, a, b, NULL)
#define AND(a, b) PATTERN(PATTERN_EXPR, OP_AND, a, b, NULL)
#define OR(a, b) PATTERN(PATTERN_EXPR, OP_OR, a, b, NULL)
#define SHR(a, bits) PATTERN(PATTERN_EXPR, OP_SHR, a, CONST(bits), NULL)
#define LOAD_SIZED(base, offset, size) \
	PATTERN(PATTERN_EXPR, OP_LOAD, PLUS(base, offset), NULL, size)
#define LOAD(base, offset) LOAD_SIZED(base, offset, NULL)
#define GLOBAL(address) LOAD(CONST(0), address)
#define RESULT_OF(target, argument) PATTERN(PATTERN_EXPR, OP_CALL, target, argument, NULL)

/* Events. */
#define LOADS_SIZED(base, offset, size) \
	PATTERN(PATTERN_EVENT, EVENT_LOAD, PLUS(base, offset), NULL, size)
#define LOADS(base, offset) LOADS_SIZED(base, offset, NULL)
#define STORES_SIZED(base, offset, value, size) \
	PATTERN(PATTERN_EVENT, EVENT_STORE, PLUS(base, offset), value, size)
#define STORES(base, offset, value) STORES_SIZED(base, offset, value, NULL)
#define COMPARES(a, b) PATTERN(PATTERN_EVENT, EVENT_COMPARE, a, b, NULL)
#define CALLS(target, argument) PATTERN(PATTERN_EVENT, EVENT_CALL, target, argument, NULL)
#define JUMPS(target, argument) PATTERN(PATTERN_EVENT, EVENT_JUMP, target, argument, NULL)
#define RETURNS(value) PATTERN(PATTERN_EVENT, EVENT_RETURN, value, NULL, NULL)

enum {
	MATCH_MAX = 8
};

/* What holes stand for.  All zeroes is a fresh one; pass it on to a
 * second pattern to demand that both agree. */
struct match {
	size_t hole_count;
	struct {
		unsigned field;
		int64_t value;
	} holes[MATCH_MAX];
};

/* These leave `match` alone when they fail. */
bool pattern_match_value(const struct eval *eval, const struct pattern *pattern, struct value value,
			 struct match *match);
bool pattern_match(const struct eval *eval, const struct pattern *pattern,
		   const struct event *event, struct match *match);

/* The first matching event behind `after`, or of all if that is NULL. */
const struct event *pattern_find(const struct eval *eval, const struct pattern *pattern,
				 const struct event *after, struct match *match);

/* False unless some event matches and all that do fill the holes alike. */
bool pattern_find_unique(const struct eval *eval, const struct pattern *pattern,
			 struct match *match);

/* The value of a hole, which must have been filled. */
int64_t match_hole(const struct match *match, unsigned field);

/* Sets a field for each hole. */
void match_store(const struct match *match, struct layout *layout);

struct rule {
	const char *function;
	const struct pattern *pattern;
	unsigned call_depth;
	bool first; /* take the first match, rather than demand that all agree */
};

/* Explores the rule's function and stores its holes.  Holes whose fields the
 * layout already has must match those values. */
bool rule_apply(const struct rule *rule, struct eval *eval, struct image *image,
		struct layout *layout);
