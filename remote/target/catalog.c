#include "remote/target/catalog.h"

#include "remote/native/names.h"
#include "remote/runtime.h"

void catalog_init(struct catalog *catalog)
{
	*catalog = (struct catalog){
		.functions = functions_create(),
		.binaries = { .forget_names = native_names_destroy, .notices = &catalog->notices },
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
			native_names_destroy(TAKE(binary->names));
	}
	functions_destroy(catalog->functions);
	catalog->functions = functions_create();
}

void catalog_examine(struct catalog *catalog, struct binary *binary)
{
	if (binary->examined)
		return;
	binary->examined = true;

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
		struct layout layout = { .cpu = image_cpu(binary->image) };
		struct err err = { 0 };
		enum extract_result result = (*runtime)->extract(binary->image, &layout, &err);

		if (result == EXTRACT_DONE && err.cause[0])
			notices_add(&catalog->notices, "%s: %s", image_path(binary->image),
				    err.cause);
		if (result == EXTRACT_DONE)
			*VEC_PUSH(binary->runtimes) = (struct found_runtime){ *runtime, layout };
		else if (result == EXTRACT_FAILED)
			notices_add(&catalog->notices, "%s: %s; its %s frames will be missing",
				    image_path(binary->image), err.cause, (*runtime)->name);
	}
}
