/* Memory that only grows, so that a steady stream allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

typedef struct {
    void *data;
    size_t capacity; /* in bytes */
} Buffer;

/* Makes room for `size` bytes in all, keeping the contents. */
static inline bool reserve(Buffer *buffer, size_t size)
{
    if (size <= buffer->capacity)
        return true;
    size_t capacity = size + size / 2;
    void *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    *buffer = (Buffer){data, capacity};
    return true;
}
