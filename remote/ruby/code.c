#include "remote/ruby/code.h"

#include <string.h>

#include "remote/ruby/jit.h"

addr_t ruby_code_symbol(const struct ruby_vm *vm, const char *name)
{
	const struct module *module = vm->base.module;
	struct symbol symbol;

	return image_find_symbol(module->image, name, &symbol) ? module->bias + symbol.address : 0;
}

addr_t ruby_code_bind(const struct ruby_vm *vm, const struct module *module,
		      const struct relocation *relocation, addr_t value)
{
	bool is_call =
		relocation->type == R_X86_64_JUMP_SLOT || relocation->type == R_AARCH64_JUMP_SLOT;

	if (!is_call || !relocation->symbol || !range_contains(module->range, value))
		return value;
	if (relocation->defined)
		return module->bias + relocation->value;
	return module == vm->base.module ? 0 : ruby_code_symbol(vm, relocation->symbol);
}

static const struct module *module_at(const struct vm *vm, addr_t address)
{
	if (range_contains(vm->module->range, address))
		return vm->module;

	const struct mapping *mapping = space_mapping_at(vm->space, address);
	return mapping ? mapping->module : NULL;
}

/* From the files, which costs no system call and works for cores that lack the code. */
static bool read_code(struct memory *memory, struct memory_span span)
{
	const struct vm *vm = &CONTAINER_OF(memory, struct ruby_vm, code)->base;

	if (ruby_jit_may_hold(vm->space, span.address))
		return mem_read(vm->space->memory, span.address, span.buffer, span.size);

	const struct module *module = module_at(vm, span.address);
	return module && mem_read(image_memory(module->image), span.address - module->bias,
				  span.buffer, span.size);
}

static bool read_datum(struct memory *memory, struct memory_span span)
{
	struct ruby_vm *vm = CONTAINER_OF(memory, struct ruby_vm, data);
	const struct module *module = vm->base.module;
	struct relocation relocation;
	addr_t word;

	if (!mem_read(vm->recent, span.address, span.buffer, span.size))
		return read_code(&vm->code, span);
	if (span.size == WORD && range_contains(module->range, span.address) &&
	    image_relocation_at(module->image, span.address - module->bias, &relocation)) {
		memcpy(&word, span.buffer, WORD);
		word = ruby_code_bind(vm, module, &relocation, word);
		memcpy(span.buffer, &word, WORD);
	}
	return true;
}

void ruby_code_init(struct ruby_vm *vm)
{
	vm->code = (struct memory){ mem_read_each, .read_one = read_code };
	vm->data = (struct memory){ mem_read_each, .read_one = read_datum };
}
