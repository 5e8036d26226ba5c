/* The binaries that are kept from one program to the next. */
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "remote/target/binaries.h"
#include "remote/target/live_memory.h"

/* This process's own, until it is gone as after an exec. */
struct fleeting_memory {
	struct memory memory;
	struct live_memory own;
	int reads_left;
};

static size_t read_while_there(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct fleeting_memory *fleeting = CONTAINER_OF(memory, struct fleeting_memory, memory);

	if (!fleeting->reads_left)
		return 0;
	fleeting->reads_left--;
	return fleeting->own.memory.read(&fleeting->own.memory, spans, count);
}

static void test_an_exec_during_a_copy_does_not_spoil_the_next_programs_vdso(void **state)
{
	enum {
		READS_MAX = 16
	};
	static const char exported[] = "clock_gettime";
	const struct map_entry vdso = { .range.start = getauxval(AT_SYSINFO_EHDR),
					.name = "[vdso]" };
	const struct file_places places = { .root = "" };
	struct fleeting_memory fleeting = { .memory.read = read_while_there };

	(void)state;
	if (!vdso.range.start)
		skip();
	assert_true(live_memory_init(&fleeting.own, getpid(), true));
	for (int reads = 1; reads < READS_MAX; reads++) {
		struct binaries binaries = { 0 };

		fleeting.reads_left = reads;

		struct binary *first =
			binaries_acquire(&binaries, &fleeting.memory, &vdso, &places);
		if (first)
			binaries_release(&binaries, first);

		struct binary *next =
			binaries_acquire(&binaries, &fleeting.own.memory, &vdso, &places);
		assert_non_null(next);
		assert_true(image_find_constant(next->image, exported, strlen(exported)));
		binaries_release(&binaries, next);
		binaries_deinit(&binaries);
	}
	live_memory_deinit(&fleeting.own);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_exec_during_a_copy_does_not_spoil_the_next_programs_vdso),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
