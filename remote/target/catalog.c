#include "remote/target/catalog.h"

#include "base/guard.h"

void catalog_init(struct catalog *catalog)
{
	*catalog = (struct catalog){
		.functions = functions_create(),
		.binaries = { .notices = &catalog->notices },
	};
}

void catalog_deinit(struct catalog *catalog)
{
	binaries_deinit(&catalog->binaries);
	functions_destroy(catalog->functions);
	notices_deinit(&catalog->notices);
	free(catalog->debug_dirs.items);
}

void catalog_forget_functions(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->binaries.all.count; i++) {
		struct binary *binary = catalog->binaries.all.items[i];

		if (binary->names)
			catalog->binaries.forget_names(TAKE(binary->names));
	}
	functions_destroy(catalog->functions);
	catalog->functions = functions_create();
}
