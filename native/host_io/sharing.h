/* Shares the moving of many bytes between the caller and a few threads of the process. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Moves a job's bytes from `start` to `end`, and returns flags of its own meaning. */
typedef uint32_t Move(const void *job, size_t start, size_t end);

/* Returns when all is moved, with the flags that any part has set. */
uint32_t vp9c_share(Move *move, const void *job, size_t bytes);
