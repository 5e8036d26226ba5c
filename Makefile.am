AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir)
AM_CFLAGS = -std=gnu11 -Wall -Wextra $(WERROR_CFLAGS)

bin_PROGRAMS = lspy
lspy_SOURCES = src/main.c
lspy_LDADD = liblspy.a

dist_man_MANS = docs/lspy.1
zshcompletiondir = $(datadir)/zsh/site-functions
zshcompletion_DATA = completions/_lspy
bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = completions/lspy.bash

EXTRA_DIST = .ci .clang-format .clang-tidy LICENSE README.md autogen.sh bench/. completions docs \
	examples formats/write/flamegraph.js formats/pprof.proto scripts tests/arm64 tests/e2e \
	tests/fuzz/parked.rb tests/fuzz/traced.lua tests/released tests/targets tests/unit/explored.h \
	tests/unit/unit.h

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# Everything but main(), so that unit tests can link it.
noinst_LIBRARIES = liblspy.a
liblspy_a_SOURCES = \
	base/alloc.c base/alloc.h \
	base/budget.h \
	base/cache.c base/cache.h \
	base/clock.h \
	base/cpu.c base/cpu.h \
	base/demangle.c base/demangle.h \
	base/err.c base/err.h \
	base/guard.h \
	base/hash.h \
	base/memory.c base/memory.h \
	base/notices.c base/notices.h \
	base/strpool.c base/strpool.h \
	base/text.c base/text.h \
	extract/code/arm64/lift.h \
	extract/code/arm64/integer.c \
	extract/code/arm64/memory.c \
	extract/code/epilogue.c extract/code/epilogue.h \
	extract/code/eval.c extract/code/eval.h \
	extract/code/lift.c extract/code/lift.h \
	extract/code/arm64/lift.c \
	extract/code/lift_cpu.h \
	extract/code/x86/lift.c \
	extract/code/machine.c extract/code/machine.h \
	extract/code/pattern.c extract/code/pattern.h \
	extract/code/prologue.c extract/code/prologue.h \
	extract/code/value.c extract/code/value.h \
	extract/code/x86/operand.c extract/code/x86/operand.h \
	extract/elf/cfi.c extract/elf/cfi.h \
	extract/elf/constants.c \
	extract/elf/debug_file.c extract/elf/debug_file.h \
	extract/elf/fde_index.c extract/elf/fde_index.h \
	extract/elf/image.c extract/elf/image.h \
	extract/elf/image_private.h \
	extract/elf/lines.c extract/elf/lines.h \
	extract/elf/loaded.c \
	extract/elf/plain_file.c extract/elf/plain_file.h \
	extract/elf/relocations.c \
	extract/elf/symbols.c \
	extract/layout.h \
	extract/runtimes/lua_functions.c \
	extract/runtimes/lua_layout.c extract/runtimes/lua_layout.h \
	extract/runtimes/luajit_cpu.c extract/runtimes/luajit_cpu.h \
	extract/runtimes/luajit_layout.c extract/runtimes/luajit_layout.h \
	extract/runtimes/ruby_layout.c extract/runtimes/ruby_layout.h \
	formats/calltree.c formats/calltree.h \
	formats/write/flamegraph.c formats/write/flamegraph.h \
	formats/folded.h \
	formats/read/folded_read.c \
	formats/write/folded_write.c \
	formats/format.c formats/format.h \
	formats/read/import.c formats/read/import.h \
	formats/read/import_bytes.c \
	formats/write/json.h \
	formats/pprof.h \
	formats/read/pprof_read.c \
	formats/write/pprof_write.c \
	formats/profile.c formats/profile.h \
	formats/ranking.c formats/ranking.h \
	formats/write/speedscope.c formats/write/speedscope.h \
	formats/write/summary.c formats/write/summary.h \
	formats/table.c formats/table.h \
	formats/view.c formats/view.h \
	remote/sample/capture.c remote/sample/capture.h \
	remote/target/catalog.c remote/target/catalog.h \
	remote/target/function.c remote/target/function.h \
	remote/puc/calls.c \
	remote/puc/names.c \
	remote/puc/objects.c remote/puc/objects.h \
	remote/puc/probe.c \
	remote/puc/runtime.c \
	remote/puc/search.c \
	remote/puc/state.c \
	remote/puc/vm.h \
	remote/puc/walk.c \
	remote/lua/names.c remote/lua/names.h \
	remote/lua/search.c remote/lua/search.h \
	remote/luajit/inline/align.c remote/luajit/inline/align.h \
	remote/luajit/bytecode.h \
	remote/luajit/cframe.c \
	remote/luajit/edge.c remote/luajit/edge.h \
	remote/luajit/inline/inlined.c \
	remote/luajit/inline/ir.c remote/luajit/inline/ir.h \
	remote/luajit/names.c \
	remote/luajit/objects.c remote/luajit/objects.h \
	remote/luajit/inline/paths.c remote/luajit/inline/paths.h \
	remote/luajit/probe.c \
	remote/luajit/proto.c remote/luajit/proto.h \
	remote/luajit/inline/replay.c remote/luajit/inline/replay.h \
	remote/luajit/runtime.c \
	remote/luajit/search.c \
	remote/luajit/inline/snapshot.c remote/luajit/inline/snapshot.h \
	remote/luajit/walk.c \
	remote/luajit/trace.c remote/luajit/trace.h \
	remote/luajit/vm.h \
	remote/sample/merge.c remote/sample/merge.h \
	remote/native/fallback.c remote/native/fallback.h \
	remote/native/libunwind_step.c remote/native/libunwind_step.h \
	remote/native/names.c remote/native/names.h \
	remote/native/rule_step.c remote/native/rule_step.h \
	remote/native/unwind.c remote/native/unwind.h \
	remote/process/access.c remote/process/access.h \
	remote/target/binaries.c remote/target/binaries.h \
	remote/target/core.c remote/target/core.h \
	remote/process/denial.c remote/process/denial.h \
	remote/process/hold.c remote/process/hold.h \
	remote/target/live_memory.c remote/target/live_memory.h \
	remote/process/on_cpu.c remote/process/on_cpu.h \
	remote/target/page_cache.c remote/target/page_cache.h \
	remote/process/procfs.c remote/process/procfs.h \
	remote/process/registers.h \
	remote/process/registers_arm64.c remote/process/registers_arm64.h \
	remote/process/registers_x86_64.c \
	remote/process/restart_arm64.c \
	remote/target/space.c remote/target/space.h \
	remote/process/syscalls.c remote/process/syscalls.h \
	remote/process/task.c remote/process/task.h \
	remote/process/waking.c remote/process/waking.h \
	remote/ruby/context.c remote/ruby/context.h \
	remote/ruby/jit.c remote/ruby/jit.h \
	remote/ruby/label.c remote/ruby/label.h \
	remote/ruby/lines.c remote/ruby/lines.h \
	remote/ruby/names.c remote/ruby/names.h \
	remote/ruby/objects.c remote/ruby/objects.h \
	remote/ruby/place.c remote/ruby/place.h \
	remote/ruby/probe.c remote/ruby/probe.h \
	remote/ruby/pushing.c remote/ruby/pushing.h \
	remote/ruby/runtime.c \
	remote/ruby/threads.c remote/ruby/threads.h \
	remote/ruby/tls.c remote/ruby/tls.h \
	remote/ruby/vm.h \
	remote/runtime.c remote/runtime.h \
	remote/sample/stack.c remote/sample/stack.h \
	remote/target/target.c remote/target/target.h \
	remote/sample/walk.c remote/sample/walk.h \
	src/cli/command.h \
	src/export/continuous.c src/export/continuous.h \
	src/sampling/descendants.c \
	src/commands/doctor.c \
	src/commands/dump.c \
	src/cli/help.h \
	src/commands/inspect.c \
	src/cli/options.c src/cli/options.h \
	src/export/output.c src/export/output.h \
	src/export/push.c src/export/push.h \
	src/commands/record.c \
	src/sampling/recorder.c src/sampling/recorder.h \
	src/commands/report.c \
	src/sampling/sampler.c src/sampling/sampler.h \
	src/cli/say.c src/cli/say.h \
	remote/process/sentinel.c remote/process/sentinel.h \
	src/sampling/session.c src/sampling/session.h \
	src/child/signals.c src/child/signals.h \
	src/sampling/thread_dump.c src/sampling/thread_dump.h \
	src/sampling/source_lines.c src/sampling/source_lines.h \
	src/child/spawn.c src/child/spawn.h \
	src/cli/terminal.c src/cli/terminal.h \
	src/commands/top.c \
	src/cli/top_table.c src/cli/top_table.h \
	src/sampling/totals.c src/sampling/totals.h \
	src/sampling/tree.c src/sampling/tree.h \
	src/export/worker.c src/export/worker.h

BUILT_SOURCES = formats/write/flamegraph.js.inc formats/pprof.pb-c.c formats/pprof.pb-c.h
nodist_liblspy_a_SOURCES = $(BUILT_SOURCES)
CLEANFILES = $(BUILT_SOURCES)

formats/pprof.pb-c.c: formats/pprof.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. $(top_srcdir)/formats/pprof.proto
formats/pprof.pb-c.h: formats/pprof.pb-c.c

formats/write/flamegraph.js.inc: formats/write/flamegraph.js
	$(AM_V_GEN)$(MKDIR_P) formats/write && \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $(top_srcdir)/formats/write/flamegraph.js >$@

LDADD = liblspy.a -lcmocka
TESTS = $(check_PROGRAMS)
check_PROGRAMS = \
	tests/unit/test_base \
	tests/unit/test_code \
	tests/unit/test_code_arm64 \
	tests/unit/test_elf \
	tests/unit/test_formats \
	tests/unit/test_lua_names \
	tests/unit/test_luajit_align \
	tests/unit/test_luajit_layout \
	tests/unit/test_merge \
	tests/unit/test_process \
	tests/unit/test_ruby \
	tests/unit/test_waking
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

# The installed program does its main job away from the sources.
installcheck-local:
	cd / && $(DESTDIR)$(bindir)/lspy record -q -r 499 -f folded -o - -- \
		luajit $(abs_top_srcdir)/examples/access_log.lua 0.5 | \
		grep -c '^_start;.*;count_pages (.*access_log.lua:'

# `make bench ROWS=pause` runs some of it; bench/run.py lists the names.
bench: lspy$(EXEEXT)
	$(top_srcdir)/scripts/install-deps all
	LSPY=$(abs_builddir)/lspy$(EXEEXT) /usr/bin/python3 $(top_srcdir)/bench/run.py $(ROWS)
.PHONY: bench
