#include "remote/hosts/native.h"

const struct module *host_find_symbol(const struct host *host, const char *name, addr_t *address)
{
	const struct space *space = host->vm->space;
	struct symbol symbol;

	for (size_t i = 0; i < space->modules.count; i++) {
		const struct module *module = space->modules.items[i];

		if (image_find_symbol(module->image, name, &symbol)) {
			*address = module->bias + symbol.address;
			return module;
		}
	}
	return NULL;
}

struct addr_range host_find_function(const struct host *host, const char *name)
{
	struct symbol symbol = { 0 };
	addr_t start = 0;
	const struct module *module = host_find_symbol(host, name, &start);

	if (module)
		image_find_symbol(module->image, name, &symbol);
	return (struct addr_range){ start, start + symbol.size };
}

bool host_extract(const struct host *host, const struct rule *rules, size_t count,
		  struct layout *layout, size_t required, struct err *err)
{
	for (const struct rule *rule = rules; rule < rules + count; rule++) {
		addr_t function;
		const struct module *module = host_find_symbol(host, rule->function, &function);
		AUTO(eval_destroy)
		struct eval *eval = module ? eval_create_for_image(module->image) : NULL;

		if (eval)
			rule_apply(rule, eval, module->image, layout);
	}
	for (size_t field = 0; field < required; field++)
		if (!layout_has(layout, field))
			return err_set(err, "cannot find %s in its code", layout->names[field]);
	return true;
}
