#include "remote/runtime.h"

extern const struct runtime luajit_runtime, lua_runtime, ruby_runtime;

const struct runtime *const runtimes[] = { &luajit_runtime, &lua_runtime, &ruby_runtime, NULL };
