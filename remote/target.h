/* target.h - one process or core file: its address space and the VMs in it. */
#pragma once

#include "base/budget.h"
#include "remote/runtime.h"
#include "remote/target/catalog.h"
#include "remote/target/live_memory.h"
#include "remote/target/program.h"

/* For what keeps pointers to a target's modules or VMs from tick to tick. */
struct target_observer {
	void (*before_unload)(struct target_observer *observer);
};

struct target {
	pid_t pid;
	struct catalog *catalog;
	struct space space;
	char *root;                /* a prefix that turns the target's paths into ours */
	VEC(struct vm *) vms;      /* all that are not refused */
	VEC(struct vm *) starting; /* those of them that are not validated yet */
	VEC(struct vm *) refused;  /* the others, until their next try */
	bool has_recovered;        /* see target_retry_vms */
	uint64_t generation;       /* differs between programs: an exec changes it */

	/* For a live process. */
	struct target_observer *observer; /* may be NULL */
	struct live_memory live;
	struct program_names names;
	struct budget upkeep; /* for rereading mappings and preparing VMs */
};

/* Reads the process through its thread `tid`.  With `through_file`, memory
 * comes from /proc/PID/mem.  On failure, errno says why. */
bool target_init_live(struct target *target, struct catalog *catalog, pid_t pid, pid_t tid,
		      bool through_file);

/* A target that never changes.  `memory` must outlive it. */
void target_init_fixed(struct target *target, struct catalog *catalog, pid_t pid,
		       struct memory *memory, const struct map_list *maps, const char *root);

void target_deinit(struct target *target);

/* Rereads the mappings, attaching and detaching VMs as modules come and go. */
bool target_refresh(struct target *target);

/* Forgets the old program after an exec, and reads the new one. */
bool target_restart(struct target *target);

/* Lets VMs probe and validate: all of them, or only those still starting. */
void target_prepare_vms(struct target *target, bool all);

/* Lets refused VMs start again if their time has come.  One that is being built or changed
 * fails the checks too, and stays so for as long as its thread waits.  True if one has
 * become ready since the last call: stacks that were captured before lack its frames. */
bool target_retry_vms(struct target *target);

/* As runtime.find_holder, in whichever VM knows it. */
addr_t target_find_holder(const struct target *target, const struct lock_wait *wait);

/* What its VMs count about their heaps.  No thread is held to read it.  False, with all zeroes,
 * if no VM has any. */
bool target_read_counters(struct target *target, struct vm_counters *counters);
