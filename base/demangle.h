/* demangle.h - C++ and Rust symbols as people write them. */
#pragma once

/* From malloc, without parameter types.  NULL if `symbol` is not mangled. */
char *demangle(const char *symbol);
