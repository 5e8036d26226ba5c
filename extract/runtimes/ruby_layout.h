/* ruby_layout.h - where one build of CRuby keeps what a backtrace needs. */
#pragma once

#include "extract/elf/image.h"
#include "extract/layout.h"

/* Names with a dot are offsets into Ruby's structs.  The rest are addresses or numbers. */
#define RUBY_FIELDS(FIELD)                                                                  \
	/* The current execution context (EC): one of the first five leads to it. */        \
	FIELD(EC_GLOBAL, "current_ec")                                                      \
	FIELD(TLS_INDEX, "tls_index")                                                       \
	FIELD(TLS_DESCRIPTOR, "tls_descriptor")                                             \
	FIELD(TLS_DISTANCE, "tls_distance")                                                 \
	FIELD(TLS_EC, "tls.current_ec")                                                     \
	FIELD(EC_VM_STACK, "ec.vm_stack")                                                   \
	FIELD(EC_VM_STACK_SIZE, "ec.vm_stack_size")                                         \
	FIELD(EC_CFP, "ec.cfp")                                                             \
	FIELD(EC_TAG, "ec.tag")                                                             \
	FIELD(EC_FIBER, "ec.fiber_ptr")                                                     \
	FIELD(EC_THREAD, "ec.thread_ptr")                                                   \
	FIELD(EC_LOCALS, "ec.local_storage")                                                \
	FIELD(EC_MACHINE_STACK, "ec.machine.stack_start")                                   \
	FIELD(FIBER_EC, "fiber.cont.saved_ec")                                              \
	FIELD(FIBER_RESUMER, "fiber.prev")                                                  \
	FIELD(THREAD_SELF, "thread.self")                                                   \
	FIELD(THREAD_RACTOR, "thread.ractor")                                               \
	FIELD(THREAD_NATIVE, "thread.nt")                                                   \
	FIELD(THREAD_EC, "thread.ec")                                                       \
	FIELD(THREAD_BLOCKING, "thread.blocking_region_buffer")                             \
	FIELD(THREAD_HELD_MUTEXES, "thread.keeping_mutexes")                                \
	FIELD(THREAD_AWAITED_MUTEX, "thread.locking_mutex")                                 \
	FIELD(THREAD_NAME, "thread.name")                                                   \
	FIELD(VM_POINTER, "current_vm")                                                     \
	FIELD(VM_MAIN_THREAD, "vm.main_thread")                                             \
	FIELD(VM_RACTORS, "vm.ractor.set")                                                  \
	FIELD(VM_OBJSPACE, "vm.objspace")                                                   \
	FIELD(SINGLE_RACTOR, "single_main_ractor")                                          \
	FIELD(RACTOR_MAIN_THREAD, "ractor.threads.main")                                    \
	FIELD(RACTOR_OBJSPACE, "ractor.objspace") /* from 4.1, in place of the VM's */      \
	FIELD(RACTOR_NODE, "ractor.vmlr_node")                                              \
	FIELD(GVL_QUEUE, "gvl_queue") /* in the ractor, or before Ruby 3 in the VM */       \
	FIELD(GC_FLAGS, "objspace.flags")                                                   \
	FIELD(GC_RUNNING, "during_gc_mask")                                                 \
	FIELD(GC_COUNT, "objspace.profile.count")                                           \
	FIELD(PAGE_LIST, "objspace.heap_pages.sorted")                                      \
	FIELD(PAGE_LIST_HAS_HEADER, "page_list_has_header")                                 \
	FIELD(PAGE_FIRST_SLOT, "heap_page.start")                                           \
	FIELD(PAGE_SLOT_COUNT, "heap_page.total_slots")                                     \
	FIELD(PAGE_SIZE, "heap_page_size")                                                  \
	FIELD(FRAME_SIZE, "control_frame_size")                                             \
	FIELD(FRAME_PC, "control_frame.pc")                                                 \
	FIELD(FRAME_ISEQ, "control_frame.iseq")                                             \
	FIELD(FRAME_SELF, "control_frame.self")                                             \
	FIELD(FRAME_EP, "control_frame.ep")                                                 \
	FIELD(ISEQ_BODY, "iseq.body")                                                       \
	FIELD(BODY_SIZE, "body.iseq_size")                                                  \
	FIELD(BODY_CODE, "body.iseq_encoded")                                               \
	FIELD(BODY_PATH, "body.location.pathobj")                                           \
	FIELD(BODY_BASE_LABEL, "body.location.base_label")                                  \
	FIELD(BODY_LABEL, "body.location.label")                                            \
	FIELD(BODY_FIRST_LINE, "body.location.first_lineno")                                \
	FIELD(FIRST_LINE_SIZE, "first_lineno_size") /* 8 for a Fixnum */                    \
	FIELD(BODY_LINES, "body.insns_info.body")                                           \
	FIELD(BODY_LINE_COUNT, "body.insns_info.size")                                      \
	FIELD(BODY_LINE_RANKS, "body.insns_info.succ_index_table")                          \
	FIELD(BODY_LOCALS, "body.local_table")                                              \
	FIELD(BODY_LOCAL_COUNT, "body.local_table_size")                                    \
	FIELD(LINE_SIZE, "insn_info_entry_size")                                            \
	FIELD(METHOD_DEFINITION, "method_entry.def")                                        \
	FIELD(METHOD_OWNER, "method_entry.owner")                                           \
	FIELD(DEFINITION_FUNCTION, "method_definition.cfunc")                               \
	FIELD(DEFINITION_ID, "method_definition.original_id")                               \
	FIELD(STRING_EMBEDDED, "string.embed.ary")                                          \
	FIELD(HASH_EMBEDS, "hash_embeds_its_table")                                         \
	FIELD(HASH_PAIR_SIZE, "small_hash_pair_size")                                       \
	FIELD(SINGLETON_FLAG, "singleton_flag")                                             \
	FIELD(CLASS_ATTACHED, "class.attached_object") /* or, before 3.3, the next field */ \
	FIELD(ATTACHED_ID, "attached_id")                                                   \
	FIELD(EXEC_START, "vm_exec_start")                                                  \
	FIELD(EXEC_END, "vm_exec_end")                                                      \
	FIELD(LOOP_START, "vm_exec_core_start")                                             \
	FIELD(LOOP_END, "vm_exec_core_end")                                                 \
	FIELD(COMPILER_START, "jit_compiler_start")                                         \
	FIELD(COMPILER_END, "jit_compiler_end")                                             \
	FIELD(ID_TO_STRING, "rb_id2str")                                                    \
	FIELD(CLASS_PATH, "rb_class_path_cached")                                           \
	FIELD(ATTRIBUTE_GET, "rb_attr_get")                                                 \
	FIELD(IVAR_FOREACH, "rb_ivar_foreach")                                              \
	FIELD(CLASS_REAL, "rb_class_real")                                                  \
	FIELD(OBJECT_SIZE, "rb_obj_memsize_of")                                             \
	FIELD(LATE_CLASS, "rb_cComplex") /* set near the end of booting */

enum ruby_field {
#define FIELD(id, name) RUBY_##id,
	RUBY_FIELDS(FIELD)
#undef FIELD
	RUBY_FIELD_COUNT
};

/* insns_info has body, positions, size and succ_index_table.  From Ruby 4.1 the last shares the
 * word of the positions.  These are distances from the size. */
enum {
	RUBY_LINES_BEFORE_COUNT = 16,
};
static const int ruby_ranks_distances[] = { 8, -8 };

/* Leaves unknown what only a live VM can tell.  With EXTRACT_DONE, `err` may name a field
 * whose loss costs some detail. */
enum extract_result ruby_extract(struct image *image, struct layout *layout, struct err *err);
