/* The two system calls under every reader of files, in the runtime too. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

enum { RCC_ENDED_EARLY = -1 };

/* Without O_NONBLOCK, opening a pipe would wait for its writer. */
static inline int rcc_open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Returns 0 once all `size` bytes are read; otherwise an errno, or RCC_ENDED_EARLY. */
static inline int rcc_read_at(int descriptor, uint64_t offset, size_t size, void *out)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)out + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (!count || errno != EINTR)
            return count ? errno : RCC_ENDED_EARLY;
    }
    return 0;
}
