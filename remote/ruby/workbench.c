#include "remote/ruby/workbench.h"

#include "extract/code/eval.h"
#include "remote/ruby/jit.h"
#include "remote/target/page_cache.h"

struct workbench {
	size_t members;
	struct page_cache *pages;
	struct eval *eval;
	const struct ruby_vm *pages_user;

	struct memory code; /* that of `eval_user` */
	struct ruby_vm *eval_user;
	addr_t code_bias;  /* of the instructions that the evaluator has decoded */
	bool has_jit_code; /* among them */
};

static struct workbench *bench_of(const struct ruby_vm *vm)
{
	return *vm->base.shared;
}

void ruby_objects_refresh(struct ruby_vm *vm)
{
	page_cache_reset(bench_of(vm)->pages, vm->base.space->memory);
	bench_of(vm)->pages_user = vm;
}

static struct memory *claim_pages(struct memory *proxy)
{
	struct ruby_vm *vm = CONTAINER_OF(proxy, struct ruby_vm, recent_proxy);

	if (bench_of(vm)->pages_user != vm)
		ruby_objects_refresh(vm);
	return page_cache_memory(bench_of(vm)->pages);
}

static size_t read_recent(struct memory *proxy, const struct memory_span *spans, size_t count)
{
	struct memory *pages = claim_pages(proxy);

	return pages->read(pages, spans, count);
}

static void prefetch_recent(struct memory *proxy, struct addr_range range)
{
	mem_prefetch(claim_pages(proxy), range);
}

static bool read_code(struct memory *code, struct memory_span span)
{
	struct workbench *bench = CONTAINER_OF(code, struct workbench, code);
	struct ruby_vm *vm = bench->eval_user;
	bool is_jit_code = ruby_jit_may_hold(vm->base.space, span.address);

	bench->has_jit_code |= is_jit_code;
	/* Another library may differ between processes that share what has been decoded. */
	return (is_jit_code || range_contains(vm->base.module->range, span.address)) &&
	       mem_read(&vm->code, span.address, span.buffer, span.size);
}

void ruby_eval_begin(struct ruby_vm *vm, struct memory *data)
{
	struct workbench *bench = bench_of(vm);
	addr_t bias = vm->base.module->bias;

	/* Forked workers have the same code at the same addresses, but for what a JIT has made. */
	if (bench->code_bias != bias || bench->has_jit_code)
		eval_forget_code(vm->eval);
	bench->eval_user = vm;
	bench->code_bias = bias;
	bench->has_jit_code = false;
	eval_reset(vm->eval);
	eval_use_data(vm->eval, data);
}

void ruby_workbench_join(struct ruby_vm *vm)
{
	struct workbench *bench = bench_of(vm);

	if (!bench) {
		bench = *vm->base.shared = xcalloc(1, sizeof *bench);
		bench->pages = page_cache_create();
		bench->code = (struct memory){ mem_read_each, .read_one = read_code };
		bench->eval = eval_create(vm->base.layout.cpu, &bench->code, NULL);
	}
	bench->members++;
	vm->recent_proxy = (struct memory){ .read = read_recent, .prefetch = prefetch_recent };
	vm->recent = &vm->recent_proxy;
	vm->eval = bench->eval;
}

void ruby_workbench_leave(struct ruby_vm *vm)
{
	if (!vm->recent)
		return;

	struct workbench *bench = bench_of(vm);
	bench->pages_user = NULL;
	bench->members--;
	if (bench->members)
		return;
	page_cache_destroy(bench->pages);
	eval_destroy(bench->eval);
	free(TAKE(*vm->base.shared));
}
