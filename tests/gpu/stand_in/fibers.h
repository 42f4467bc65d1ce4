// A block's threads as fibers. Each warp runs as far ahead of the others as the barriers let it, so
// that a missing barrier shows in one of the two orders.

#include <ucontext.h>

static struct { unsigned x; } blockIdx, threadIdx;

namespace fibers {

constexpr unsigned most = 1024, stack_bytes = 1 << 17;

// What a thread is waiting for.
enum Wait { warp, block, next_launch };

struct Grid {
  unsigned blocks, threads;
  bool backwards;
  // One for each thread, after one that names the kernel which last used them.
  char *stacks;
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

SWITCHES start(char *stack) {
  ucontext_t context;
  getcontext(&context);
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

static Wait run_warp(unsigned number, Grid grid) {
  const auto run_lane = [=](unsigned lane) {
    threadIdx.x = number * 32 + lane;
    Place &place = places[threadIdx.x];
    char *const stack = grid.stacks + (threadIdx.x + 1) * stack_bytes;
    place.registers[1] ? change(scheduler, place) : start(stack);
    return awaited;
  };
  while (together(32, grid.backwards, run_lane) == warp) {}
  return awaited;
}

static void run(Grid grid, void (*thread)(void *), void *argument) {
  if (grid.threads % 32 || grid.threads > most) __builtin_trap();
  void *&user = *(void **)grid.stacks;
  if (user != places) __builtin_memset(places, 0, sizeof(places));
  user = places;
  task = thread, task_argument = argument;
  const auto each_warp = [=](unsigned number) { return run_warp(number, grid); };
  for (unsigned i = 0; i < grid.blocks; ++i) {
    blockIdx.x = grid.backwards ? grid.blocks - 1 - i : i;
    while (together(grid.threads / 32, grid.backwards, each_warp) == block) {}
  }
}

}  // namespace fibers
