#include "extract/code/value.h"

#include "base/alloc.h"
#include "extract/code/meaning.h"

struct expr_entry {
	struct expr expr;
	struct expr *copy; /* whose address, unlike the entry's, never changes */
};

void expr_pool_clear(struct expr_pool *pool)
{
	for (uint32_t id = 1; id <= pool->entries.count; id++)
		free(((struct expr_entry *)table_at(&pool->entries, id))->copy);
	table_deinit(&pool->entries);
	pool->serial = 0;
}

struct value value_symbol(struct expr_pool *pool, struct expr expr)
{
	if (!pool->entries.count)
		pool->entries = TABLE_OF(struct expr_entry, copy);

	uint32_t id = table_intern(&pool->entries, &(struct expr_entry){ .expr = expr });
	struct expr_entry *entry = table_at(&pool->entries, id);
	if (!entry->copy)
		entry->copy = xmemdup(&expr, sizeof expr);
	return (struct value){ entry->copy, 0 };
}

struct value value_unknown(struct expr_pool *pool)
{
	return value_symbol(pool, (struct expr){ .kind = EXPR_UNKNOWN, .serial = ++pool->serial });
}

static struct value node(struct expr_pool *pool, enum op_kind kind, struct value a, struct value b)
{
	return value_symbol(pool, (struct expr){ .kind = kind, .size = 8, .a = a, .b = b });
}

static struct value without_constant(struct value value)
{
	return (struct value){ value.expr, 0 };
}

static struct value plus(struct value value, uint64_t constant)
{
	return (struct value){ value.expr, value.constant + constant };
}

static bool is_plain(struct value value, enum op_kind kind)
{
	return value.expr && !value.constant && value.expr->kind == kind;
}

/* A write to part of a register leaves (old & ~part) | new.  Who looks only at
 * the part needs nothing of the old value. */
static struct value seen_through(struct value value, uint64_t mask)
{
	struct value kept = value, written = value_of(0);

	if (is_plain(value, OP_OR)) {
		kept = value.expr->a;
		written = value.expr->b;
	}
	if (is_plain(kept, OP_AND) && !kept.expr->b.expr && !(kept.expr->b.constant & mask))
		return written;
	return value;
}

static struct value with_constant(struct expr_pool *pool, enum op_kind kind, struct value a,
				  uint64_t b)
{
	if (kind == OP_AND)
		a = seen_through(a, b);
	if (!a.expr)
		return value_of(op_compute(kind, a.constant, b));
	if (kind == OP_ADD || kind == OP_SUB)
		return (struct value){ a.expr, op_compute(kind, a.constant, b) };
	if (!b)
		return kind == OP_AND || kind == OP_MUL ? value_of(0) : a;
	if ((kind == OP_AND && b == UINT64_MAX) || (kind == OP_MUL && b == 1))
		return a;
	if (kind == OP_MUL && !(b & (b - 1))) {
		kind = OP_SHL;
		b = (uint64_t)__builtin_ctzll(b);
	}
	if (kind == OP_MUL || kind == OP_SHL)
		return plus(node(pool, kind, without_constant(a), value_of(b)),
			    op_compute(kind, a.constant, b));
	return node(pool, kind, a, value_of(b));
}

struct value value_combine(struct expr_pool *pool, enum op_kind kind, struct value a,
			   struct value b)
{
	if (kind > OP_SAR && (a.expr || b.expr))
		return value_unknown(pool);
	if (!b.expr)
		return with_constant(pool, kind, a, b.constant);
	if (!a.expr && op_commutes(kind))
		return with_constant(pool, kind, b, a.constant);
	if (kind == OP_SUB && a.expr == b.expr)
		return value_of(a.constant - b.constant);
	if (kind == OP_ADD || kind == OP_SUB)
		return plus(node(pool, kind, without_constant(a), without_constant(b)),
			    op_compute(kind, a.constant, b.constant));
	if (value_equal(a, b) && (kind == OP_AND || kind == OP_OR || kind == OP_XOR))
		return kind == OP_XOR ? value_of(0) : a;
	return node(pool, kind, a, b);
}

static bool is_extension(const struct expr *expr)
{
	return expr && (expr->kind == OP_MOVE || expr->kind == OP_SIGN_EXTEND);
}

struct value value_extend(struct expr_pool *pool, enum op_kind kind, struct value value,
			  unsigned size)
{
	if (size >= 8)
		return value;

	unsigned spare = 64 - 8 * size;
	value = seen_through(value, UINT64_MAX >> spare);
	if (is_extension(value.expr) && value.expr->size >= size)
		value = plus(value.expr->a, value.constant);
	if (!value.expr)
		return value_of(op_extend(kind, value.constant, size));
	if (kind == OP_MOVE && (is_plain(value, OP_LOAD) || is_plain(value, OP_MOVE)) &&
	    value.expr->size <= size)
		return value;
	return value_symbol(pool, (struct expr){ .kind = kind, .size = size, .a = value });
}

struct value value_bare(struct value value)
{
	while (is_extension(value.expr))
		value = plus(value.expr->a, value.constant);
	return value;
}
