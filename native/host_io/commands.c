#include "api/commands.h"

enum { NOT_BLOCKING = 0, MAP_READ = 1, EXECUTION_STATUS = 0x11D3, COMPLETE = 0 };

/* Every enqueue has these three: the count and the list of the events to await, and its own. */
#define EVENT_TYPES uint32_t, const uintptr_t *, uintptr_t *
#define EVENTS(own) (own).awaited_count, (own).awaited, (own).event

typedef struct {
    uint32_t awaited_count;
    const uintptr_t *awaited;
    uintptr_t *event;
} Events;

typedef int32_t (*SetArgument)(uintptr_t, uint32_t, size_t, const void *);
typedef int32_t (*Launch)(uintptr_t, uintptr_t, uint32_t, const size_t *, const size_t *,
                          const size_t *, EVENT_TYPES);
typedef int32_t (*Transfer)(uintptr_t, uintptr_t, uint32_t, size_t, size_t, void *, EVENT_TYPES);
typedef int32_t (*Copy)(uintptr_t, uintptr_t, uintptr_t, size_t, size_t, size_t, EVENT_TYPES);
typedef void *(*Map)(uintptr_t, uintptr_t, uint32_t, uint64_t, size_t, size_t, EVENT_TYPES,
                     int32_t *);
typedef int32_t (*Unmap)(uintptr_t, uintptr_t, void *, EVENT_TYPES);
typedef int32_t (*Flush)(uintptr_t);
typedef int32_t (*EventInfo)(uintptr_t, uint32_t, size_t, void *, size_t *);
typedef int32_t (*WaitForEvents)(uint32_t, const uintptr_t *);

static int32_t launch(Launch call, uintptr_t queue, const Command *own, Events events)
{
    const LaunchSizes *sizes = own->memory;
    return call(queue, own->object, LAUNCH_DIMENSIONS, NULL, sizes->global, sizes->local,
                EVENTS(events));
}

static int32_t transfer(Transfer call, uintptr_t queue, const Command *own, Events events)
{
    return call(queue, own->object, NOT_BLOCKING, own->offset, own->size, own->memory,
                EVENTS(events));
}

static int32_t copy(Copy call, uintptr_t queue, const Command *own, Events events)
{
    return call(queue, own->object, own->object, 0, own->offset, own->size, EVENTS(events));
}

static int32_t map(Map call, uintptr_t queue, const Command *own, Events events)
{
    int32_t status = 0;
    *(void **)own->memory =
        call(queue, own->object, NOT_BLOCKING, MAP_READ, 0, own->size, EVENTS(events), &status);
    return status;
}

static int32_t unmap(Unmap call, uintptr_t queue, const Command *own, Events events)
{
    void **pointer = own->memory, *mapped = *pointer;
    *pointer = NULL;
    return mapped ? call(queue, own->object, mapped, EVENTS(events)) : 0;
}

static int32_t enqueue(const Driver *driver, uintptr_t queue, const Command *own, Events events)
{
    switch (own->kind) {
    case COMMAND_ARGUMENT:
        return ((SetArgument)driver->clSetKernelArg)(own->object, (uint32_t)own->offset, own->size,
                                                     own->memory);
    case COMMAND_LAUNCH:
        return launch((Launch)driver->clEnqueueNDRangeKernel, queue, own, events);
    case COMMAND_WRITE:
        return transfer((Transfer)driver->clEnqueueWriteBuffer, queue, own, events);
    case COMMAND_READ:
        return transfer((Transfer)driver->clEnqueueReadBuffer, queue, own, events);
    case COMMAND_COPY:
        return copy((Copy)driver->clEnqueueCopyBuffer, queue, own, events);
    case COMMAND_MAP:
        return map((Map)driver->clEnqueueMapBuffer, queue, own, events);
    case COMMAND_UNMAP:
        return unmap((Unmap)driver->clEnqueueUnmapMemObject, queue, own, events);
    default:
        return 0;
    }
}

static int32_t enqueue_list(const Driver *driver, const CommandList *list)
{
    uintptr_t *next_event = list->events;
    int32_t status = 0;
    for (size_t i = 0; i < list->count; i++) {
        const Command *own = &list->commands[i];
        Events events = {0};
        if (i > 0 && own[-1].kind == COMMAND_AWAIT)
            events = (Events){(uint32_t)own[-1].size, own[-1].memory, NULL};
        if (i + 1 < list->count && own[1].kind == COMMAND_EVENT)
            events.event = next_event++;
        if (!status)
            status = enqueue(driver, list->queue, own, events);
        else if (own->kind == COMMAND_ARGUMENT || own->kind == COMMAND_UNMAP)
            enqueue(driver, list->queue, own, events);
    }
    const int32_t flush_status = ((Flush)driver->clFlush)(list->queue);
    return status ? status : flush_status;
}

void vp9c_enqueue(const Driver *driver, CommandList *lists, size_t count)
{
    for (size_t i = 0; i < count; i++)
        lists[i].status = enqueue_list(driver, &lists[i]);
}

/* OpenCL makes the wait a point of synchronisation, and not the query. */
int32_t vp9c_poll_event(const Driver *driver, uintptr_t event)
{
    int32_t status = 0;
    const int32_t refusal =
        ((EventInfo)driver->clGetEventInfo)(event, EXECUTION_STATUS, sizeof status, &status, NULL);
    if (refusal || status != COMPLETE)
        return refusal ? refusal : status;
    return ((WaitForEvents)driver->clWaitForEvents)(1, &event);
}
