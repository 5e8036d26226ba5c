/* sentinel.h - a tiny second process, for three things that lspy cannot do itself.
 *
 * SIGSTOP cannot be put off.  If it catches lspy holding a thread, the sentinel
 * continues lspy, which lets go and then stops itself again.
 *
 * If lspy ends or is killed during a repair, the sentinel finishes that.
 *
 * A signal does not tell whether it was sent to lspy or to its whole process
 * group, which includes the command.  It was if the sentinel has it too.
 *
 * lspy has one sentinel.  If it cannot be started, lspy does without. */
#pragma once

#include "remote/process/repair.h"

enum sentinel_group {
	SENTINEL_APART,    /* a SIGSTOP to lspy's process group does not stop it */
	SENTINEL_IN_GROUP, /* as sentinel_got_signal() needs */
};

/* Only the first call does anything.  The tracer makes one, so no hold is without it. */
void sentinel_start(enum sentinel_group group);

/* Call just before lspy exits, since the sentinel is then waiting to take its repairs over. */
void sentinel_stop(void);

/* 0 if there is none. */
pid_t sentinel_pid(void);

/* Tells it of a child that has been reaped, which may have been the sentinel itself. */
void sentinel_note_reaped(pid_t child);

/* These make no system call, unless lspy was continued to let go of a thread and must now stop. */
void sentinel_hold_begins(void);
void sentinel_hold_is_over(void);
void sentinel_stop_again(void);

/* False if the thread is being repaired already, or too many are. */
bool sentinel_can_add_repair(pid_t tid);

/* Only if it can.  The repair lies in memory that the sentinel shares. */
struct repair *sentinel_add_repair(pid_t tid);

bool sentinel_got_signal(int signal);
