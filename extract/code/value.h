/* value.h - what the evaluator computes with: an expression plus a constant. */
#pragma once

#include "base/table.h"
#include "extract/code/lift.h"

/* Without an expression, the value is known. */
struct value {
	const struct expr *expr;
	uint64_t constant;
};

/* An expression's kind is one of these, or the op_kind that made it. */
enum {
	EXPR_SLOT = OP_TRAP + 1, /* what slot a.constant held at the start of block b.constant */
	EXPR_UNKNOWN,
};

/* Equal expressions of one pool have one address.  OP_LOAD has the address in a;
 * OP_CALL, a callee's result, has the target in a and the first argument in b. */
struct expr {
	uint32_t kind, size;
	uint64_t serial; /* sets apart results that merely look alike */
	struct value a, b;
};

/* All zeroes is an empty pool. */
struct expr_pool {
	struct table entries;
	uint64_t serial;
};

void expr_pool_clear(struct expr_pool *pool);

static inline struct value value_of(uint64_t constant)
{
	return (struct value){ NULL, constant };
}

static inline bool value_equal(struct value a, struct value b)
{
	return a.expr == b.expr && a.constant == b.constant;
}

struct value value_symbol(struct expr_pool *pool, struct expr expr);
struct value value_unknown(struct expr_pool *pool);

/* OP_ADD to OP_SAR, simplified. */
struct value value_combine(struct expr_pool *pool, enum op_kind kind, struct value a,
			   struct value b);

/* OP_MOVE or OP_SIGN_EXTEND. */
struct value value_extend(struct expr_pool *pool, enum op_kind kind, struct value value,
			  unsigned size);

/* The value as if nothing had been narrowed or widened at its top. */
struct value value_bare(struct value value);
