/* routes.h - the pattern of a Rack request's route, which unlike its path holds nothing of a user.
 */
#pragma once

#include "remote/hosts/framework.h"

/* With --paths, sets the path to the pattern that Rails keeps in `env` from version 7.1. */
void routes_label_rails(struct ruby_vm *vm, const struct walk *walk, uint64_t env,
			struct labels *labels);
