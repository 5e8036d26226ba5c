/* raw.h - between capture.c and raw.c. */
#pragma once

#include "remote/sample/source.h"

/* Called after the release.  Walks the copy, if one was made.  False if that walk missed. */
bool raw_finish_walk(struct capture *capture);
