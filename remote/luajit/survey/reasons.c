#include "remote/luajit/survey/reasons.h"

#define TOO_MUCH_CODE "its machine code does not fit"
#define TOO_COMPLEX "has too many live values for the code generator"

const char *lj_reason_text(unsigned reason)
{
	static const char *const texts[] = {
		"raises an error, or runs under a hook",
		"does too little between two calls that cannot be compiled",
		"is too long for one trace",
		"nests calls too deeply for one trace",
		"has too many branches for one trace",
		"reaches code that is blacklisted or under jit.off",
		"had to be recorded again",
		[LJ_REASON_BYTECODE] = "reaches an operation that LuaJIT cannot compile",
		"leaves its loop before one round is over",
		"has an inner loop that is not compiled",
		"has an inner loop that would be unrolled too often",
		"gives a builtin an argument of an unusual type",
		"calls a function that is under jit.off",
		"recurses too deeply",
		"returns from a recursion",
		"uses a builtin in a way that LuaJIT cannot compile",
		"returns to a caller that the trace cannot follow",
		"stores under a key that is nil or NaN",
		"lacks a metamethod",
		"follows too long a chain of __index",
		"uses a table that is partly sparse",
		"uses a C symbol that has not been looked up yet",
		"converts a C type in a way that LuaJIT cannot compile",
		"calls a C function of a type that LuaJIT cannot compile",
		"has a check that can never pass",
		"carries too many values around its loop",
		"has variables that keep changing their type",
		"LuaJIT could get no memory for machine code",
		TOO_MUCH_CODE,
		TOO_MUCH_CODE,
		TOO_COMPLEX,
		TOO_COMPLEX,
		"needs an instruction that the code generator lacks",
		TOO_COMPLEX,
		TOO_COMPLEX,
	};

	return reason < ARRAY_SIZE(texts) ? texts[reason] : NULL;
}

const char *lj_obstacle_text(enum lj_obstacle obstacle)
{
	static const char *const texts[] = {
		[LJ_OBSTACLE_CLOSURE] = "creates a closure",
		[LJ_OBSTACLE_CLOSING] = "ends the scope of a variable that a closure may hold",
		[LJ_OBSTACLE_VARARGS] = "probably for its use of varargs",
		[LJ_OBSTACLE_PAIRS] = "probably for its use of pairs or next",
		[LJ_OBSTACLE_NONE] = NULL,
	};

	return texts[obstacle];
}
