#include "remote/process/repair.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "base/clock.h"
#include "remote/process/syscalls.h"
#include "remote/process/task.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define IGNORED_BY_DEFAULT \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

/* The kernel lets go of a thread within this time of its tracer's last words. */
#define TRACER_ENDS_WITHIN_NS (2 * NS_PER_SECOND)

enum {
	RESTART_CODE_MIN = 512, /* ERESTARTSYS and the kernel's other errors of its own */
};

void repair_at_stop(const struct stop *stop, const struct thread_state *state)
{
	bool is_ours = stop->kind != STOP_JOB_CONTROL;

	/* A seccomp allow-list kills for restart_syscall, which the program itself never makes. */
	if (is_ours && state->awaits_restart_syscall && syscall_is_filtered(stop->tid))
		registers_avoid_restart_syscall(stop->tid);
}

void repair_at_release(const struct stop *stop, const struct thread_state *state)
{
	bool is_ours = stop->kind != STOP_JOB_CONTROL;

	/* It has only just entered the call, since it was seen running. */
	if (is_ours && state->result == -EINTR && syscall_needs_restart(state->syscall))
		registers_restart_syscall(stop->tid, state, stop->signal);
}

/* A traced thread is interrupted even by a signal that it ignores. */
static bool is_ignored(pid_t tid, int signal)
{
	struct task_signals signals;

	return task_read_signals(tid, &signals) &&
	       (signals.ignored | (IGNORED_BY_DEFAULT & ~signals.caught)) & SIGNAL_BIT(signal);
}

/* Whether the call would have returned here without lspy too. */
static bool is_real_interruption(const struct stop *stop)
{
	if (stop->kind == STOP_SIGNAL)
		return !is_ignored(stop->tid, stop->signal);
	return stop->kind != STOP_INTERRUPT && stop->kind != STOP_SYSCALL;
}

/* Another thread of lspy may take the report of the stop, so the thread itself is asked as well. */
static bool await_stop(struct stop *stop)
{
	*stop = (struct stop){ .tid = stop->tid };
	for (stop_ask(stop); stop->kind == STOP_NOT_YET && !stop->failed_call; stop_ask(stop)) {
		stop_poll(stop, true);
		if (stop->kind != STOP_NOT_YET)
			break;
	}
	return stop->kind != STOP_GONE && !stop->failed_call;
}

static bool resume(struct stop *stop)
{
	return !ptrace(PTRACE_SYSCALL, stop->tid, 0L, (long)stop->signal) && await_stop(stop);
}

static void put_stack_back(struct repair *repair)
{
	if (repair->rest.uses_scratch)
		stop_poke(repair->tid, transfer_scratch_address(&repair->transfer),
			  &repair->displaced, sizeof repair->displaced);
	repair->rest.uses_scratch = false;
}

/* Puts the thread in front of the call for the rest.  False if there is none. */
static bool aim_at_rest(struct repair *repair)
{
	addr_t scratch = transfer_scratch_address(&repair->transfer);
	struct transfer_rest rest;
	pid_t tid = repair->tid;

	put_stack_back(repair);
	if (!transfer_find_rest(tid, &repair->transfer, &rest))
		return false;
	if (rest.uses_scratch &&
	    !stop_peek(tid, scratch, &repair->displaced, sizeof repair->displaced))
		return false;
	repair->rest = rest;
	if (rest.uses_scratch && !stop_poke(tid, scratch, &rest.scratch, sizeof rest.scratch))
		return false;
	repair->is_running_rest = true;
	return registers_set_call(tid, &repair->transfer.cut, rest.arguments);
}

/* Whether more is to be moved.  A short result that no signal explains is the call's own: the end
 * of a file, a timeout or an error. */
static bool add_result(struct repair *repair, int64_t result, bool was_stopped)
{
	struct transfer *transfer = &repair->transfer;
	int64_t done_before = transfer->done;
	struct task_signals signals;

	/* First, or the sentinel could add it once more. */
	repair->is_running_rest = false;
	transfer_add(transfer, result);
	if (result <= 0)
		return result == -EINTR || result <= -RESTART_CODE_MIN;
	if (was_stopped || (task_read_signals(repair->tid, &signals) && signals.due))
		return true;
	return result == repair->rest.length && transfer->done != done_before;
}

/* Runs the thread into the call and out again.  False if it is not to go on. */
static bool run_rest(struct repair *repair, struct stop *stop)
{
	struct thread_state state;

	do {
		if (!resume(stop) || is_real_interruption(stop))
			return false;
	} while (stop->kind != STOP_SYSCALL);

	return resume(stop) && registers_read(stop->tid, &state) &&
	       add_result(repair, state.result, false);
}

static void finish_transfer(struct repair *repair, struct stop *stop, bool goes_on)
{
	/* Without this option, lspy's death at a system call's stop would leave a fatal SIGTRAP. */
	goes_on = goes_on && !is_real_interruption(stop) &&
		  !ptrace(PTRACE_SETOPTIONS, stop->tid, 0L, (long)PTRACE_O_TRACESYSGOOD);
	while (goes_on && aim_at_rest(repair))
		goes_on = run_rest(repair, stop);
	put_stack_back(repair);
	repair->is_running_rest = false;
	registers_set_result(stop->tid, &repair->transfer.cut, repair->transfer.result);
}

/* After lspy's death the call may have ended unseen, and the thread be anywhere. */
static bool is_still_in_rest(const struct repair *repair, const struct thread_state *state)
{
	const struct thread_state *cut = &repair->transfer.cut;
	uint8_t sp = cpu_of_host()->sp;
	bool is_at_call = cut->regs.pc - state->regs.pc <= REGISTERS_SYSCALL_SIZE;
	/* arm64 has the result in place of the first. */
	bool has_arguments = memcmp(&state->arguments[1], &repair->rest.arguments[1],
				    sizeof state->arguments - sizeof *state->arguments) == 0;

	return is_at_call && has_arguments && state->regs.value[sp] == cut->regs.value[sp];
}

static void repair_stopped(struct repair *repair, struct stop *stop)
{
	struct thread_state state;

	registers_read(stop->tid, &state);
	if (repair->is_running_rest && is_still_in_rest(repair, &state)) {
		bool has_returned = state.regs.pc == repair->transfer.cut.regs.pc;

		finish_transfer(repair, stop,
				add_result(repair, has_returned ? state.result : -EINTR, true));
		return;
	}

	repair->is_running_rest = repair->rest.uses_scratch = false;
	repair_at_stop(stop, &state);
	if (transfer_find_cut(stop->tid, &state, &repair->transfer))
		finish_transfer(repair, stop, true);
	else
		repair_at_release(stop, &state);
}

void repair_see_through(struct repair *repair)
{
	struct stop stop = { .tid = repair->tid };

	if (await_stop(&stop))
		repair_stopped(repair, &stop);
	/* PTRACE_DETACH would drop a signal that it is not told of.  The tracer's end does not. */
	if (stop.kind != STOP_UNKNOWN)
		ptrace(PTRACE_DETACH, stop.tid, 0L, (long)stop.signal);
	repair->tid = 0;
}

void repair_take_over(struct repair *repair)
{
	int64_t deadline = clock_now() + TRACER_ENDS_WITHIN_NS;
	pid_t tid = repair->tid;

	prctl(PR_SET_NAME, REPAIR_THREAD_NAME);
	/* Without a pause: if the call ends while nobody traces it, its result is wrong. */
	while (ptrace(PTRACE_SEIZE, tid, 0L, 0L))
		if (errno != EPERM || repair->tid != tid || clock_now() > deadline)
			return;
	ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
	repair->tid = tid;
	repair_see_through(repair);
}
