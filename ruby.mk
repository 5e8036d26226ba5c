liblspy_a_SOURCES += \
	extract/code/epilogue.c \
	extract/code/epilogue.h \
	extract/code/eval.c \
	extract/code/eval.h \
	extract/code/lift.c \
	extract/code/lift.h \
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
	extract/ruby_layout.h

check_PROGRAMS += \
	tests/unit/test_code
