/* state.c - finding the lua_State that a frame of luaV_execute is running.
 *
 * No global leads to it.  But the loop needs it all the time, so it is in one
 * of that frame's registers or stack slots, and nearly always in the same one. */
#include <sys/param.h>

#include "remote/puc/vm.h"

enum {
	FRAME_WORDS_MAX = 256
};

static uint32_t frame_words(const struct walk *walk, size_t index)
{
	const struct native_frame *frame = &walk->native.items[index];

	return index + 1 < walk->native.count
		       ? (uint32_t)MIN((frame[1].sp - frame->sp) / sizeof(addr_t), FRAME_WORDS_MAX)
		       : 0;
}

static addr_t read_place(const struct walk *walk, size_t index, struct puc_place place)
{
	const struct native_frame *frame = &walk->native.items[index];
	addr_t value;

	if (place.on_stack)
		return mem_pointer(walk->in.memory, frame->sp + place.number * WORD);
	return walk->in.space->cpu->callee_saved >> place.number & 1 &&
			       regs_get(&frame->regs, place.number, &value)
		       ? value
		       : 0;
}

/* Registers, then stack slots.  False after the last. */
static bool next_place(const struct walk *walk, size_t index, struct puc_place *place)
{
	place->number += place->known;
	place->known = true;
	if (!place->on_stack && place->number == REG_COUNT)
		*place = (struct puc_place){ .known = true, .on_stack = true };
	return !place->on_stack || place->number < frame_words(walk, index);
}

bool puc_frame_holds(const struct walk *walk, size_t index, addr_t value)
{
	for (struct puc_place place = { 0 }; next_place(walk, index, &place);)
		if (read_place(walk, index, place) == value)
			return true;
	return false;
}

/* A state that has calls which this walk has not yet accounted for. */
static bool is_busy_state(const struct puc *puc, const struct walk *walk, addr_t address)
{
	struct puc_heap heap = puc_heap_in(puc, walk->in.memory);

	for (size_t i = 0; i < puc->cursors.count; i++)
		if (puc->cursors.items[i].state == address)
			return puc->cursors.items[i].call;

	/* Most candidates are no pointers at all, and reading each would cost a system call. */
	const struct mapping *mapping = space_mapping_at(walk->in.space, address);
	if (mapping ? !mapping->writable : address >> 48 || address < UINT16_MAX)
		return false;
	return puc_registry(heap, address) && puc_first_call(heap, address);
}

static addr_t search_frame(const struct puc *puc, const struct walk *walk, size_t index,
			   struct puc_place *place)
{
	while (next_place(walk, index, place))
		if (is_busy_state(puc, walk, read_place(walk, index, *place)))
			return read_place(walk, index, *place);
	return 0;
}

addr_t puc_find_state(struct puc *puc, const struct walk *walk, size_t execute)
{
	const struct native_frame *frame = &walk->native.items[execute];
	struct puc_place place = { 0 };
	addr_t state = puc->home.known ? read_place(walk, execute, puc->home) : 0;

	if (is_busy_state(puc, walk, state))
		return state;
	/* In a prologue or an epilogue, a register may hold the state of the resumer. */
	if (frame->interrupted && puc->home.known && puc->home_doubts++ < 3)
		return 0;

	puc->home_doubts = 0;
	state = search_frame(puc, walk, execute, &place);
	if (state && puc_knows_registers(walk, frame))
		puc->home = place;
	return state;
}
