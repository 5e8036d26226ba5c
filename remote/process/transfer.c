#include "remote/process/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/guard.h"
#include "remote/process/descriptors.h"
#include "remote/process/stop.h"
#include "remote/process/syscalls.h"

enum {
	TRANSFER_MAX = 0x7ffff000, /* Linux moves no more in one call. */
	VECTORS_MAX = 1024,        /* nor takes more vectors or messages */
	RED_ZONE = 128,            /* below the stack pointer, and in use */

	SPLICE_FLAGS = 5, /* the numbers of arguments */
	RECVMMSG_TIMEOUT = 4,
	PWRITEV2_FLAGS = 5,
	PWRITEV2_NOWAIT = 8, /* RWF_NOWAIT */
};

static const struct transfer_shape *shape_of(const struct transfer *transfer)
{
	return &syscall_find(transfer->cut.syscall)->transfer;
}

static uint64_t message_flags(const struct transfer *transfer)
{
	int argument = shape_of(transfer)->message_flags;

	return argument ? transfer->cut.arguments[argument] : 0;
}

addr_t transfer_scratch_address(const struct transfer *transfer)
{
	addr_t sp = transfer->cut.regs.value[cpu_of_host()->sp];

	return sp - RED_ZONE - sizeof(struct transfer_scratch);
}

/* What is left of the first vector that is not complete. */
static bool find_rest_of_vector(pid_t tid, addr_t vectors, uint64_t count, uint64_t done,
				struct transfer_rest *rest)
{
	for (uint64_t i = 0; i < MIN(count, VECTORS_MAX); i++) {
		struct iovec vector;

		if (!stop_peek(tid, vectors + i * sizeof vector, &vector, sizeof vector))
			return false;
		if (done < vector.iov_len) {
			rest->start = (addr_t)vector.iov_base + done;
			rest->length = (int64_t)MIN(vector.iov_len - done, TRANSFER_MAX);
			return true;
		}
		done -= vector.iov_len;
	}
	return false;
}

/* Sets `start` and `length`.  `data` are the arguments that the layout describes. */
static bool measure_rest(pid_t tid, enum transfer_layout layout, const uint64_t *data, int64_t done,
			 struct transfer_rest *rest)
{
	struct msghdr message;

	switch (layout) {
	case LAYOUT_VECTORS:
		return find_rest_of_vector(tid, data[0], data[1], (uint64_t)done, rest);
	case LAYOUT_MESSAGE:
		return stop_peek(tid, data[0], &message, sizeof message) &&
		       find_rest_of_vector(tid, (addr_t)message.msg_iov,
					   (uint64_t)message.msg_iovlen, (uint64_t)done, rest);
	case LAYOUT_MESSAGES:
		rest->start = data[0] + (uint64_t)done * sizeof(struct mmsghdr);
		rest->length = (int64_t)MIN((uint32_t)data[1], VECTORS_MAX) - done;
		break;
	case LAYOUT_BUFFER:
		rest->start = data[0] + (uint64_t)done;
		rest->length = (int64_t)MIN(data[1], TRANSFER_MAX) - done;
		break;
	case LAYOUT_LENGTH:
		rest->length = (int64_t)MIN(data[0], TRANSFER_MAX) - done;
		break;
	}
	return rest->length > 0;
}

/* A message's address and control data have gone with its first part. */
static void aim_at_scratch(const struct transfer *transfer, uint64_t *data,
			   struct transfer_rest *rest)
{
	addr_t address = transfer_scratch_address(transfer);

	rest->uses_scratch = true;
	rest->scratch.vector = (struct iovec){ (void *)rest->start, (size_t)rest->length };
	rest->scratch.message = (struct msghdr){ .msg_iov = (void *)address, .msg_iovlen = 1 };
	if (shape_of(transfer)->layout == LAYOUT_MESSAGE) {
		data[0] = address + offsetof(struct transfer_scratch, message);
		return;
	}
	data[0] = address;
	data[1] = 1;
}

bool transfer_find_rest(pid_t tid, const struct transfer *transfer, struct transfer_rest *rest)
{
	const struct transfer_shape *shape = shape_of(transfer);
	uint64_t *data = &rest->arguments[shape->data];

	*rest = (struct transfer_rest){ 0 };
	memcpy(rest->arguments, transfer->cut.arguments, sizeof rest->arguments);
	if (transfer->done >= TRANSFER_MAX ||
	    !measure_rest(tid, shape->layout, data, transfer->done, rest))
		return false;
	/* From its start, it is the program's own call, whose result is right if lspy dies. */
	if (!transfer->done)
		return true;

	rest->length = MIN(rest->length, TRANSFER_MAX - transfer->done);
	if (shape->layout == LAYOUT_VECTORS || shape->layout == LAYOUT_MESSAGE) {
		aim_at_scratch(transfer, data, rest);
	} else if (shape->layout == LAYOUT_LENGTH) {
		data[0] = (uint64_t)rest->length;
	} else {
		data[0] = rest->start;
		data[1] = (uint64_t)rest->length;
	}
	/* splice also ends when its pipe is empty, so the rest must not wait for more. */
	if (transfer->cut.syscall == SYS_splice)
		rest->arguments[SPLICE_FLAGS] |= SPLICE_F_NONBLOCK;
	return true;
}

void transfer_add(struct transfer *transfer, int64_t result)
{
	/* A socket tells of a broken connection once.  If that were swallowed here, the program's
	 * next send would get SIGPIPE in place of the error. */
	if (transfer->is_send &&
	    (result == -ECONNRESET || result == -EPIPE || result == -ETIMEDOUT))
		transfer->result = result;
	if (result <= 0)
		return;
	transfer->result = MAX(transfer->result, transfer->done + result);
	if (!(message_flags(transfer) & MSG_PEEK))
		transfer->done += result;
}

/* The kernel has overwritten the size of the room for control data, so the rest could lose some. */
static bool asks_for_control_data(pid_t tid, const struct transfer *transfer)
{
	const struct transfer_shape *shape = shape_of(transfer);
	struct msghdr message;

	if (shape->layout != LAYOUT_MESSAGE)
		return false;
	return !stop_peek(tid, transfer->cut.arguments[shape->data], &message, sizeof message) ||
	       message.msg_control;
}

static bool receives_all(pid_t tid, const struct transfer *transfer, pid_t owner, int fd)
{
	uint64_t flags = message_flags(transfer);

	if (shape_of(transfer)->layout == LAYOUT_MESSAGES)
		return !(flags & MSG_WAITFORONE) && !transfer->cut.arguments[RECVMMSG_TIMEOUT];
	/* A datagram is short by itself, and the rest would be the next one. */
	return flags & MSG_WAITALL && !asks_for_control_data(tid, transfer) &&
	       descriptor_is_stream(owner, fd);
}

static bool sends_all(const struct transfer *transfer, pid_t owner, int fd)
{
	const struct thread_state *cut = &transfer->cut;

	if (cut->syscall == SYS_pwritev2 && cut->arguments[PWRITEV2_FLAGS] & PWRITEV2_NOWAIT)
		return false;
	/* On a stream, the last message that was counted may itself be short. */
	return shape_of(transfer)->layout != LAYOUT_MESSAGES || !descriptor_is_stream(owner, fd);
}

/* Tells a short count that the stop caused from one that the call would have given anyway. */
static bool would_have_gone_on(pid_t tid, struct transfer *transfer)
{
	const struct transfer_shape *shape = shape_of(transfer);
	int its_fd = (int)transfer->cut.arguments[shape->descriptor];
	bool is_read = shape->kind == TRANSFER_READ;

	if (message_flags(transfer) & MSG_DONTWAIT)
		return false;

	AUTO(close) int copy = descriptor_copy_if_hidden(tid, its_fd);
	pid_t owner = copy >= 0 ? getpid() : tid;
	int fd = copy >= 0 ? copy : its_fd;
	enum descriptor_kind kind =
		is_read ? descriptor_kind(owner, fd) : descriptor_exact_kind(owner, fd);
	bool is_generated = shape->kind == TRANSFER_RANDOM || kind == DESCRIPTOR_GENERATOR;

	/* These take nothing from anywhere, so they can be run again from their start. */
	if (is_generated || message_flags(transfer) & MSG_PEEK)
		transfer->done = 0;
	if (is_generated)
		return shape->kind != TRANSFER_COPY;
	if (is_read)
		return kind == DESCRIPTOR_SOCKET && receives_all(tid, transfer, owner, fd) &&
		       descriptor_blocks(owner, fd);

	/* A copy looks for signals after each buffer, but into a pipe it moves only what fits. */
	if (shape->kind == TRANSFER_COPY && (kind == DESCRIPTOR_FILE || kind == DESCRIPTOR_PIPE))
		return kind == DESCRIPTOR_FILE;

	transfer->is_send = kind == DESCRIPTOR_SOCKET;
	bool can_be_full =
		transfer->is_send || kind == DESCRIPTOR_PIPE || kind == DESCRIPTOR_TERMINAL;
	return can_be_full && descriptor_blocks(owner, fd) && sends_all(transfer, owner, fd);
}

bool transfer_find_cut(pid_t tid, const struct thread_state *state, struct transfer *transfer)
{
	struct transfer_rest rest;

	if (syscall_find(state->syscall)->transfer.kind == TRANSFER_NONE || state->result <= 0)
		return false;
	*transfer = (struct transfer){ *state, .done = state->result, .result = state->result };
	return transfer_find_rest(tid, transfer, &rest) &&
	       registers_confirm_call(tid, &transfer->cut) && would_have_gone_on(tid, transfer);
}
