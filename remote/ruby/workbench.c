#include "remote/ruby/workbench.h"

#include "extract/code/eval.h"
#include "remote/target/page_cache.h"

struct workbench {
	size_t members;
	struct page_cache *pages;
	struct eval *eval;
	const struct ruby_vm *pages_user, *eval_user;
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

void ruby_eval_begin(struct ruby_vm *vm, struct memory *data)
{
	if (bench_of(vm)->eval_user != vm)
		eval_use_code(vm->eval, &vm->code);
	bench_of(vm)->eval_user = vm;
	eval_reset(vm->eval);
	eval_use_data(vm->eval, data);
}

void ruby_workbench_join(struct ruby_vm *vm)
{
	struct workbench *bench = bench_of(vm);

	if (!bench) {
		bench = *vm->base.shared = xcalloc(1, sizeof *bench);
		bench->pages = page_cache_create();
		bench->eval = eval_create(vm->base.layout.cpu, NULL, NULL);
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
	bench->pages_user = bench->eval_user = NULL;
	bench->members--;
	if (bench->members)
		return;
	page_cache_destroy(bench->pages);
	eval_destroy(bench->eval);
	free(TAKE(*vm->base.shared));
}
