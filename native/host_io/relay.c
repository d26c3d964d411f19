#include <errno.h>
#include <string.h>

#include "api/relay.h"
#include "base/system.h"
#include "base/util.h"

static bool has_ended(const Relay *relay)
{
    return __atomic_load_n(&relay->has_ended, __ATOMIC_RELAXED);
}

size_t vp9c_read_pipe(Relay *relay, int descriptor, uint8_t *target, size_t least, size_t most)
{
    size_t done = 0;
    while (done < least && !has_ended(relay)) {
        const int ready = vp9c_poll_pipe(descriptor, RELAY_POLL_MS);
        if (!ready || has_ended(relay)) {
            relay->error = EAGAIN;
            break;
        }
        const size_t wanted = smaller(most - done, RELAY_BYTES);
        const ptrdiff_t count = ready < 0 ? -1 : vp9c_read(descriptor, relay->bytes, wanted);
        if (count < 0) {
            relay->error = errno;
            break;
        }
        if (count == 0)
            __atomic_store_n(&relay->has_ended, true, __ATOMIC_RELAXED);
        memcpy(target + done, relay->bytes, (size_t)count);
        done += (size_t)count;
    }
    return done;
}
