/* Compares compiled filters call by call, so that profiles count as equal however they are written. */
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "policy/rights_report.h"
#include "policy/syscall_rules.h"

enum {
    STEPS_MAX = 1 << 16
};

/* What is left of a filter once the call's number is known. */
struct residue {
    bool may_allow, may_refuse;
    bool unknown;
    struct buffer tests; /* the instructions that look at arguments, and the verdicts, depth first */
};

struct place {
    size_t index;
    bool known; /* whether the accumulator holds `value`, and not part of an argument */
    uint32_t value;
};

static void note(struct residue *residue, uint32_t code, uint32_t operand)
{
    buffer_append(&residue->tests, (uint32_t[]){code, operand}, 2 * sizeof(uint32_t));
}

static void note_verdict(struct residue *residue, uint32_t result)
{
    uint32_t action = result & SECCOMP_RET_ACTION_FULL;
    bool refuses = action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD ||
                   action == SECCOMP_RET_TRAP || action == SECCOMP_RET_ERRNO;
    *(refuses ? &residue->may_refuse : &residue->may_allow) = true;
    note(residue, BPF_RET, refuses);
}

static bool holds(const struct sock_filter *test, uint32_t value)
{
    return BPF_OP(test->code) == BPF_JEQ   ? value == test->k
           : BPF_OP(test->code) == BPF_JGE ? value >= test->k
                                           : value > test->k;
}

/* Returns whether this way through the filter goes on. Others are added to `branches`. */
static bool step(const struct sock_filter *at, uint32_t number, struct place *place, struct buffer *branches,
                 struct residue *residue)
{
    place->index++;
    switch (at->code) {
    case BPF_LD | BPF_W | BPF_ABS:
        place->known = at->k < offsetof(struct seccomp_data, instruction_pointer);
        place->value = at->k == offsetof(struct seccomp_data, nr) ? number : seccomp_arch_native();
        break;
    case BPF_ALU | BPF_AND | BPF_K:
        place->value &= at->k;
        break;
    case BPF_JMP | BPF_JA:
        place->index += at->k;
        return true;
    case BPF_JMP | BPF_JEQ | BPF_K:
    case BPF_JMP | BPF_JGE | BPF_K:
    case BPF_JMP | BPF_JGT | BPF_K:
        if (!place->known)
            buffer_append(branches, &(struct place){.index = place->index + at->jf}, sizeof(*place));
        place->index += !place->known || holds(at, place->value) ? at->jt : at->jf;
        break;
    case BPF_RET | BPF_K:
        note_verdict(residue, at->k);
        return false;
    default:
        residue->unknown = true;
        return false;
    }
    if (!place->known)
        note(residue, at->code, at->k);
    return true;
}

static struct residue residue_of(const struct buffer *filter, uint32_t number)
{
    struct residue residue = {0};
    autofree_buffer struct buffer branches = {0};
    struct place place = {0};
    for (size_t steps = 0; !residue.unknown; steps++) {
        struct sock_filter at;
        residue.unknown = steps == STEPS_MAX || place.index >= filter->length / sizeof(at);
        if (residue.unknown)
            break;
        memcpy(&at, filter->data + place.index * sizeof(at), sizeof(at));
        if (step(&at, number, &place, &branches, &residue))
            continue;
        if (branches.length == 0)
            break;
        memcpy(&place, branches.data + branches.length - sizeof(place), sizeof(place));
        buffer_truncate(&branches, branches.length - sizeof(place));
    }
    residue.unknown |= branches.failed || residue.tests.failed;
    residue.may_allow |= residue.unknown;
    residue.may_refuse |= residue.unknown;
    return residue;
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->length == b->length && memcmp(buffer_string(a), buffer_string(b), a->length) == 0;
}

/* Every filter refuses the numbers beyond the table, and other architectures. */
void report_extra_syscalls(struct rights_report *report, const struct buffer *mine,
                           const struct buffer *theirs)
{
    if (same_bytes(mine, theirs))
        return;
    for (uint32_t number = 0; number < SYSCALL_NUMBER_COUNT; number++) {
        struct residue my = residue_of(mine, number), their = residue_of(theirs, number);
        if (my.may_allow && their.may_refuse &&
            (my.unknown || their.unknown || !same_bytes(&my.tests, &their.tests))) {
            autofree char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)number);
            const char *extent = their.may_allow ? ", with other arguments"
                                 : my.may_refuse ? ", with some arguments"
                                                 : "";
            if (name)
                rights_report_add(report, "syscalls", "call %s%s", name, extent);
            else
                rights_report_add(report, "syscalls", "call number %u%s", number, extent);
        }
        buffer_free(&my.tests);
        buffer_free(&their.tests);
    }
}
