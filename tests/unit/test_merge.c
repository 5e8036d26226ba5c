/* Placing runs of script frames among native frames. */
#include "tests/unit/unit.h"

#include "remote/sample/merge.h"

static struct walk walk;
static struct merged merged;

static void given_natives(size_t count)
{
	walk_reset(&walk);
	walk.in.max_depth = 1000;
	while (count--)
		(void)VEC_PUSH(walk.native);
}

static void given_run(size_t anchor, size_t frames)
{
	walk_add_run(&walk, NULL, anchor, VM_INTERPRETER);
	while (frames--)
		walk_add_frame(&walk, (struct script_frame){ 0 });
}

/* Native frames as digits and script frames as letters, leaf first. */
static void assert_merges_to(const char *wanted, enum walk_status status)
{
	char shown[64] = "";

	merge(&walk, &merged);
	for (size_t i = 0; i < merged.frames.count; i++)
		shown[i] = (char)((merged.frames.items[i].run ? 'a' : '0') +
				  merged.frames.items[i].index);
	assert_string_equal(shown, wanted);
	assert_int_equal(merged.status, status);
}

static void test_two_runtimes_interleave(void **state)
{
	(void)state;
	given_natives(6);
	given_run(1, 2);
	given_run(4, 1);
	given_run(ANCHOR_ROOT, 1);
	given_run(3, 1);
	assert_merges_to("0ab12e3c45d", WALK_OK);
}

static void test_a_gap_cuts_the_stack(void **state)
{
	(void)state;
	given_natives(4);
	given_run(1, 2);
	walk.script_status = WALK_STALE_OBJECT;
	assert_merges_to("0ab", WALK_STALE_OBJECT);
}

static void test_a_failed_merge_keeps_both_halves(void **state)
{
	(void)state;
	given_natives(3);
	given_run(ANCHOR_LOST, 2);
	assert_merges_to("012ab", WALK_MERGE_FAILED);
}

static void test_every_frame_appears_once_below_its_anchor(void **state)
{
	uint64_t dice = 1;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		size_t natives = 0, scripts = 0;
		const struct merged_frame *previous = NULL;

		given_natives(1 + roll(&dice, 12));
		for (uint64_t runs = roll(&dice, 6); runs; runs--)
			given_run(roll(&dice, walk.native.count), roll(&dice, 4));
		merge(&walk, &merged);
		for (size_t i = 0; i < merged.frames.count; i++) {
			const struct merged_frame *frame = &merged.frames.items[i];

			assert_int_equal(frame->run ? frame->run->anchor : frame->index, natives);
			if (frame->run && previous && previous->run)
				assert_true(previous->index < frame->index);
			natives += !frame->run;
			scripts += frame->run != NULL;
			previous = frame;
		}
		assert_int_equal(natives, walk.native.count);
		assert_int_equal(scripts, walk.script.count);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_two_runtimes_interleave),
		cmocka_unit_test(test_a_gap_cuts_the_stack),
		cmocka_unit_test(test_a_failed_merge_keeps_both_halves),
		cmocka_unit_test(test_every_frame_appears_once_below_its_anchor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
