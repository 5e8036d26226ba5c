#!/bin/sh
# Generates ./configure in a git checkout.  A release tarball already has it.
set -e
cd "$(dirname "$0")"
if ! command -v autoreconf >/dev/null; then
	echo "autogen.sh: autoconf and automake are missing: run scripts/install-deps" >&2
	exit 1
fi
exec autoreconf --install
