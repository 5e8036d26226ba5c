/* turn.h - which handler an event loop is running.
 *
 * A busy loop is never seen in its wait, and one pass of it can take long too.  Neither is a stall.
 * That needs one and the same call of a handler throughout, so a host says what tells calls apart.
 */
#pragma once

#include "base/cpu.h"

/* All zeroes is that of a thread that is no event loop, or whose stack does not say. */
struct turn {
	enum turn_state {
		TURN_UNKNOWN,
		TURN_IDLE, /* it waits for events, or is between two handlers */
		TURN_BUSY,
	} state;

	/* Of the frame that calls the handlers.  They stand still during one such call. */
	struct regs dispatcher;

	uint64_t handler; /* differs between handlers; 0 if the stack does not show it */
	uint64_t pass;    /* changes whenever the loop goes round, and perhaps more often */

	/* If it is not 0, it changes whenever the handler yields, and then outweighs `pass`. */
	uint64_t resumption;
};
