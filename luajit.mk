liblspy_a_SOURCES += \
	extract/luajit_cpu.c \
	extract/luajit_cpu.h \
	extract/luajit_layout.c \
	extract/luajit_layout.h \
	remote/lua_names.c \
	remote/lua_names.h \
	remote/lua_search.c \
	remote/lua_search.h \
	remote/luajit/align.c \
	remote/luajit/align.h \
	remote/luajit/bytecode.h \
	remote/luajit/cframe.c \
	remote/luajit/inlined.c \
	remote/luajit/ir.c \
	remote/luajit/ir.h \
	remote/luajit/name.c \
	remote/luajit/objects.c \
	remote/luajit/objects.h \
	remote/luajit/paths.c \
	remote/luajit/paths.h \
	remote/luajit/probe.c \
	remote/luajit/proto.c \
	remote/luajit/proto.h \
	remote/luajit/replay.c \
	remote/luajit/replay.h \
	remote/luajit/runtime.c \
	remote/luajit/search.c \
	remote/luajit/snapshot.c \
	remote/luajit/snapshot.h \
	remote/luajit/stack.c \
	remote/luajit/trace.c \
	remote/luajit/trace.h \
	remote/luajit/vm.h

check_PROGRAMS += \
	tests/unit/test_lua_names \
	tests/unit/test_luajit_align \
	tests/unit/test_luajit_layout
