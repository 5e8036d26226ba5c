AC_INIT([lspy], [0.3.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/main.c])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])
AC_PROG_CC
: ${AR_FLAGS=cr} ${ARFLAGS=cr}
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB

dnl LSPY_MISSING(what, Debian package, Fedora package)
AC_DEFUN([LSPY_MISSING], [AC_MSG_ERROR([$1 is missing.
  Debian, Ubuntu: apt-get install $2
  Fedora:         dnf install $3])])

dnl LSPY_LIBRARY(library, function, header, Debian package, Fedora package)
AC_DEFUN([LSPY_LIBRARY], [
  AC_CHECK_HEADER([$3], [], [LSPY_MISSING([$3], [$4], [$5])])
  AC_CHECK_LIB([$1], [$2], [LIBS="-l$1 $LIBS"], [LSPY_MISSING([lib$1], [$4], [$5])])])

AC_ARG_ENABLE([static-binary],
  [AS_HELP_STRING([--enable-static-binary], [link one file that runs in any container])])
AS_IF([test "$enable_static_binary" = yes], [
  LDFLAGS="-static $LDFLAGS"
  with_debuginfod=no
  dnl Static libelf and libdw need whichever of these they were built with.
  AC_CHECK_LIB([zstd], [ZSTD_decompress], [LIBS="-lzstd $LIBS"])
  AC_CHECK_LIB([bz2], [BZ2_bzDecompress], [LIBS="-lbz2 $LIBS"])])

AC_SEARCH_LIBS([timer_create], [rt])
AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([log], [m])
LSPY_LIBRARY([z], [deflate], [zlib.h], [zlib1g-dev], [zlib-devel])
LSPY_LIBRARY([lzma], [lzma_code], [lzma.h], [liblzma-dev], [xz-devel])
LSPY_LIBRARY([elf], [elf_memory], [gelf.h], [libelf-dev], [elfutils-libelf-devel])
LSPY_LIBRARY([dw], [dwarf_getcfi_elf], [elfutils/libdw.h], [libdw-dev], [elfutils-devel])
LIBS="-lunwind-generic -lunwind $LIBS"
LSPY_LIBRARY([unwind-ptrace], [_UPT_create], [libunwind-ptrace.h], [libunwind-dev], [libunwind-devel])
LSPY_LIBRARY([capstone], [cs_open], [capstone/capstone.h], [libcapstone-dev], [capstone-devel])
dnl Version 6 renames all that belongs to arm64.
AC_MSG_CHECKING([the version of capstone])
AC_COMPUTE_INT([capstone_major], [CS_API_MAJOR], [#include <capstone/capstone.h>], [capstone_major=unknown])
AC_COMPUTE_INT([capstone_minor], [CS_API_MINOR], [#include <capstone/capstone.h>], [capstone_minor=0])
AC_MSG_RESULT([$capstone_major.$capstone_minor])
AS_CASE([$capstone_major], [4|5], [], [AC_MSG_ERROR([capstone is version $capstone_major.$capstone_minor, and lspy needs 4 or 5.
  Install one of those, and name its folders in CPPFLAGS and LDFLAGS.])])
LSPY_LIBRARY([protobuf-c], [protobuf_c_message_pack], [protobuf-c/protobuf-c.h], [libprotobuf-c-dev], [protobuf-c-devel])
LSPY_LIBRARY([jansson], [json_dumpf], [jansson.h], [libjansson-dev], [jansson-devel])
LSPY_LIBRARY([unistring], [u16_to_u8], [unistr.h], [libunistring-dev], [libunistring-devel])
AC_CHECK_HEADERS([libiberty/demangle.h demangle.h], [break])
AC_CHECK_LIB([iberty], [cplus_demangle], [LIBS="-liberty $LIBS"], [LSPY_MISSING([libiberty], [libiberty-dev], [binutils-devel])])
AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [LSPY_MISSING([protoc-c], [protobuf-c-compiler], [protobuf-c-compiler])])

AC_ARG_WITH([debuginfod], [AS_HELP_STRING([--without-debuginfod], [never download debug files])], [], [with_debuginfod=check])
AS_IF([test "$with_debuginfod" != no],
  [AC_CHECK_HEADER([elfutils/debuginfod.h], [
    AC_SEARCH_LIBS([dlopen], [dl])
    AC_DEFINE([HAVE_DEBUGINFOD], [1], [Whether debug files can be downloaded])])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
