// A block's threads as fibers. Each warp runs as far ahead of the others as the barriers let it, so
// that a missing barrier shows in one of the two orders.

#include <sys/mman.h>
#include <ucontext.h>

static struct { unsigned x; } blockIdx, threadIdx;

namespace fibers {

constexpr unsigned most = 1024, stack_bytes = 1 << 17;

// What a thread is waiting for.
enum Wait { warp, block, next_launch };

struct Grid {
  unsigned blocks, threads;
  bool backwards;
};

struct Place {
  void *registers[5];
};

static Place scheduler, places[most];
static Wait awaited;
static void (*task)(void *), *task_argument;

// Unlike `swapcontext`, these make no system call. The sanitizer must not take them for unwinding.
#define SWITCHES __attribute__((noipa, no_sanitize_address)) static void

SWITCHES jump(Place &to) { __builtin_longjmp(to.registers, 1); }

SWITCHES change(Place &from, Place &to) {
  if (!__builtin_setjmp(from.registers)) jump(to);
}

static void wait(Wait what) {
  awaited = what;
  change(places[threadIdx.x], scheduler);
}

static void serve() {
  for (;;) {
    task(task_argument);
    wait(next_launch);
  }
}

SWITCHES start() {
  ucontext_t context;
  getcontext(&context);
  void *stack = mmap(0, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack = {};
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = stack_bytes;
  context.uc_link = nullptr;
  makecontext(&context, serve, 0);
  if (!__builtin_setjmp(scheduler.registers)) setcontext(&context);
}

// Runs each of `count` things until it waits. All must wait for the same, or a GPU could hang.
template <class Resume>
static Wait together(unsigned count, bool backwards, Resume resume) {
  const Wait first = resume(backwards ? count - 1 : 0);
  for (unsigned i = 1; i < count; ++i)
    if (resume(backwards ? count - 1 - i : i) != first) __builtin_trap();
  return first;
}

static Wait run_warp(unsigned number, bool backwards) {
  const auto run_lane = [=](unsigned lane) {
    threadIdx.x = number * 32 + lane;
    Place &place = places[threadIdx.x];
    place.registers[1] ? change(scheduler, place) : start();
    return awaited;
  };
  while (together(32, backwards, run_lane) == warp) {}
  return awaited;
}

static void run(Grid grid, void (*thread)(void *), void *argument) {
  if (grid.threads % 32 || grid.threads > most) __builtin_trap();
  task = thread, task_argument = argument;
  const auto each_warp = [=](unsigned number) { return run_warp(number, grid.backwards); };
  for (unsigned i = 0; i < grid.blocks; ++i) {
    blockIdx.x = grid.backwards ? grid.blocks - 1 - i : i;
    while (together(grid.threads / 32, grid.backwards, each_warp) == block) {}
  }
}

}  // namespace fibers
