#include "remote/target/program.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"

#define READING_BACKOFF ((struct backoff_rule){ 10 * NS_PER_MS, 2, 5 * NS_PER_SECOND })

enum {
	COMMAND_LINE_MAX = 4096,
	KERNELS_NAME_MAX = 15,
};

/* The words of a command line, each with its NUL. */
struct command_line {
	char words[COMMAND_LINE_MAX];
	const char *end;
};

static void read_command_line(pid_t tid, struct command_line *line)
{
	AUTO(close) int fd = proc_open("%d/cmdline", tid);
	ssize_t size = fd < 0 ? 0 : read(fd, line->words, sizeof line->words - 1);

	if (size < 0)
		size = 0;
	line->words[size] = '\0';
	line->end = line->words + size;
}

/* NULL behind the last.  A title is padded with empty words, so those are left out. */
static const char *next_word(const struct command_line *line, const char *word)
{
	word += strlen(word);
	while (word < line->end && !*word)
		word++;
	return word < line->end ? word : NULL;
}

static const struct module *module_of_file(const struct space *space, const char *path)
{
	AUTO(close) int fd = space_open_file(space, path);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return NULL;
	for (size_t i = 0; i < space->modules.count; i++)
		if (space->modules.items[i]->binary->inode == status.st_ino)
			return space->modules.items[i];
	return NULL;
}

static const struct module *executed_module(const struct space *space)
{
	AUTO(free) char *path = proc_read_link("%d/exe", space->tid);

	if (path)
		proc_cut_deleted(path);
	for (size_t i = 0; path && i < space->modules.count; i++)
		if (!strcmp(path, image_path(space->modules.items[i]->image)))
			return space->modules.items[i];
	return NULL;
}

/* glibc's and musl's are both called ld-*.so*. */
static bool is_loader(const char *name)
{
	return text_starts_with(name, "ld-") || text_starts_with(name, "ld.so");
}

/* In `ld.so [OPTION...] PROGRAM`, the first word that names a mapped binary.  NULL if none. */
static const char *loaded_program(const struct space *space, const struct command_line *line)
{
	for (const char *word = next_word(line, line->words); word; word = next_word(line, word)) {
		if (!strcmp(word, "--preload"))
			word = next_word(line, word);
		else if (module_of_file(space, word))
			return word;
		if (!word)
			break;
	}
	return NULL;
}

const struct module *program_module(const struct space *space)
{
	const struct module *executed = executed_module(space);
	struct command_line line;

	if (!executed || !is_loader(path_base(image_path(executed->image))))
		return executed;
	read_command_line(space->tid, &line);

	const char *program = loaded_program(space, &line);
	return program ? module_of_file(space, program) : executed;
}

static void set_text(char text[PROGRAM_NAME_SIZE], const char *from, size_t length)
{
	snprintf(text, PROGRAM_NAME_SIZE, "%.*s", (int)length, from);
}

static void read_name(struct program_names *names, const struct space *space,
		      const struct command_line *line, const char *kernels_name)
{
	const char *loaded = is_loader(kernels_name) ? loaded_program(space, line) : NULL;
	const char *name = path_base(loaded ? loaded : line->words);

	/* The kernel cuts a long name short. */
	if (loaded || (strlen(kernels_name) == KERNELS_NAME_MAX &&
		       !strncmp(name, kernels_name, KERNELS_NAME_MAX)))
		set_text(names->name, name, strcspn(name, " "));
	else
		set_text(names->name, kernels_name, strlen(kernels_name));
}

/* A title replaces the whole command line with one word.  Some repeat the options and paths that
 * were there, which may be secret. */
static void read_title(struct program_names *names, const struct command_line *line)
{
	const char *title = line->words;
	size_t length = 0;

	while (title[length] && !(title[length] == ' ' && strchr("-/ ", title[length + 1])))
		length++;

	bool is_path = strcspn(title, "/") < strcspn(title, " ");
	if (next_word(line, title) || is_path || title[0] == '-' || !strcmp(title, names->name))
		length = 0;

	/* Half a word could be half an address, which would no longer be known for one. */
	const char *last_space = memrchr(title, ' ', MIN(length, (size_t)PROGRAM_NAME_SIZE));
	if (length >= PROGRAM_NAME_SIZE && last_space)
		length = (size_t)(last_space - title);
	set_text(names->title, title, length);
}

void program_names_update(struct program_names *names, const struct space *space, int64_t now)
{
	struct command_line line;
	struct proc_stat stat;

	if (!backoff_is_due(&names->readings, now))
		return;
	backoff_postpone(&names->readings, READING_BACKOFF, now);
	read_command_line(space->tid, &line);

	/* A process that is ending has no command line. */
	if (line.end == line.words || !proc_read_stat(space->tid, &stat))
		return;
	read_name(names, space, &line, stat.name);
	read_title(names, &line);
}

/* The script in `ruby [OPTION...] SCRIPT` or `lua [OPTION...] SCRIPT`; NULL if there is none. */
static const char *script_of(const struct command_line *line, const char *program)
{
	if (!text_starts_with(program, "ruby") && !text_starts_with(program, "lua"))
		return NULL;
	for (const char *word = next_word(line, line->words); word; word = next_word(line, word)) {
		if (word[0] != '-')
			return word;

		/* After "-e CODE" or "-", the other words are arguments, which may be secret. */
		bool is_short = word[1] != '-';
		bool runs_code = word[1] == 'e' || word[strlen(word) - 1] == 'e';
		if (!word[1] || (is_short && runs_code))
			return NULL;

		bool has_value = is_short && !word[2] && strchr("CEIjlr", word[1]);
		if (has_value && !(word = next_word(line, word)))
			return NULL;
	}
	return NULL;
}

void program_identify(struct program_identity *identity, pid_t pid, const char *kernels_name)
{
	AUTO(free) char *executable = proc_read_link("%d/exe", pid);
	struct program_names names = { 0 };
	struct command_line line;

	*identity = (struct program_identity){ 0 };
	if (executable) {
		proc_cut_deleted(executable);
		set_text(identity->file, path_base(executable), PROGRAM_NAME_SIZE - 1);
	}
	read_command_line(pid, &line);
	set_text(names.name, kernels_name, strlen(kernels_name));
	read_title(&names, &line);
	if (*names.title) {
		snprintf(identity->title, sizeof identity->title, "%s", names.title);
		snprintf(identity->whole_title, sizeof identity->whole_title, "%.*s",
			 (int)sizeof identity->whole_title - 1, line.words);
		return;
	}

	AUTO(free) char *first = xasprintf("%.*s", (int)strcspn(line.words, " "), line.words);
	const char *program = *path_base(first) ? path_base(first) : kernels_name;
	const char *script = script_of(&line, program);
	snprintf(identity->title, sizeof identity->title, "%.*s%s%.*s", PROGRAM_NAME_SIZE - 1,
		 program, script ? " " : "", PROGRAM_NAME_SIZE - 1,
		 script ? path_base(script) : "");
}
