AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir)
AM_CFLAGS = -std=gnu11 -Wall -Wextra $(WERROR_CFLAGS)

bin_PROGRAMS = lspy
lspy_SOURCES = src/main.c
lspy_LDADD = liblspy.a

dist_man_MANS = docs/lspy.1
examplesdir = $(pkgdatadir)/examples
examples_DATA = examples/invoices.lua examples/invoices.rb
zshcompletiondir = $(datadir)/zsh/site-functions
zshcompletion_DATA = completions/_lspy
bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = completions/lspy.bash

EXTRA_DIST = .ci .clang-format .clang-tidy CONTRIBUTING.md LICENSE NEWS README.md SECURITY.md \
	autogen.sh bench/. completions docs examples scripts \
	tests/accuracy tests/arm64 tests/conftest.py tests/e2e \
	tests/fuzz/host_core.py tests/fuzz/requests.rb \
	tests/fuzz/parked.rb tests/fuzz/traced.lua tests/pytest.ini \
	tests/released tests/targets tests/unit/explored.h tests/unit/unit.h

# A tarball has no repository, so it carries its commit in a file.
commit = $$(cat $(top_srcdir)/.commit 2>/dev/null || \
	git --git-dir=$(top_srcdir)/.git rev-parse --short HEAD 2>/dev/null || echo unknown)

commit.h: FORCE
	@line="#define LSPY_COMMIT \"$(commit)\""; \
		test "$$line" = "$$(cat $@ 2>/dev/null)" || echo "$$line" >$@
FORCE:
src/main.$(OBJEXT): commit.h
DISTCLEANFILES = commit.h

dist-hook:
	echo "$(commit)" >$(distdir)/.commit
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# Everything but main(), so that unit tests can link it.
noinst_LIBRARIES = liblspy.a
liblspy_a_SOURCES =

LDADD = liblspy.a -lcmocka
TESTS = $(check_PROGRAMS)
check_PROGRAMS =

# Each folder lists its own files and unit tests.
include base/sources.am
include extract/sources.am
include formats/sources.am
include remote/sources.am
include remote/heap/sources.am
include remote/hosts/sources.am
include remote/lua/sources.am
include remote/luajit/sources.am
include remote/native/sources.am
include remote/observe/sources.am
include remote/process/sources.am
include remote/puc/sources.am
include remote/ruby/sources.am
include remote/sample/sources.am
include remote/target/sources.am
include src/child/sources.am
include src/cli/sources.am
include src/commands/sources.am
include src/export/sources.am
include src/policy/sources.am
include src/sampling/sources.am
include src/snapshots/sources.am
include src/symbols/sources.am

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

# `make accuracy ONLY='ruby and split'` runs the tests that pytest's -k selects.
accuracy: lspy$(EXEEXT)
	$(top_srcdir)/scripts/install-deps all
	LSPY=$(abs_builddir)/lspy$(EXEEXT) /usr/bin/python3 -m pytest --all -q -rfEP -k '$(ONLY)' \
		$(top_srcdir)/tests/accuracy
.PHONY: accuracy bench
