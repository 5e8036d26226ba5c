liblspy_a_SOURCES += \
	extract/code/arm64.h \
	extract/code/arm64_integer.c \
	extract/code/arm64_memory.c \
	extract/code/epilogue.c \
	extract/code/epilogue.h \
	extract/code/eval.c \
	extract/code/eval.h \
	extract/code/lift.c \
	extract/code/lift.h \
	extract/code/lift_arm64.c \
	extract/code/lift_cpu.h \
	extract/code/lift_x86.c \
	extract/code/machine.c \
	extract/code/machine.h \
	extract/code/pattern.c \
	extract/code/pattern.h \
	extract/code/prologue.c \
	extract/code/prologue.h \
	extract/code/value.c \
	extract/code/value.h \
	extract/code/x86_operand.c \
	extract/code/x86_operand.h \
	extract/ruby_layout.c \
	extract/ruby_layout.h \
	remote/ruby/context.c \
	remote/ruby/context.h \
	remote/ruby/jit.c \
	remote/ruby/jit.h \
	remote/ruby/label.c \
	remote/ruby/label.h \
	remote/ruby/lines.c \
	remote/ruby/lines.h \
	remote/ruby/names.c \
	remote/ruby/names.h \
	remote/ruby/object.c \
	remote/ruby/object.h \
	remote/ruby/place.c \
	remote/ruby/place.h \
	remote/ruby/probe.c \
	remote/ruby/probe.h \
	remote/ruby/pushing.c \
	remote/ruby/pushing.h \
	remote/ruby/runtime.c \
	remote/ruby/threads.c \
	remote/ruby/threads.h \
	remote/ruby/tls.c \
	remote/ruby/tls.h \
	remote/ruby/vm.h

check_PROGRAMS += \
	tests/unit/test_code \
	tests/unit/test_code_arm64 \
	tests/unit/test_ruby
