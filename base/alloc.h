/* alloc.h - allocation that aborts when memory runs out, and growable arrays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void out_of_memory(void);

/* For whoever catches the abort. */
bool alloc_has_failed(void);

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *bytes, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
FILE *xopen_memstream(char **text, size_t *size) __attribute__((returns_nonnull));

/* A growable array.  All zeroes is an empty one; free(vec.items) releases it. */
#define VEC(type)                       \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

typedef VEC(const char *) text_list;

/* Returns `items` with room for `needed` elements.  What it adds is zeroed. */
void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
	__attribute__((returns_nonnull));

#define VEC_RESERVE(vec, needed)                           \
	((vec).items =                                     \
		 (vec).items && (needed) <= (vec).capacity \
			 ? (vec).items                     \
			 : vec_grow((vec).items, &(vec).capacity, (needed), sizeof(*(vec).items)))

/* Appends an element and returns its address, valid until the array next grows. */
#define VEC_PUSH(vec) (VEC_RESERVE(vec, (vec).count + 1), &(vec).items[(vec).count++])

/* As qsort() and bsearch(), which may not be given the NULL of an empty array. */
#define VEC_SORT(vec, compare) \
	((vec).count ? qsort((vec).items, (vec).count, sizeof *(vec).items, compare) : (void)0)
#define VEC_SEARCH(vec, key, compare) \
	((vec).count ? bsearch(key, (vec).items, (vec).count, sizeof *(vec).items, compare) : NULL)
