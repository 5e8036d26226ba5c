liblspy_a_SOURCES += \
	base/alloc.c \
	base/alloc.h \
	base/cache.c \
	base/cache.h \
	base/clock.h \
	base/cpu.c \
	base/cpu.h \
	base/err.c \
	base/err.h \
	base/guard.h \
	base/hash.h \
	base/memory.c \
	base/memory.h \
	base/strpool.c \
	base/strpool.h \
	base/text.c \
	base/text.h \
	extract/elf/cfi.h \
	extract/elf/image.h \
	extract/layout.h \
	remote/function.h \
	remote/process/space.h \
	remote/runtime.h \
	remote/walk.h \
	src/command.h \
	src/say.c \
	src/say.h

check_PROGRAMS +=
