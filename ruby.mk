liblspy_a_SOURCES += \
	extract/code/eval.h \
	extract/code/lift.h \
	extract/code/pattern.h \
	extract/code/prologue.h \
	extract/code/value.h
