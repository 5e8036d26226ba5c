#include "remote/runtime.h"

const struct runtime *const runtimes[] = { &luajit_runtime, &lua_runtime, &ruby_runtime, NULL };

void runtimes_examine(struct catalog *catalog, struct binary *binary)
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
			*VEC_PUSH(binary->runtimes) =
				(struct found_runtime){ *runtime, layout, NULL };
		else if (result == EXTRACT_FAILED)
			notices_add(&catalog->notices, "%s: %s; its %s frames will be missing",
				    image_path(binary->image), err.cause, (*runtime)->name);
	}
}
