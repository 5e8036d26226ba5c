/* A Ruby extension whose native frames stand between Ruby's in a known order. */
#include <pthread.h>
#include <ruby.h>
#include <ruby/thread.h>

/* Keeps a frame on the stack, under its own name. */
#define FRAME __attribute__((noinline, visibility("default")))
#define NO_TAIL_CALL(call)               \
	({                               \
		volatile VALUE r = call; \
		r;                       \
	})

FRAME VALUE sandwich_inner(VALUE argument)
{
	return NO_TAIL_CALL(rb_yield(argument));
}

FRAME VALUE sandwich_protect(VALUE self)
{
	int state;
	VALUE result = rb_protect(sandwich_inner, self, &state);

	if (state)
		rb_jump_tag(state);
	return result;
}

FRAME VALUE sandwich_relay(VALUE self, VALUE receiver, VALUE name)
{
	return NO_TAIL_CALL(rb_funcall(receiver, SYM2ID(name), 0));
}

/* Claims that its frame has a vm_exec() of its own.  The flags lie just behind the arguments. */
FRAME VALUE sandwich_mislead(int count, VALUE *arguments, VALUE self)
{
	enum {
		FINISH = 0x20
	};

	arguments[count + 2] |= FINISH;
	return NO_TAIL_CALL(rb_yield(self));
}

FRAME VALUE sandwich_allocate(VALUE self)
{
	for (int i = 0; i < 100000; i++)
		rb_str_new("garbage", 7);
	return self;
}

FRAME void *sandwich_spin(void *rounds)
{
	for (volatile long left = *(long *)rounds; left; left--)
		;
	return NULL;
}

FRAME VALUE sandwich_unlocked(VALUE self, VALUE count)
{
	long rounds = NUM2LONG(count);

	rb_thread_call_without_gvl(sandwich_spin, &rounds, NULL, NULL);
	return self;
}

FRAME VALUE sandwich_start_native_thread(VALUE self)
{
	static long forever = LONG_MAX;
	pthread_t thread;

	return pthread_create(&thread, NULL, sandwich_spin, &forever) ? Qnil : self;
}

void Init_sandwich(void)
{
	VALUE module = rb_define_module("Sandwich");

	rb_define_singleton_method(module, "protect", sandwich_protect, 0);
	rb_define_singleton_method(module, "relay", sandwich_relay, 2);
	rb_define_singleton_method(module, "mislead", sandwich_mislead, -1);
	rb_define_singleton_method(module, "allocate", sandwich_allocate, 0);
	rb_define_singleton_method(module, "unlocked", sandwich_unlocked, 1);
	rb_define_singleton_method(module, "start_native_thread", sandwich_start_native_thread, 0);
}
