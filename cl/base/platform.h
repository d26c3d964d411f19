/* Attributes and barriers, in the form that each compiler needs. The host's table of devices
 * (vp9gpu/_opencl/traits.py) defines the macros that are tested here. */
#pragma once

#ifdef SIMULATOR /* Oclgrind cannot run the alias hints that inlining a struct result leaves. */
#define INLINE static __attribute__((noinline))
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* One name from two parts, which may be macros. */
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b

/* Stops the build unless the constant condition holds. */
#define STATIC_ASSERT(name, condition) typedef char name[(condition) ? 1 : -1]

/* BULKY is for a long function with no barrier, and with many callers or within a large kernel.
 * Inlining these doubles PoCL's compile time and gains it little speed; Intel's CPU runtimes then
 * crash (2026) or miscompile dc_value (2024). UNROLL_ON_GPU is for a long loop over an array, which
 * a GPU must keep in registers. */
#ifdef CPU_COMPILER
#define BULKY static __attribute__((noinline))
#define UNROLL_ON_GPU
#else
#define BULKY INLINE
#define UNROLL_ON_GPU UNROLL
#endif

/* UNROLL_IF_ROOM is for a loop whose turns each take many registers: Intel's GPU compiler would
 * overlap the unrolled turns, and spill. MANY_REGISTERS gives a kernel twice the registers and half
 * the threads on Intel's GPUs that have that mode, and others ignore it. It is for a kernel whose
 * local memory allows no more threads anyway. */
#ifdef INTEL_GPU
#define UNROLL_IF_ROOM NO_UNROLL
#define MANY_REGISTERS __attribute__((annotate("num-thread-per-eu 4")))
#else
#define UNROLL_IF_ROOM UNROLL
#define MANY_REGISTERS
#endif

/* For a short loop that a GPU must not unroll, with a test such as `if (turn && mine) continue;`
 * before an inner loop. PoCL 7 takes whatever a branch on `turn` leads to as reached by all
 * work-items or none, though `mine` leads there too. It then puts barriers of its own in the inner
 * loop, and all follow the first work-item. Unrolling makes `turn` a constant. */
#ifdef POCL_COMPILER
#define UNROLL_ON_POCL UNROLL
#else
#define UNROLL_ON_POCL NO_UNROLL
#endif

/* PoCL takes a branch that directly follows a barrier to be the same for the whole group.
 * Inline assembly would part them too, but it crashes the compilers of PoCL 5 and 6. */
#ifdef POCL_COMPILER
void empty_step(void) __asm__("llvm.sideeffect");
#define BARRIER(flags) do { barrier(flags); empty_step(); } while (0)
#else
#define BARRIER(flags) barrier(flags)
#endif
#define LOCAL_BARRIER() BARRIER(CLK_LOCAL_MEM_FENCE)
#define FULL_BARRIER() BARRIER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

/* Ends a kernel that has barriers, an early return, and a last branch that differs between
 * work-items. Without it PoCL 3.1 miscompiles that branch. */
#ifdef POCL_COMPILER
#define LAST_BARRIER() LOCAL_BARRIER()
#else
#define LAST_BARRIER()
#endif

#define GROUP_SHAPE(x, y) __attribute__((reqd_work_group_size(x, y, 1)))
#define GROUP_SIZE(n) GROUP_SHAPE(n, 1)

/* A crowded kernel must keep to the host's cap on registers, so that enough of its groups fit the
 * device at once. NVIDIA's compiler applies the cap only to kernels that state no group size.
 * Left to choose for reconstruct_intra, it takes too few registers and spills. */
#ifdef NVIDIA_COMPILER
#define CROWDED_GROUP_SIZE(n)
#else
#define CROWDED_GROUP_SIZE(n) GROUP_SIZE(n)
#endif

/* For a crowded kernel with much local memory to each work-item. Where that runs out before the
 * registers do, the cap would let no more groups in, and only make them spill. */
#ifdef AMPLE_LOCAL_MEMORY
#define LOCAL_BOUND_GROUP_SIZE(n) CROWDED_GROUP_SIZE(n)
#else
#define LOCAL_BOUND_GROUP_SIZE(n) GROUP_SIZE(n)
#endif
