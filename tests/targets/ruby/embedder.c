/* Loads libruby only when told to, and runs it in a thread other than the main one. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#define RUBY(name) ((unsigned long (*)(const void *))dlsym(library, name))

__attribute__((noinline)) void *embedder_run(void *path)
{
	void *library = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);

	if (!library)
		return NULL;
	RUBY("ruby_init_stack")(&library);
	RUBY("ruby_init")(NULL);
	RUBY("rb_eval_string")("def embedded; i = 0; i += 1 while true; end; embedded");
	return library;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	puts("ready");
	fflush(stdout);
	if (argc != 2 || getchar() == EOF || pthread_create(&thread, NULL, embedder_run, argv[1]))
		return 1;
	return pthread_join(thread, NULL);
}
