AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir)
AM_CFLAGS = -std=gnu11 -Wall -Wextra $(WERROR_CFLAGS)

bin_PROGRAMS = lspy
lspy_SOURCES = src/main.c
lspy_LDADD = liblspy.a

# Everything but main(), so that unit tests can link it.
noinst_LIBRARIES = liblspy.a
liblspy_a_SOURCES =
nodist_liblspy_a_SOURCES =

LDADD = liblspy.a -lcmocka
check_PROGRAMS =
TESTS = $(check_PROGRAMS)

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = tests/unit/unit.h autogen.sh LICENSE .clang-format .clang-tidy bench/. docs examples scripts tests/arm64 tests/e2e tests/targets

# `make bench ROWS=pause` runs some of it; bench/run.py lists the names.
bench: lspy$(EXEEXT)
	$(top_srcdir)/scripts/install-deps all
	LSPY=$(abs_builddir)/lspy$(EXEEXT) /usr/bin/python3 $(top_srcdir)/bench/run.py $(ROWS)
.PHONY: bench

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

include core.mk
include views.mk
include luajit.mk
include ruby.mk
