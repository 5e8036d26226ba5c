/* lua_layout.h - the layout of PUC Lua 5.1 to 5.5, from its exported functions.
 *
 * lua_State -> CallInfo -> stack slot -> closure -> Proto -> source, code, lines
 *    |            `-> the caller's CallInfo: linked, or in 5.1 the one before it
 *    `-> global_State -> registry -> _LOADED -> modules, for names */
#pragma once

#include "extract/elf/image.h"
#include "extract/layout.h"

/* clang-format off */
#define LUA_FIELDS(X) \
	X(LUA_MINOR, "minor_version") \
	X(LUA_EXECUTE, "luaV_execute") \
	X(LUA_EXECUTE_END, "luaV_execute.end") \
	X(LUA_COLLECT, "luaC_step") \
	X(LUA_COLLECT_END, "luaC_step.end") \
	X(LUA_GC, "lua_gc") \
	X(LUA_GC_END, "lua_gc.end") \
	X(LUA_L_G, "lua_State.l_G") \
	X(LUA_L_STATUS, "lua_State.status") \
	X(LUA_L_CI, "lua_State.ci") \
	X(LUA_L_BASE_CI, "lua_State.base_ci") \
	X(LUA_L_SAVEDPC, "lua_State.savedpc") \
	X(LUA_G_REGISTRY_TAG, "global_State.l_registry.tt") \
	X(LUA_CI_SIZE, "sizeof(CallInfo)") \
	X(LUA_CI_FUNC, "CallInfo.func") \
	X(LUA_CI_PREVIOUS, "CallInfo.previous") \
	X(LUA_CI_SAVEDPC, "CallInfo.savedpc") \
	X(LUA_CI_BASE, "CallInfo.base") \
	X(LUA_CI_EXTRA, "CallInfo.extra") \
	X(LUA_CI_STATUS, "CallInfo.callstatus") \
	X(LUA_CI_ENTRY_BIT, "CIST_FRESH or CIST_REENTRY") \
	X(LUA_CLOSURE_CODE, "Closure.p or f") \
	X(LUA_UPVALUE_VALUE, "UpVal.v") \
	X(LUA_PROTO_CODE, "Proto.code") \
	X(LUA_PROTO_CODE_SIZE, "Proto.sizecode") \
	X(LUA_PROTO_SOURCE, "Proto.source") \
	X(LUA_PROTO_FIRST_LINE, "Proto.linedefined") \
	X(LUA_PROTO_PARAMETERS, "Proto.numparams") \
	X(LUA_PROTO_LINES, "Proto.lineinfo") \
	X(LUA_PROTO_ABS_LINES, "Proto.abslineinfo") \
	X(LUA_PROTO_ABS_LINES_SIZE, "Proto.sizeabslineinfo") \
	X(LUA_PROTO_LOCALS, "Proto.locvars") \
	X(LUA_PROTO_LOCALS_SIZE, "Proto.sizelocvars") \
	X(LUA_PROTO_UPVALUES, "Proto.upvalues") \
	X(LUA_PROTO_UPVALUES_SIZE, "Proto.sizeupvalues") \
	X(LUA_PROTO_CONSTANTS, "Proto.k") \
	X(LUA_PROTO_CONSTANTS_SIZE, "Proto.sizek") \
	X(LUA_PROTO_CHILDREN, "Proto.p") \
	X(LUA_PROTO_CHILDREN_SIZE, "Proto.sizep") \
	X(LUA_STRING_TEXT, "TString.contents") \
	X(LUA_NODE_SIZE, "sizeof(Node)") \
	X(LUA_OP_CALL, "OP_CALL") \
	X(LUA_OP_CLOSURE, "OP_CLOSURE") \
	X(LUA_TABLE_NODES, "Table.node") \
	X(LUA_TABLE_LOG_SIZE, "Table.lsizenode")
/* clang-format on */

#define LUA_FIELD_ENUM(field, name) field,
enum lua_field {
	LUA_FIELDS(LUA_FIELD_ENUM) LUA_FIELD_COUNT
};

enum extract_result lua_extract(struct image *image, struct layout *layout, struct err *err);

/* Whether it has the error messages that PUC Lua and LuaJIT share.  It reads only constants, so it
 * rules out even a huge binary quickly. */
bool lua_has_messages(struct image *image);

/* Finds the interpreter loop, and the collector if it can.  Part of lua_extract. */
bool lua_find_functions(struct image *image, struct layout *layout);
