/* sql.h - an SQL statement without its literals.
 *
 * The dialect is not known, and PostgreSQL, MySQL and SQLite differ on where a string or a comment
 * ends.  So only what is safe in all of them is copied, and the text ends in "..." at the first
 * place where they disagree. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct sql_source {
	const char *text;
	size_t length;
	bool is_cut;           /* The statement goes on behind the text. */
	bool quotes_are_names; /* MySQL and SQLite may take "this" for a string.  PostgreSQL never.
				*/
};

/* Writes a string of at most `size` bytes, which must be 8 or more.  Each literal, and each list of
 * them, becomes one "?".  Of a statement that neither reads nor writes rows, only the verb stays.
 */
void sql_mask(char *masked, size_t size, const struct sql_source *source);
