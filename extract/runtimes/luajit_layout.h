/* luajit_layout.h - finding LuaJIT in a binary, and the offsets of that build.
 *
 * Everything that varies is read from the interpreter.  It is written in
 * assembly, so neither the compiler nor its options can change it, and it is
 * there whatever the binary exports. */
#pragma once

#include "extract/elf/image.h"
#include "extract/layout.h"

/* A field, its name, and its value with 64-bit and with 32-bit references (-1 if it varies). */
#define LUAJIT_FIELDS(X)                                          \
	X(LJ_INTERPRETER_START, "interpreter.start", -1, -1)      \
	X(LJ_INTERPRETER_END, "interpreter.end", -1, -1)          \
	X(LJ_EXIT_HANDLER_START, "exit_handler.start", -1, -1)    \
	X(LJ_EXIT_HANDLER_END, "exit_handler.end", -1, -1)        \
	X(LJ_SUBROUTINES_START, "subroutines.start", -1, -1)      \
	X(LJ_SUBROUTINES_END, "subroutines.end", -1, -1)          \
	X(LJ_REF_SIZE, "GCRef.size", -1, -1)                      \
	X(LJ_CFRAME_SIZE, "cframe.size", -1, -1)                  \
	X(LJ_CFRAME_L, "cframe.L", -1, -1)                        \
	X(LJ_CFRAME_PC, "cframe.pc", -1, -1)                      \
	X(LJ_CFRAME_PREVIOUS, "cframe.previous", -1, -1)          \
	X(LJ_CFRAME_NRES, "cframe.nres", -1, -1)                  \
	X(LJ_CFRAME_ERRFUNC, "cframe.errfunc", -1, -1)            \
	X(LJ_G_VMSTATE, "global_State.vmstate", -1, -1)           \
	X(LJ_G_CUR_L, "global_State.cur_L", -1, -1)               \
	X(LJ_G_JIT_BASE, "global_State.jit_base", -1, -1)         \
	X(LJ_G_TRACES, "global_State.J.trace", -1, -1)            \
	X(LJ_G_DISPATCH, "global_State.dispatch", -1, -1)         \
	X(LJ_G_MAIN_THREAD, "global_State.main_thread", -1, -1)   \
	X(LJ_G_COLLECTOR, "global_State.gc", -1, -1)              \
	X(LJ_G_STRINGS, "global_State.str.tab", -1, -1)           \
	X(LJ_G_PARAMETERS, "global_State.J.param", -1, -1)        \
	X(LJ_OP_FUNCF, "opcode.FUNCF", -1, -1)                    \
	X(LJ_STATE_C, "vmstate.C", -1, -1)                        \
	X(LJ_STATE_GC, "vmstate.GC", -1, -1)                      \
	X(LJ_STATE_EXIT, "vmstate.EXIT", -1, -1)                  \
	X(LJ_L_GLREF, "lua_State.glref", -1, -1)                  \
	X(LJ_L_CFRAME, "lua_State.cframe", -1, -1)                \
	X(LJ_L_BASE, "lua_State.base", 0x20, 0x10)                \
	X(LJ_L_TOP, "lua_State.top", 0x28, 0x18)                  \
	X(LJ_L_STATUS, "lua_State.status", 0x0b, 0x07)            \
	X(LJ_L_MAXSTACK, "lua_State.maxstack", 0x30, 0x20)        \
	X(LJ_L_STACK, "lua_State.stack", 0x38, 0x24)              \
	X(LJ_L_ENV, "lua_State.env", 0x48, 0x2c)                  \
	X(LJ_OBJECT_TYPE, "GChead.gct", 0x09, 0x05)               \
	X(LJ_STRING_LENGTH, "GCstr.len", -1, -1)                  \
	X(LJ_STRING_TEXT, "GCstr.size", -1, -1)                   \
	X(LJ_FUNC_FFID, "GCfuncC.ffid", 0x0a, 0x06)               \
	X(LJ_FUNC_UPVALUE_COUNT, "GCfuncC.nupvalues", 0x0b, 0x07) \
	X(LJ_FUNC_PC, "GCfuncC.pc", 0x20, 0x10)                   \
	X(LJ_FUNC_C, "GCfuncC.f", 0x28, 0x18)                     \
	X(LJ_FUNC_UPVALUES, "GCfuncL.uvptr", 0x28, 0x14)          \
	X(LJ_UPVALUE_POINTER, "GCupval.v", 0x20, 0x10)            \
	X(LJ_PROTO_SIZE, "GCproto.size", 0x68, 0x40)              \
	X(LJ_PROTO_PARAMETERS, "GCproto.numparams", 0x0a, 0x06)   \
	X(LJ_PROTO_SIZEBC, "GCproto.sizebc", 0x0c, 0x08)          \
	X(LJ_PROTO_K, "GCproto.k", 0x20, 0x10)                    \
	X(LJ_PROTO_SIZEKGC, "GCproto.sizekgc", 0x30, 0x18)        \
	X(LJ_PROTO_SIZEKN, "GCproto.sizekn", 0x34, 0x1c)          \
	X(LJ_PROTO_SIZEPT, "GCproto.sizept", 0x38, 0x20)          \
	X(LJ_PROTO_FLAGS, "GCproto.flags", 0x3d, 0x25)            \
	X(LJ_PROTO_CHUNKNAME, "GCproto.chunkname", 0x40, 0x28)    \
	X(LJ_PROTO_FIRSTLINE, "GCproto.firstline", 0x48, 0x2c)    \
	X(LJ_PROTO_NUMLINE, "GCproto.numline", 0x4c, 0x30)        \
	X(LJ_PROTO_LINEINFO, "GCproto.lineinfo", 0x50, 0x34)      \
	X(LJ_PROTO_UVINFO, "GCproto.uvinfo", 0x58, 0x38)          \
	X(LJ_PROTO_VARINFO, "GCproto.varinfo", 0x60, 0x3c)        \
	X(LJ_TABLE_ARRAY, "GCtab.array", 0x10, 0x08)              \
	X(LJ_TABLE_METATABLE, "GCtab.metatable", 0x20, 0x10)      \
	X(LJ_TABLE_NODES, "GCtab.node", 0x28, 0x14)               \
	X(LJ_TABLE_ARRAY_SIZE, "GCtab.asize", 0x30, 0x18)         \
	X(LJ_TABLE_HASH_MASK, "GCtab.hmask", 0x34, 0x1c)          \
	X(LJ_TRACE_MCODE, "GCtrace.mcode", -1, -1)                \
	X(LJ_TRACE_MCODE_SIZE, "GCtrace.szmcode", -1, -1)         \
	X(LJ_TRACE_SPADJUST, "GCtrace.spadjust", -1, -1)          \
	X(LJ_TRACE_NINS, "GCtrace.nins", 0x0c, 0x08)              \
	X(LJ_TRACE_IR, "GCtrace.ir", 0x20, 0x10)                  \
	X(LJ_TRACE_NK, "GCtrace.nk", 0x28, 0x18)                  \
	X(LJ_TRACE_SNAP, "GCtrace.snap", 0x30, 0x20)              \
	X(LJ_TRACE_SNAPMAP, "GCtrace.snapmap", 0x38, 0x28)        \
	X(LJ_TRACE_NSNAP, "GCtrace.nsnap", -1, -1)                \
	X(LJ_SNAPSHOT_SIZE, "SnapShot.size", -1, -1)              \
	X(LJ_SNAPSHOT_NENT, "SnapShot.nent", -1, -1)              \
	X(LJ_SNAPSHOT_MCOFS, "SnapShot.mcofs", -1, -1)

/* Some fields may stay unknown.  A build without the compiler has no jit_base,
 * traces or exit handler, and LuaJIT 2.0 has no cur_L.  Strings, the collector
 * and the main thread are probed in the first live VM, snapshots in its first trace; older
 * ones have no mcofs. */
enum luajit_field {
#define X(field, name, wide, narrow) field,
	LUAJIT_FIELDS(X)
#undef X
	LJ_FIELD_COUNT
};

enum extract_result luajit_extract(struct image *image, struct layout *layout, struct err *err);

/* The part of luajit_extract that follows once the interpreter is found. */
struct eval;
bool luajit_read_interpreter(struct eval *eval, struct addr_range code, struct layout *layout,
			     struct err *err);
