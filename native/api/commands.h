/* Gives OpenCL queues the lists of commands that Python has made, in one call without the GIL.
 * pyopencl would ask the driver for an event for each, which slows both the host and the device,
 * and would hold the GIL through some calls and hand it over in others.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { LAUNCH_DIMENSIONS = 3 };

/* The addresses of OpenCL's functions. */
typedef struct {
    uintptr_t clSetKernelArg, clEnqueueNDRangeKernel, clEnqueueWriteBuffer, clEnqueueReadBuffer,
        clEnqueueCopyBuffer, clEnqueueMapBuffer, clEnqueueUnmapMemObject, clFlush, clGetEventInfo,
        clWaitForEvents;
} Driver;

/* None of them blocks. */
typedef enum {
    COMMAND_AWAIT,    /* the next command waits for the `size` events in `memory` */
    COMMAND_EVENT,    /* asks for the event of the command before */
    COMMAND_ARGUMENT, /* the kernel's argument number `offset` gets the `size` bytes in `memory` */
    COMMAND_LAUNCH,   /* `memory` is the kernel's `LaunchSizes` */
    COMMAND_WRITE,    /* `size` bytes from `memory` to the buffer at `offset` */
    COMMAND_READ,     /* the same the other way */
    COMMAND_COPY,     /* the buffer's first `size` bytes to its own `offset` */
    COMMAND_MAP,      /* the buffer's first `size` bytes, to read; `memory` gets the pointer */
    COMMAND_UNMAP,    /* what the pointer in `memory` points to, unless it is NULL, as it then is */
} CommandKind;

typedef struct {
    size_t global[LAUNCH_DIMENSIONS], local[LAUNCH_DIMENSIONS];
} LaunchSizes;

typedef struct {
    CommandKind kind;
    uintptr_t object; /* a kernel or a buffer */
    size_t offset, size;
    void *memory;
} Command;

typedef struct {
    uintptr_t queue;
    const Command *commands;
    size_t count;
    uintptr_t *events; /* gets those that were asked for, which the caller must release */
    int32_t status;    /* of its first failure, after which it only sets arguments and unmaps */
} CommandList;

/* Enqueues and flushes each. */
void vp9c_enqueue(const Driver *driver, CommandList *lists, size_t count);

/* The event's execution status, or that of a call that failed. Once it is 0, the host and any queue
 * see what the command wrote. */
int32_t vp9c_poll_event(const Driver *driver, uintptr_t event);
