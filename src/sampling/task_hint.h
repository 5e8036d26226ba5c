/* task_hint.h - whether a wall-time profile would have said more with --tasks. */
#pragma once

#include "formats/profile.h"
#include "remote/target/catalog.h"

/* True if a target has a VM, and most of the time is a wait for events. */
bool task_hint_is_due(const struct profile *profile, const struct catalog *catalog);
