#include "remote/process/transfer.h"

#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/clock.h"

/* Until a program has used this much CPU time, its system time and its counters say little.  If all
 * of it went to the kernel, it may for longer be in its first transfer, which is not counted yet.
 */
#define YOUNG_NS (20 * NS_PER_MS)
#define YOUNG_IN_KERNEL_NS (100 * NS_PER_MS)

/* The kernel counts CPU time in steps.  The newest step has this weight in the running share of
 * system time, so a single step in the kernel makes a thread suspect. */
#define STEP_NS (10 * NS_PER_MS)
#define STEP_WEIGHT 0.25
#define SUSPECT_SHARE 0.2

/* Counters miss getrandom, send and recv, so one that was seen is expected again for a while. */
#define EXPECTED_FOR_NS (500 * NS_PER_MS)

/* A thread that is suspect but harmless, as a busy server is, is examined only this often. */
#define EXAMINING_SHARE 0.005
#define EXAMINING_COST_MIN_NS (100 * NS_PER_US)

enum {
	STEPS_WEIGHED_MAX = 16,
	UNCUT_READ_MAX = 4096,   /* a generator looks for signals after each page */
	UNCUT_WRITE_MAX = 65535, /* less than an empty pipe holds */
	CALLS_UNTIL_LAPSE = 512, /* more than it takes to fill a megabyte by pages */
	VECTORS_MAX = 1024,
};

static void weigh_system_time(struct transfer_watch *watch, const struct proc_stat *stat)
{
	int64_t cpu_ns = stat->cpu_ns - watch->cpu_ns;
	int64_t system_ns = stat->system_ns - watch->system_ns;

	watch->cpu_ns = stat->cpu_ns;
	watch->system_ns = stat->system_ns;
	if (cpu_ns <= 0) {
		watch->was_last_in_kernel |= !stat->cpu_ns;
		return;
	}

	double share = (double)system_ns / (double)cpu_ns;
	for (int64_t step = 0; step < MIN(cpu_ns / STEP_NS, STEPS_WEIGHED_MAX); step++)
		watch->system_share += STEP_WEIGHT * (share - watch->system_share);
	watch->was_last_in_kernel = 2 * system_ns >= cpu_ns;
}

/* While no call of this kind has ended, the last verdict stands: the thread may be in a long one.
 * But it lapses if other calls keep ending. */
static bool are_large(const struct transfer_way *way, struct io_counts now, uint64_t small_max,
		      uint64_t all_calls)
{
	uint64_t calls = now.calls - way->counts.calls;

	if (calls)
		return (now.bytes - way->counts.bytes) / calls > small_max;
	return way->is_foreseen && all_calls - way->all_calls_at_last < CALLS_UNTIL_LAPSE;
}

/* Whether regular files can account for the bytes. */
static bool files_may_be_in_use(const struct transfer_way *way, struct io_counts now,
				struct file_positions files)
{
	uint64_t bytes = now.bytes - way->counts.bytes, calls = now.calls - way->counts.calls;

	if (!files.digest || files.any_at_start)
		return files.any_at_start;

	/* A file that is read whole again and again can always be found at its end. */
	uint64_t per_call = bytes / MAX(calls, 1);
	if (files.sum >= per_call / 2 && files.sum <= 2 * per_call)
		return true;
	return way->files.digest ? files.digest != way->files.digest : files.sum > bytes / 2;
}

static void note_counts(struct transfer_way *way, struct io_counts now, uint64_t all_calls)
{
	if (now.calls != way->counts.calls)
		way->all_calls_at_last = all_calls;
	way->counts = now;
}

static void examine(struct transfer_watch *watch, struct task *task, bool is_young)
{
	struct transfer_way *reads = &watch->reads, *writes = &watch->writes;
	struct task_io io = { reads->counts, writes->counts };

	task_read_io(task, &io);

	uint64_t all_calls = io.read.calls + io.written.calls;
	bool reads_much = are_large(reads, io.read, UNCUT_READ_MAX, all_calls);
	bool writes_much = are_large(writes, io.written, UNCUT_WRITE_MAX, all_calls);

	reads->is_foreseen = writes->is_foreseen = false;
	if (is_young || reads_much || writes_much) {
		struct descriptors open = descriptors_survey(task);

		/* dd starts at once.  A program with an event loop or input files wants a seed. */
		reads_much |= is_young && !open.has_queue && !open.read.digest;
		reads->is_foreseen = reads_much && open.has_generator &&
				     !files_may_be_in_use(reads, io.read, open.read);
		writes->is_foreseen = writes_much && open.has_blocking_stream &&
				      !files_may_be_in_use(writes, io.written, open.written);
		reads->files = open.read;
		writes->files = open.written;
	}
	note_counts(reads, io.read, all_calls);
	note_counts(writes, io.written, all_calls);
}

bool transfer_is_foreseen(struct transfer_watch *watch, struct task *task,
			  const struct proc_stat *stat)
{
	int64_t youth_ns = stat->system_ns == stat->cpu_ns ? YOUNG_IN_KERNEL_NS : YOUNG_NS;
	bool is_young = task->tid == task->pid && stat->cpu_ns < youth_ns;

	weigh_system_time(watch, stat);
	if (!is_young && watch->system_share < SUSPECT_SHARE)
		return false;
	if (stat->cpu_ns < watch->expected_until_ns)
		return true;

	int64_t start = clock_now();
	bool was_foreseen = watch->reads.is_foreseen || watch->writes.is_foreseen;

	watch->budget.share = EXAMINING_SHARE;
	if (!is_young && !was_foreseen && !budget_allows(&watch->budget, start))
		return false;
	examine(watch, task, is_young);

	int64_t end = clock_now();
	if (!is_young && !was_foreseen)
		budget_spend(&watch->budget, end, MAX(end - start, EXAMINING_COST_MIN_NS));
	return watch->reads.is_foreseen || watch->writes.is_foreseen;
}

void transfer_note_seen(struct transfer_watch *watch)
{
	watch->expected_until_ns = watch->cpu_ns + EXPECTED_FOR_NS;
	watch->system_share = MAX(watch->system_share, STEP_WEIGHT);
}

enum length_place {
	LENGTH_IN_ARGUMENT,
	LENGTH_IN_VECTORS, /* arguments 1 and 2 are those of writev */
	LENGTH_IN_MESSAGE, /* argument 1 is a struct msghdr */
};

/* What must hold for a short count to be the stop's doing. */
enum condition {
	ALWAYS,
	ON_GENERATOR,
	IF_BLOCKING,
	IF_WAITING_FOR_ALL,
};

static const struct transfer_call {
	long number;
	enum condition condition;
	enum length_place length_place;
	int length_argument;
	int flags_argument; /* 0 if it has no MSG_ flags */
} transfer_calls[] = {
	{ SYS_getrandom, ALWAYS, LENGTH_IN_ARGUMENT, .length_argument = 1 },
	{ SYS_read, ON_GENERATOR, LENGTH_IN_ARGUMENT, .length_argument = 2 },
	{ SYS_pread64, ON_GENERATOR, LENGTH_IN_ARGUMENT, .length_argument = 2 },
	{ SYS_readv, ON_GENERATOR, .length_place = LENGTH_IN_VECTORS },
	{ SYS_recvfrom, IF_WAITING_FOR_ALL, LENGTH_IN_ARGUMENT, .length_argument = 2,
	  .flags_argument = 3 },
	{ SYS_recvmsg, IF_WAITING_FOR_ALL, LENGTH_IN_MESSAGE, .flags_argument = 2 },
	{ SYS_write, IF_BLOCKING, LENGTH_IN_ARGUMENT, .length_argument = 2 },
	{ SYS_writev, IF_BLOCKING, .length_place = LENGTH_IN_VECTORS },
	{ SYS_sendto, IF_BLOCKING, LENGTH_IN_ARGUMENT, .length_argument = 2, .flags_argument = 3 },
	{ SYS_sendmsg, IF_BLOCKING, LENGTH_IN_MESSAGE, .flags_argument = 2 },
};

static uint64_t length_of_vectors(struct memory *memory, addr_t address, uint64_t count)
{
	struct iovec vectors[VECTORS_MAX];
	uint64_t length = 0;

	if (count > VECTORS_MAX || !mem_read(memory, address, vectors, count * sizeof *vectors))
		return 0;
	for (uint64_t i = 0; i < count; i++)
		length += vectors[i].iov_len;
	return length;
}

/* 0 if it cannot be read. */
static uint64_t length_asked_for(const struct transfer_call *call, const uint64_t *arguments,
				 struct memory *memory)
{
	struct msghdr message;

	if (call->length_place == LENGTH_IN_ARGUMENT)
		return arguments[call->length_argument];
	if (call->length_place == LENGTH_IN_VECTORS)
		return length_of_vectors(memory, arguments[1], arguments[2]);
	if (!mem_read(memory, arguments[1], &message, sizeof message))
		return 0;
	return length_of_vectors(memory, (addr_t)message.msg_iov, (uint64_t)message.msg_iovlen);
}

static bool would_have_gone_on(const struct transfer_call *call, const struct task *task,
			       const uint64_t *arguments)
{
	uint64_t flags = call->flags_argument ? arguments[call->flags_argument] : 0;
	int fd = (int)arguments[0]; /* negative on a CPU that has lost it */

	if (call->condition == ALWAYS)
		return true;
	if (flags & MSG_DONTWAIT)
		return false;
	if (call->condition == IF_WAITING_FOR_ALL)
		return flags & MSG_WAITALL;
	if (call->condition == IF_BLOCKING)
		return fd >= 0 ? descriptor_blocks(task, fd)
			       : descriptors_survey(task).has_blocking_stream;
	return fd >= 0 ? descriptor_kind(task, fd) == DESCRIPTOR_GENERATOR
		       : descriptors_survey(task).has_generator;
}

static const struct transfer_call *find_call(long number)
{
	for (size_t i = 0; i < ARRAY_SIZE(transfer_calls); i++)
		if (transfer_calls[i].number == number)
			return &transfer_calls[i];
	return NULL;
}

bool transfer_is_short(const struct thread_state *state, struct memory *memory)
{
	const struct transfer_call *call = find_call(state->syscall);

	if (!call || state->result <= 0)
		return false;
	/* A generator gives at least a page, so most other reads need no further look. */
	if (call->condition == ON_GENERATOR && state->result < UNCUT_READ_MAX)
		return false;
	return (uint64_t)state->result < length_asked_for(call, state->arguments, memory);
}

bool transfer_was_cut(const struct task *task, const struct thread_state *state)
{
	return would_have_gone_on(find_call(state->syscall), task, state->arguments);
}
