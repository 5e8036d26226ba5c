#include "base/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_bool is_noted;

bool interrupt_is_pending(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

void interrupt_note(void)
{
	is_noted = true;
}

bool interrupt_has_come(void)
{
	return is_noted || interrupt_is_pending();
}
