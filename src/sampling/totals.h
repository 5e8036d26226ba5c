/* totals.h - how a session went, in words. */
#pragma once

#include "src/sampling/session.h"

int64_t totals_samples(const struct session *session);

/* The same lines, as the profile's comments and as lspy's closing lines. */
void totals_comment(const struct session *session, struct profile *profile);
void totals_say(const struct session *session);

/* Explains why there is no sample at all.  Returns false. */
bool totals_explain_empty(const struct session *session, struct err *err);
