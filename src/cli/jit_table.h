/* jit_table.h - what `lspy jit` prints. */
#pragma once

#include <stdio.h>

#include "remote/luajit/survey/findings.h"

void jit_table_write(FILE *out, const char *program, const struct lj_findings *findings);
void jit_table_write_json(FILE *out, const struct lj_findings *findings);
