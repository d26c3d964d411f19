#define _POSIX_C_SOURCE 200809L

#include <string.h>
#include <unistd.h>

#include "api/relay.h"
#include "base/util.h"

size_t vp9c_read_pipe(Relay *relay, int descriptor, uint8_t *target, size_t bytes)
{
    size_t done = 0;
    while (done < bytes && !__atomic_load_n(&relay->has_ended, __ATOMIC_RELAXED)) {
        const ssize_t count = read(descriptor, relay->bytes, smaller(bytes - done, RELAY_BYTES));
        if (count < 0)
            break;
        if (count == 0)
            __atomic_store_n(&relay->has_ended, true, __ATOMIC_RELAXED);
        memcpy(target + done, relay->bytes, (size_t)count);
        done += (size_t)count;
    }
    return done;
}
