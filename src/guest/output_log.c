#include "guest/output_log.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

struct output_log *output_log_new(void)
{
    struct output_log *log =
        mmap(NULL, sizeof(*log), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (log == MAP_FAILED)
        return NULL;
    /* Only a saving: each reaper would otherwise keep a copy of every log. */
    (void)madvise(log, sizeof(*log), MADV_DONTFORK);
    return log;
}

void output_log_free(struct output_log *log)
{
    if (log)
        (void)munmap(log, sizeof(*log));
}

static size_t tail_run_index(const struct output_log *log, size_t position)
{
    return (log->tail_first_run + position) % OUTPUT_RUNS_MAX;
}

size_t output_log_room(const struct output_log *log, uint64_t offset)
{
    if (offset < log->tail_start)
        return 0;
    if (log->tail_run_count == OUTPUT_RUNS_MAX && log->tail_runs[log->tail_first_run].end > offset)
        return 0;
    return OUTPUT_TAIL_SIZE - (size_t)(log->end - MIN(offset, log->end));
}

static void append_to_head(struct output_log *log, uint8_t stream, const uint8_t *data, size_t size)
{
    size = MIN(size, OUTPUT_HEAD_SIZE - log->head_end);
    if (size == 0 || log->head_end != log->end)
        return;
    if (log->head_run_count == 0 || log->head_runs[log->head_run_count - 1].stream != stream) {
        if (log->head_run_count == OUTPUT_RUNS_MAX)
            return;
        log->head_run_count++;
    }
    memcpy(log->head + log->head_end, data, size);
    log->head_end += size;
    log->head_runs[log->head_run_count - 1] = (struct output_run){.end = log->head_end, .stream = stream};
}

static void drop_tail_before(struct output_log *log, uint64_t offset)
{
    log->tail_start = MAX(log->tail_start, offset);
    while (log->tail_run_count > 0 && log->tail_runs[log->tail_first_run].end <= log->tail_start) {
        log->tail_first_run = tail_run_index(log, 1);
        log->tail_run_count--;
    }
}

void output_log_append(struct output_log *log, uint8_t stream, const uint8_t *data, size_t size)
{
    assert(size <= OUTPUT_TAIL_SIZE);
    if (size == 0)
        return;
    append_to_head(log, stream, data, size);

    if (log->end + size > OUTPUT_TAIL_SIZE)
        drop_tail_before(log, log->end + size - OUTPUT_TAIL_SIZE);
    if (log->tail_run_count == 0 ||
        log->tail_runs[tail_run_index(log, log->tail_run_count - 1)].stream != stream) {
        if (log->tail_run_count == OUTPUT_RUNS_MAX)
            drop_tail_before(log, log->tail_runs[log->tail_first_run].end);
        log->tail_run_count++;
    }

    size_t position = log->end % OUTPUT_TAIL_SIZE;
    size_t before_wrap = MIN(size, OUTPUT_TAIL_SIZE - position);
    memcpy(log->tail + position, data, before_wrap);
    memcpy(log->tail, data + before_wrap, size - before_wrap);
    log->end += size;
    log->tail_runs[tail_run_index(log, log->tail_run_count - 1)] =
        (struct output_run){.end = log->end, .stream = stream};
}

struct output_piece output_log_read(const struct output_log *log, uint64_t offset)
{
    if (offset >= log->end)
        return (struct output_piece){0};

    if (offset >= log->tail_start) {
        size_t position = 0;
        while (log->tail_runs[tail_run_index(log, position)].end <= offset)
            position++;
        struct output_run run = log->tail_runs[tail_run_index(log, position)];
        size_t start = offset % OUTPUT_TAIL_SIZE;
        return (struct output_piece){.size = MIN(run.end - offset, OUTPUT_TAIL_SIZE - start),
                                     .data = log->tail + start,
                                     .stream = run.stream};
    }

    for (size_t i = 0; i < log->head_run_count; i++) {
        struct output_run run = log->head_runs[i];
        if (run.end > offset)
            return (struct output_piece){
                .size = run.end - offset, .data = log->head + offset, .stream = run.stream};
    }
    return (struct output_piece){.size = log->tail_start - offset};
}
