/* replay.c - the whole capture, fed with saved moments in place of a process.
 *
 * Usage: replay CORE... <SCRIPT
 *
 * The core files are moments of one process, numbered from 0.  Each line of the script is one
 * capture of its main thread, and each word says what the next raw sample finds.  The last word
 * stands for all further ones.
 *
 *	2       the process is at moment 2
 *	2>3     it is at moment 2 while it is held, and at moment 3 from the release on
 *	2!      as 2, but the thread's pc is at no mapping
 *	moved   the thread has gone to sleep or has exited
 *
 * For each capture it prints a line of JSON. */
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "remote/sample/source.h"
#include "remote/target/core.h"

enum {
	DEPTH_MAX = 4096,
	MOVES_MAX = 3,
	WILD_PC = 0x10000,
	DECIMAL = 10,
	EXIT_USAGE = 2,
};

struct replay {
	struct source source;
	struct memory memory;
	VEC(struct core *) moments;
	struct core *now;
	size_t reads;

	const char *word; /* of the script's line */
	json_t *takes;
};

static size_t read_now(struct memory *memory, const struct memory_span *spans, size_t count)
{
	struct replay *replay = CONTAINER_OF(memory, struct replay, memory);

	replay->reads++;
	return replay->now->memory.read(&replay->now->memory, spans, count);
}

/* Returns what follows the moment's number. */
static const char *go_to_moment(struct replay *replay, const char *text)
{
	char *rest;
	size_t moment = strtoul(text, &rest, DECIMAL);

	if (rest == text || moment >= replay->moments.count) {
		fprintf(stderr, "no such moment: %s\n", text);
		exit(EXIT_USAGE);
	}
	replay->now = replay->moments.items[moment];
	return rest;
}

static enum capture_result take(struct source *source, struct capture *capture)
{
	struct replay *replay = CONTAINER_OF(source, struct replay, source);
	const char *word = replay->word;
	const char *space = strchr(word, ' ');

	if (space)
		replay->word = space + 1;
	if (word[0] == 'm') {
		json_array_append_new(replay->takes, json_pack("{s:s}", "walk", "none"));
		return CAPTURE_MOVED;
	}

	const char *rest = go_to_moment(replay, word);
	struct thread_state state = replay->now->threads.items[0].state;

	if (*rest == '!')
		state.regs.pc = WILD_PC;
	replay->reads = 0;
	capture_held(capture, &state);

	const char *walk = capture->capturer->walk.in.view == VIEW_COPY ? "copy" : "held";
	json_array_append_new(replay->takes, json_pack("{s:s, s:i, s:i}", "walk", walk, "moment",
						       (int)strtol(word, NULL, DECIMAL), "reads",
						       (int)replay->reads));
	if (*rest == '>')
		go_to_moment(replay, rest + 1);
	return CAPTURE_DONE;
}

static json_t *describe_stack(const struct stack *stack)
{
	json_t *frames = json_array();

	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct frame *frame = &stack->frames.items[i];

		json_array_append_new(frames, json_pack("{s:s, s:s?, s:i, s:I}", "name",
							frame->function->name, "file",
							frame->function->file, "line", frame->line,
							"address", (json_int_t)frame->address));
	}
	return frames;
}

static void run_script(struct replay *replay, struct target *target)
{
	struct capturer capturer;
	struct thread thread;
	char line[LINE_MAX];

	capturer_init(&capturer, &(struct capture_options){ DEPTH_MAX, .filter = FRAMES_ALL });
	thread_init(&thread, target->pid, target->pid);
	thread.inner_tid = target->pid;
	while (fgets(line, sizeof line, stdin)) {
		replay->word = line;
		replay->takes = json_array();

		enum capture_result result =
			capture_from(&capturer, target, &thread, &replay->source);
		json_t *frames = result == CAPTURE_DONE ? describe_stack(&capturer.stack) : NULL;
		json_t *outcome =
			json_pack("{s:o, s:o?}", "takes", replay->takes, "frames", frames);

		json_dumpf(outcome, stdout, 0);
		putchar('\n');
		json_decref(outcome);
	}
	thread_deinit(&thread);
	capturer_deinit(&capturer);
}

int main(int argc, char **argv)
{
	struct replay replay = {
		.source = { .take = take, .runs = true, .moves_max = MOVES_MAX },
		.memory.read = read_now,
	};
	struct catalog catalog;
	struct target target;
	struct err err = { 0 };

	if (argc < 2)
		return EXIT_USAGE;
	catalog_init(&catalog);
	for (int i = 1; i < argc; i++) {
		struct core *core = core_open(argv[i], &err);

		if (!core) {
			fprintf(stderr, "%s\n", err.cause);
			exit(EXIT_USAGE);
		}
		core->space = &target.space;
		*VEC_PUSH(replay.moments) = core;
	}

	/* The heap and the stack only grow, so the last moment's mappings serve for all. */
	const struct core *last = replay.moments.items[replay.moments.count - 1];
	replay.now = replay.moments.items[0];
	target_init_fixed(&target, &catalog, last->pid, &replay.memory, &last->maps, "");
	/* Or an address with no code would be taken for a crash, and not for code that is new. */
	target.space.live = &target.live;
	run_script(&replay, &target);

	target_deinit(&target);
	for (size_t i = 0; i < replay.moments.count; i++)
		core_destroy(replay.moments.items[i]);
	free(replay.moments.items);
	catalog_deinit(&catalog);
	return 0;
}
