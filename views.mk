liblspy_a_SOURCES += \
	formats/calltree.c \
	formats/calltree.h \
	formats/folded.h \
	formats/folded_write.c \
	formats/format.c \
	formats/format.h \
	formats/pprof.h \
	formats/pprof_write.c \
	formats/profile.c \
	formats/profile.h \
	formats/table.c \
	formats/table.h \
	formats/view.c \
	formats/view.h \
	src/output.c \
	src/output.h

nodist_liblspy_a_SOURCES += formats/pprof.pb-c.c formats/pprof.pb-c.h
BUILT_SOURCES += formats/pprof.pb-c.c formats/pprof.pb-c.h
CLEANFILES += formats/pprof.pb-c.c formats/pprof.pb-c.h
EXTRA_DIST += formats/pprof.proto

formats/pprof.pb-c.c: formats/pprof.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. $(top_srcdir)/formats/pprof.proto
formats/pprof.pb-c.h: formats/pprof.pb-c.c

# A weak reference alone does not pull a command out of the archive.
lspy_LDFLAGS = `for c in record dump top report inspect doctor; do test ! -f $(top_srcdir)/src/$$c.c || echo -Wl,-u,$${c}_command; done`
