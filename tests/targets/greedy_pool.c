/* Grows a pool of threads until it is refused, keeps it full for a while, and exits with 42. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum {
	POOL_MAX = 1000,
	STATUS = 42,
	PHASE_MS = 300,
	FULL_MS = 1200,
};

static pthread_t pool[POOL_MAX];
static int pool_size;

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *rest(void *unused)
{
	pause();
	return unused;
}

__attribute__((noipa)) static void before(void)
{
	for (long end = now_ms() + PHASE_MS; now_ms() < end;)
		continue;
}

__attribute__((noipa)) static void at_the_limit(void)
{
	for (long end = now_ms() + FULL_MS; now_ms() < end && pool_size < POOL_MAX;)
		pool_size += pthread_create(&pool[pool_size], NULL, rest, NULL) == 0;
}

__attribute__((noipa)) static void after(void)
{
	for (long end = now_ms() + PHASE_MS; now_ms() < end;)
		continue;
}

int main(void)
{
	before();
	at_the_limit();
	for (int i = 0; i < pool_size; i++) {
		pthread_cancel(pool[i]);
		pthread_join(pool[i], NULL);
	}
	after();
	return STATUS;
}
