/* probe.h - completing and checking the layout against the live VM. */
#pragma once

#include "remote/ruby/vm.h"

enum vm_readiness ruby_probe_vm(struct ruby_vm *vm, struct err *err);
