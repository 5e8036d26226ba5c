/* main.c - the entry points that libFuzzer calls.  scripts/fuzz builds and runs this.
 *
 * Usage: fuzzer --target=NAME [--file=PATH] [LIBFUZZER-ARGUMENT...] */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "tests/fuzz/damage.h"
#include "tests/fuzz/target.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static const struct fuzz_target *const targets[] = { &fuzz_profile, &fuzz_proc,   &fuzz_code,
						     &fuzz_elf,     &fuzz_layout, &fuzz_core,
						     &fuzz_cfi,     &fuzz_walk,   &fuzz_heap,
						     &fuzz_malloc,  &fuzz_sql };
static const struct fuzz_target *target;

uint8_t *fuzz_read_file(const char *path, size_t *size)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	assert(fd >= 0 && !fstat(fd, &status));
	*size = status.st_size;

	uint8_t *bytes = xmalloc(*size);
	assert(read(fd, bytes, *size) == status.st_size);
	return bytes;
}

/* libFuzzer leaves alone what starts with two dashes. */
static const char *option(char **words, const char *prefix)
{
	for (; *words; words++)
		if (!strncmp(*words, prefix, strlen(prefix)))
			return *words + strlen(prefix);
	return "";
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the signature. */
int LLVMFuzzerInitialize(int *count, char ***words)
{
	(void)count;
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		if (!strcmp(targets[i]->name, option(*words, "--target=")))
			target = targets[i];
	assert(target);
	if (target->load)
		target->load(option(*words, "--file="));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	target->run(bytes, size);
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
	return target->load ? damage_mutate(bytes, size, room, seed)
			    : LLVMFuzzerMutate(bytes, size, room);
}
