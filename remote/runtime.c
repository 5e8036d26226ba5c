#include "remote/runtime.h"

const struct runtime *const runtimes[] = { &luajit_runtime, &lua_runtime, &ruby_runtime, NULL };
