/* label.h - taking apart the labels that Ruby gives to code, such as "block in total". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes with no NUL behind them. */
struct label {
	const char *bytes;
	size_t size;
};

/* What follows "block in ", "rescue in " and the like. */
struct label ruby_label_base(struct label label);

/* The top level of a file or the body of a class: many files have one of the same label. */
bool ruby_label_is_body(struct label base);

/* What Ruby 3.4 and later call evaluated code. */
bool ruby_label_is_compiled(struct label base);

/* A method that Rails or Tilt has made of a template, under a name that differs in each process. */
bool ruby_label_is_template(struct label base);

/* Takes addresses and hashes out of a name, in place, and returns its new size. */
size_t ruby_label_drop_ids(char *name, size_t size);
