#include "extract/code/pattern.h"

#include <assert.h>

/* The recursion is as deep as the pattern, which is ours, plus one conditional move a level. */
/* NOLINTBEGIN(misc-no-recursion) */

static bool fill_hole(struct match *match, unsigned field, int64_t value)
{
	for (size_t i = 0; i < match->hole_count; i++)
		if (match->holes[i].field == field)
			return match->holes[i].value == value;

	assert(match->hole_count < MATCH_MAX);
	match->holes[match->hole_count].field = field;
	match->holes[match->hole_count++].value = value;
	return true;
}

/* The pattern's a, b and size together. */
static bool match_parts(const struct eval *eval, const struct pattern *pattern, struct value a,
			struct value b, unsigned size, struct match *match)
{
	struct match trial = *match;

	if (!pattern_match_value(eval, pattern->a, a, &trial) ||
	    !pattern_match_value(eval, pattern->b, b, &trial) ||
	    !pattern_match_value(eval, pattern->size, value_of(size), &trial))
		return false;
	*match = trial;
	return true;
}

static bool match_expr(const struct eval *eval, const struct pattern *pattern,
		       const struct expr *expr, struct match *match)
{
	enum op_kind kind = expr->kind == OP_SAR ? OP_SHR : expr->kind;

	return kind == pattern->number &&
	       (match_parts(eval, pattern, expr->a, expr->b, expr->size, match) ||
		(op_commutes(kind) &&
		 match_parts(eval, pattern, expr->b, expr->a, expr->size, match)));
}

static bool is_slot(const struct expr *expr, int64_t slot)
{
	return expr && expr->kind == EXPR_SLOT && (slot < 0 || expr->a.constant == (uint64_t)slot);
}

static bool match_bare(const struct eval *eval, const struct pattern *pattern, struct value value,
		       struct match *match)
{
	const struct expr *plain = value.constant ? NULL : value.expr;

	switch (pattern->kind) {
	case PATTERN_ANY:
		return true;
	case PATTERN_CONST:
		return value_equal(value, value_of((uint64_t)pattern->number));
	case PATTERN_HOLE:
		return !value.expr &&
		       fill_hole(match, (unsigned)pattern->number, (int64_t)value.constant);
	case PATTERN_ARGUMENT:
		return is_slot(plain, eval_cpu(eval)->arguments[pattern->number]);
	case PATTERN_SLOT:
		return is_slot(plain, pattern->number);
	case PATTERN_OFFSET:
		return match_parts(eval, pattern, (struct value){ value.expr, 0 },
				   value_of(value.constant), 0, match);
	case PATTERN_EITHER:
		return pattern_match_value(eval, pattern->a, value, match) ||
		       pattern_match_value(eval, pattern->b, value, match);
	case PATTERN_EXPR:
		return plain && match_expr(eval, pattern, plain, match);
	default:
		return false;
	}
}

bool pattern_match_value(const struct eval *eval, const struct pattern *pattern, struct value value,
			 struct match *match)
{
	value = value_bare(value);
	if (!pattern || match_bare(eval, pattern, value, match))
		return true;
	if (!value.expr || value.expr->kind != OP_SELECT)
		return false;

	struct value a = value.expr->a, b = value.expr->b;
	a.constant += value.constant;
	b.constant += value.constant;
	return match_bare(eval, pattern, value_bare(a), match) ||
	       match_bare(eval, pattern, value_bare(b), match);
}

bool pattern_match(const struct eval *eval, const struct pattern *pattern,
		   const struct event *event, struct match *match)
{
	if (pattern->kind == PATTERN_EITHER)
		return pattern_match(eval, pattern->a, event, match) ||
		       pattern_match(eval, pattern->b, event, match);
	if (pattern->kind != PATTERN_EVENT || pattern->number != event->kind)
		return false;
	if (event->kind == EVENT_CALL || event->kind == EVENT_JUMP)
		return match_parts(eval, pattern, event->a, event->arguments[0], event->size,
				   match);
	return match_parts(eval, pattern, event->a, event->b, event->size, match) ||
	       (event->kind == EVENT_COMPARE &&
		match_parts(eval, pattern, event->b, event->a, event->size, match));
}

/* NOLINTEND(misc-no-recursion) */

const struct event *pattern_find(const struct eval *eval, const struct pattern *pattern,
				 const struct event *after, struct match *match)
{
	size_t count;
	const struct event *events = eval_events(eval, &count);

	for (size_t i = after ? (size_t)(after - events) + 1 : 0; i < count; i++)
		if (pattern_match(eval, pattern, &events[i], match))
			return &events[i];
	return NULL;
}

static bool holes_agree(struct match first, const struct match *other)
{
	for (size_t i = 0; i < other->hole_count; i++)
		if (!fill_hole(&first, other->holes[i].field, other->holes[i].value))
			return false;
	return true;
}

bool pattern_find_unique(const struct eval *eval, const struct pattern *pattern,
			 struct match *match)
{
	struct match first = *match;
	const struct event *event = pattern_find(eval, pattern, NULL, &first);

	if (!event)
		return false;
	while (event) {
		struct match other = *match;

		event = pattern_find(eval, pattern, event, &other);
		if (event && !holes_agree(first, &other))
			return false;
	}
	*match = first;
	return true;
}

int64_t match_hole(const struct match *match, unsigned field)
{
	size_t i = 0;

	while (i < match->hole_count && match->holes[i].field != field)
		i++;
	assert(i < match->hole_count);
	return match->holes[i].value;
}

void match_store(const struct match *match, struct layout *layout)
{
	for (size_t i = 0; i < match->hole_count; i++)
		layout_set(layout, match->holes[i].field, match->holes[i].value,
			   ORIGIN_DISASSEMBLY);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void fill_known_holes(const struct pattern *pattern, const struct layout *layout,
			     struct match *match)
{
	if (!pattern)
		return;
	if (pattern->kind == PATTERN_HOLE && layout_has(layout, (size_t)pattern->number))
		fill_hole(match, (unsigned)pattern->number, layout->value[pattern->number]);
	fill_known_holes(pattern->a, layout, match);
	fill_known_holes(pattern->b, layout, match);
	fill_known_holes(pattern->size, layout, match);
}

bool rule_apply(const struct rule *rule, struct eval *eval, struct image *image,
		struct layout *layout)
{
	struct match match = { 0 };
	struct symbol function;

	if (!image_find_symbol(image, rule->function, &function))
		return false;
	eval_reset(eval);
	eval_explore(eval, function.address,
		     &(struct eval_options){ .call_depth = rule->call_depth });
	fill_known_holes(rule->pattern, layout, &match);
	if (rule->first ? !pattern_find(eval, rule->pattern, NULL, &match)
			: !pattern_find_unique(eval, rule->pattern, &match))
		return false;
	match_store(&match, layout);
	return true;
}
