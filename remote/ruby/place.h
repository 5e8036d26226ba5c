/* place.h - putting a fiber's frames between the native ones, once the thread runs again. */
#pragma once

#include "remote/ruby/vm.h"

void ruby_place_frames(struct ruby_vm *vm, struct memory *memory, struct walk *walk);
