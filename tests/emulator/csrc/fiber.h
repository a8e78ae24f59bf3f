// Cooperative threads. ucontext makes a system call at every switch, so x86-64 has a switch of its own.
#pragma once

#include <cstddef>

#if defined(__x86_64__) && !defined(EMULATOR_PORTABLE_FIBERS)

// Saves the registers that a callee must preserve on one stack, and restores them from another.
extern "C" __attribute__((visibility("hidden"))) void emulator_switch_stacks(void** from, void* to);
asm(R"(
    .pushsection .text
emulator_switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

class Fiber {
  public:
    // `entry` must not return. The stack's end is aligned to 16 bytes.
    void reset(char* stack, size_t bytes, void (*entry)()) {
        void** end = reinterpret_cast<void**>(stack + bytes);
        end[-1] = nullptr;  // where `entry` expects its return address
        end[-2] = reinterpret_cast<void*>(entry);
        stack_pointer = end - 2 - 6;
    }
    void switch_to(Fiber& other) { emulator_switch_stacks(&stack_pointer, other.stack_pointer); }

  private:
    void* stack_pointer;
};

#else

#include <ucontext.h>

class Fiber {
  public:
    void reset(char* stack, size_t bytes, void (*entry)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = bytes;
        context.uc_link = nullptr;
        makecontext(&context, entry, 0);
    }
    void switch_to(Fiber& other) { swapcontext(&context, &other.context); }

  private:
    ucontext_t context;
};

#endif
