#define _POSIX_C_SOURCE 200809L

#include "relay.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

size_t vp9c_read_pipe(int descriptor, uint8_t *relay, uint8_t *target, size_t bytes)
{
    /* Meanwhile another thread may close the descriptor and open a file under its number. */
    const int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return 0;
    size_t done = 0;
    while (done < bytes) {
        const size_t left = bytes - done;
        const ssize_t count = read(own, relay, left < RELAY_BYTES ? left : RELAY_BYTES);
        if (count <= 0)
            break;
        memcpy(target + done, relay, (size_t)count);
        done += (size_t)count;
    }
    close(own);
    return done;
}
