liblspy_a_SOURCES += \
	extract/elf/debug_file.c \
	extract/elf/debug_file.h \
	extract/elf/lines.c \
	extract/elf/lines.h \
	extract/elf/plain_file.c \
	extract/elf/plain_file.h \
	formats/calltree.c \
	formats/calltree.h \
	formats/flamegraph.c \
	formats/flamegraph.h \
	formats/folded.h \
	formats/folded_read.c \
	formats/folded_write.c \
	formats/format.c \
	formats/format.h \
	formats/import.c \
	formats/import.h \
	formats/import_bytes.c \
	formats/json.h \
	formats/pprof.h \
	formats/pprof_read.c \
	formats/pprof_write.c \
	formats/profile.c \
	formats/profile.h \
	formats/ranking.c \
	formats/ranking.h \
	formats/speedscope.c \
	formats/speedscope.h \
	formats/summary.c \
	formats/summary.h \
	formats/table.c \
	formats/table.h \
	formats/view.c \
	formats/view.h \
	src/continuous.c \
	src/continuous.h \
	src/dump.c \
	src/help.h \
	src/output.c \
	src/output.h \
	src/push.c \
	src/push.h \
	src/report.c \
	src/snapshot.c \
	src/snapshot.h \
	src/source_lines.c \
	src/source_lines.h \
	src/terminal.c \
	src/terminal.h \
	src/top.c \
	src/top_table.c \
	src/top_table.h \
	src/worker.c \
	src/worker.h

nodist_liblspy_a_SOURCES += formats/pprof.pb-c.c formats/pprof.pb-c.h
BUILT_SOURCES += formats/pprof.pb-c.c formats/pprof.pb-c.h
CLEANFILES += formats/pprof.pb-c.c formats/pprof.pb-c.h
EXTRA_DIST += formats/pprof.proto

formats/pprof.pb-c.c: formats/pprof.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. $(top_srcdir)/formats/pprof.proto
formats/pprof.pb-c.h: formats/pprof.pb-c.c


nodist_liblspy_a_SOURCES += formats/flamegraph.js.inc
BUILT_SOURCES += formats/flamegraph.js.inc
CLEANFILES += formats/flamegraph.js.inc
EXTRA_DIST += formats/flamegraph.js

formats/flamegraph.js.inc: formats/flamegraph.js
	$(AM_V_GEN)$(MKDIR_P) formats && \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $(top_srcdir)/formats/flamegraph.js >$@

check_PROGRAMS += tests/unit/test_formats
tests_unit_test_formats_SOURCES = tests/unit/test_formats.c tests/fuzz/import.c tests/fuzz/import.h

# Needs clang.  scripts/fuzz builds and runs it.
EXTRA_PROGRAMS = tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = \
	tests/fuzz/binary.c \
	tests/fuzz/core.c \
	tests/fuzz/damage.c \
	tests/fuzz/damage.h \
	tests/fuzz/import.c \
	tests/fuzz/main.c \
	tests/fuzz/plain.c \
	tests/fuzz/target.h \
	tests/fuzz/walk.c
tests_fuzz_fuzzer_LDADD = liblspy.a
tests_fuzz_fuzzer_LDFLAGS = -fsanitize=fuzzer
EXTRA_DIST += tests/fuzz/parked.rb tests/fuzz/traced.lua

dist_man_MANS = docs/lspy.1
EXTRA_DIST += completions
zshcompletiondir = $(datadir)/zsh/site-functions
zshcompletion_DATA = completions/_lspy
bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = completions/lspy.bash

# The installed program does its main job away from the sources.
installcheck-local:
	cd / && $(DESTDIR)$(bindir)/lspy record -q -r 499 -f folded -o - -- \
		luajit $(abs_top_srcdir)/examples/access_log.lua 0.5 | \
		grep -c '^_start;.*;count_pages (.*access_log.lua:'
