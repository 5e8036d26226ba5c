/* neovim.c - whether the editor is listening for keys.
 *
 * Its libuv loop does not tell: Vimscript, regular expressions, system() and vim.wait() all keep
 * that turning while the editor is deaf.  It listens only in the function that reads input. */
#include <string.h>

#include "remote/hosts/loop.h"

enum {
	/* The editor's own frames between its loop and libuv's, when it waits for a key. */
	WAITING_FRAMES_MAX = 4,
};

/* The compiler's clones have suffixes, such as ".constprop.0". */
static const char *const input_functions[] = { "input_get", "os_inchar", "inchar" };

struct neovim {
	struct host host;
	const struct module *program;
	struct addr_range loop;
};

static enum extract_result attach(struct host *host, struct err *err)
{
	struct neovim *neovim = CONTAINER_OF(host, struct neovim, host);
	addr_t address;

	(void)err;
	neovim->program = host_find_symbol(host, "nvim_command", &address);
	neovim->loop = host_find_function(host, "state_enter");
	return neovim->program && neovim->loop.start ? EXTRACT_DONE : EXTRACT_ABSENT;
}

static bool reads_input(const struct native_frame *frame)
{
	struct symbol symbol;

	if (!image_symbol_at(frame->module->image,
			     native_frame_address(frame) - frame->module->bias, &symbol))
		return false;

	size_t length = strcspn(symbol.name, ".");
	for (size_t i = 0; i < ARRAY_SIZE(input_functions); i++)
		if (length == strlen(input_functions[i]) &&
		    !memcmp(symbol.name, input_functions[i], length))
			return true;
	return false;
}

/* Lua that asks for a key waits for the user.  Lua that is called during that wait does not. */
static size_t innermost_lua(const struct walk *walk)
{
	size_t innermost = NO_FRAME;

	for (size_t i = 0; i < walk->runs.count; i++)
		if (walk->runs.items[i].count && walk->runs.items[i].anchor < innermost)
			innermost = walk->runs.items[i].anchor;
	return innermost;
}

static bool is_deaf(const struct neovim *neovim, const struct walk *walk)
{
	size_t lua = innermost_lua(walk), own_frames = 0;

	for (size_t i = 0; i < walk->native.count && i < lua; i++) {
		const struct native_frame *frame = &walk->native.items[i];

		if (frame->module != neovim->program)
			continue;
		if (reads_input(frame))
			return false;
		/* In a stripped binary a clone has no name, but no other wait is this shallow. */
		if (range_contains(neovim->loop, native_frame_address(frame)))
			return !walk->in.asleep || own_frames > WAITING_FRAMES_MAX;
		own_frames++;
	}
	/* The process that only draws the screen has neither that loop nor Lua. */
	return lua != NO_FRAME;
}

static void walk_host(struct host *host, struct walk *walk)
{
	if (loop_begin_turn(walk) && is_deaf(CONTAINER_OF(host, struct neovim, host), walk))
		loop_set_busy(walk, NO_FRAME);
}

const struct host_kind neovim_host = {
	.name = "Neovim",
	.runtime = &luajit_runtime,
	.size = sizeof(struct neovim),
	.attach = attach,
	.walk = walk_host,
	.has_loop = true,
	.needs_no_vm = true,
};
