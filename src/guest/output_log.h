/* A command's output, of which the first and the last bytes are kept. Offsets count all its streams together.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    OUTPUT_HEAD_SIZE = 16 * 1024,
    OUTPUT_TAIL_SIZE = 128 * 1024,
    OUTPUT_RUNS_MAX = 512, /* changes of stream that each end remembers */
};

/* Consecutive bytes of one stream, up to the offset `end`. */
struct output_run {
    uint64_t end : 56;
    uint64_t stream : 8;
};

struct output_log {
    uint64_t end;
    uint64_t head_end;
    uint64_t tail_start;
    size_t head_run_count;
    size_t tail_first_run;
    size_t tail_run_count;
    struct output_run head_runs[OUTPUT_RUNS_MAX];
    struct output_run tail_runs[OUTPUT_RUNS_MAX];
    uint8_t head[OUTPUT_HEAD_SIZE];
    uint8_t tail[OUTPUT_TAIL_SIZE];
};

/* Its pages cost memory only once written, and forked children do not inherit them. NULL on failure. */
struct output_log *output_log_new(void);
void output_log_free(struct output_log *log);

/* How much can be appended before the byte at `offset`, or a later one, is lost. */
size_t output_log_room(const struct output_log *log, uint64_t offset);

/* At most OUTPUT_TAIL_SIZE bytes at a time. */
void output_log_append(struct output_log *log, uint8_t stream, const uint8_t *data, size_t size);

struct output_piece {
    uint64_t size;       /* 0 at the end of the log */
    const uint8_t *data; /* NULL if these bytes are no longer stored */
    uint8_t stream;
};

struct output_piece output_log_read(const struct output_log *log, uint64_t offset);
