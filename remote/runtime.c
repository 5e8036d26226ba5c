#include "remote/runtime.h"

extern const struct runtime luajit_runtime, ruby_runtime, lua_runtime;
#pragma weak luajit_runtime
#pragma weak ruby_runtime
#pragma weak lua_runtime

const struct runtime *const runtimes[] = { &luajit_runtime, &ruby_runtime, &lua_runtime, NULL };
