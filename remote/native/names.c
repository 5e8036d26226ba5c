#include "remote/native/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/demangle.h"
#include "extract/elf/cfi.h"

enum {
	CACHED_NAMES_MAX = 16384,
	ENTRY_CODE_SIZE = 64,
	MANGLED_LENGTH_MAX = 2048,
};

struct native_names {
	struct cache by_address;
};

static void release_name(void *record)
{
	free(((struct native_name *)record)->sources);
}

void native_names_destroy(struct native_names *names)
{
	cache_clear(&names->by_address);
	free(names);
}

/* Without parameters, as other profilers show them. */
static struct function *intern_symbol(struct functions *functions, const char *symbol,
				      const char *file)
{
	AUTO(free) char *bare = xasprintf("%.*s", MANGLED_LENGTH_MAX, symbol);

	bare[strcspn(bare, "@")] = '\0'; /* a symbol version */

	AUTO(free)
	char *demangled = demangle(bare);
	return functions_intern(functions, &(struct function){
						   .kind = FUNCTION_NATIVE,
						   .name = demangled ? demangled : bare,
						   .mangled = demangled ? bare : NULL,
						   .file = file,
					   });
}

/* Stripping removes the name of the entry point, which is _start by convention. */
static bool is_entry_code(struct image *image, addr_t address)
{
	struct addr_range function;

	if (!image_entry(image) || address - image_entry(image) >= ENTRY_CODE_SIZE)
		return false;
	return !cfi_function_at(image, address, &function) ||
	       (function.start == image_entry(image) &&
		cfi_rule_at(image, address)->kind == CFI_ROOT);
}

static const char *find_symbol(struct image *image, addr_t address, addr_t function_start)
{
	struct symbol symbol;

	if (image_symbol_at(image, address, &symbol))
		return symbol.name;
	/* Hand-written assembly often has no size. */
	if (image_symbol_at(image, function_start, &symbol) && !symbol.size)
		return symbol.name;
	return is_entry_code(image, address) ? "_start" : NULL;
}

static void look_up(struct catalog *catalog, struct image *image, addr_t address,
		    struct native_name *name)
{
	struct addr_range function = { address, address };

	cfi_function_at(image, address, &function);

	const char *symbol = find_symbol(image, address, function.start);
	name->has_symbol = symbol;
	name->count = 1;
	name->sources = xcalloc(1, sizeof *name->sources);
	if (symbol) {
		name->sources->function = intern_symbol(catalog->functions, symbol, NULL);
	} else {
		AUTO(free)
		char *place =
			xasprintf("%s+0x%" PRIx64, basename(image_path(image)), function.start);

		name->sources->function = functions_intern(
			catalog->functions,
			&(struct function){ .kind = FUNCTION_NATIVE, .name = place });
	}
}

const struct native_name *native_name_at(struct catalog *catalog, const struct module *module,
					 const char *root, addr_t address)
{
	struct binary *binary = module->binary;
	addr_t file_address = address - module->bias;

	(void)root;
	if (!binary->names) {
		binary->names = xcalloc(1, sizeof *binary->names);
		binary->names->by_address =
			CACHE_OF(struct native_name, CACHED_NAMES_MAX, release_name);
	}

	struct native_name *name = cache_get(&binary->names->by_address, ~file_address);
	if (!name) {
		name = cache_put(&binary->names->by_address, ~file_address);
		look_up(catalog, binary->image, file_address, name);
	}
	return name;
}
