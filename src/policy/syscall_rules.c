/* libseccomp compiles each test of arguments, and this file links those tests under a binary search over
 * ranges of call numbers. Left to itself, libseccomp spends an instruction on every call, which the kernel
 * must compile again for every command, and of two rules that overlap it may drop the stricter. */
#include "policy/syscall_rules.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"

enum {
    RULES_MAX = 4096,
    PROGRAM_LENGTH_MAX = BPF_MAXINSNS - 96, /* the launcher adds instructions of its own */
    JUMP_MAX = UINT8_MAX,
};

/* How a test from libseccomp ends, until it is linked. */
#define TEST_MATCHED SCMP_ACT_ALLOW
#define TEST_UNMATCHED SCMP_ACT_ERRNO(1)

/* BPF jumps only forwards, so the program grows from its end and every target is known in time. A label is
 * an index into `code`. After a failure, labels mean nothing and no more is written. */
struct assembler {
    struct sock_filter code[PROGRAM_LENGTH_MAX];
    size_t start;
    int failure;
};

/* Either the action itself, or the label of the code that decides. */
struct outcome {
    bool tested;
    uint32_t action;
    size_t label;
};

struct range {
    uint32_t first;
    struct outcome outcome;
};

void syscall_rules_free(struct syscall_rules *rules)
{
    buffer_free(&rules->list);
}

bool syscall_action_is_stricter(uint32_t action, uint32_t other)
{
    return (int32_t)(action & SECCOMP_RET_ACTION_FULL) < (int32_t)(other & SECCOMP_RET_ACTION_FULL);
}

int syscall_rules_add(struct syscall_rules *rules, const struct syscall_rule *rule, struct error *err)
{
    if (rule->number < 0 || rule->number >= SYSCALL_NUMBER_COUNT)
        return refuse(err, -ERANGE, "system call %d is beyond what berm can filter; remove it", rule->number);
    if (rules->list.length >= RULES_MAX * sizeof(*rule))
        return refuse(err, -E2BIG, "more than %d rules; shorten the profile", RULES_MAX);
    buffer_append(&rules->list, rule, sizeof(*rule));
    return rules->list.failed ? fail(err, -ENOMEM, "add a system call rule") : 0;
}

static size_t emit(struct assembler *assembler, struct sock_filter instruction)
{
    if (assembler->start == 0 && !assembler->failure)
        assembler->failure = -E2BIG;
    if (!assembler->failure)
        assembler->code[--assembler->start] = instruction;
    return assembler->start;
}

/* An instruction that leads to the outcome, for emitting next. */
static struct sock_filter leading_to(const struct assembler *assembler, struct outcome outcome)
{
    if (outcome.tested)
        return (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(outcome.label - assembler->start));
    return (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, outcome.action);
}

/* A label for the outcome that a conditional jump can still reach after one more instruction. */
static size_t near_label(struct assembler *assembler, struct outcome outcome)
{
    size_t horizon = assembler->start + JUMP_MAX;
    if (outcome.tested && outcome.label < horizon)
        return outcome.label;
    for (size_t i = assembler->start; !outcome.tested && i < horizon && i < PROGRAM_LENGTH_MAX; i++)
        if (assembler->code[i].code == (BPF_RET | BPF_K) && assembler->code[i].k == outcome.action)
            return i;
    return emit(assembler, leading_to(assembler, outcome));
}

static struct outcome emit_branch(struct assembler *assembler, uint16_t comparison, uint32_t operand,
                                  struct outcome if_true, struct outcome if_false)
{
    size_t true_label = near_label(assembler, if_true);
    size_t false_label = near_label(assembler, if_false);
    struct sock_filter jump =
        BPF_JUMP(BPF_JMP | comparison | BPF_K, operand, (uint8_t)(true_label - assembler->start),
                 (uint8_t)(false_label - assembler->start));
    return (struct outcome){.tested = true, .label = emit(assembler, jump)};
}

static struct outcome emit_load(struct assembler *assembler, uint32_t offset)
{
    struct sock_filter load = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
    return (struct outcome){.tested = true, .label = emit(assembler, load)};
}

static void release_context(scmp_filter_ctx *context)
{
    if (*context)
        seccomp_release(*context);
}

static int export_test(const struct syscall_rule *const *rules, size_t count, struct buffer *test)
{
    __attribute__((cleanup(release_context))) scmp_filter_ctx context = seccomp_init(TEST_UNMATCHED);
    if (!context)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        int r = seccomp_rule_add_exact_array(context, TEST_MATCHED, rules[i]->number,
                                             rules[i]->condition_count, rules[i]->conditions);
        if (r < 0)
            return r;
    }

    autoclose int fd = memfd_create("seccomp", MFD_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    int r = seccomp_export_bpf(context, fd);
    if (r < 0)
        return r;
    if (lseek(fd, 0, SEEK_SET) < 0)
        return negative_errno();
    r = read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), test);
    if (r < 0)
        return r;
    return test->length > 0 && test->length % sizeof(struct sock_filter) == 0 ? 0 : -EIO;
}

/* Takes the rules' common action if any of them matches. */
static struct outcome emit_test(struct assembler *assembler, const struct syscall_rule *const *rules,
                                size_t count, struct outcome otherwise)
{
    autofree_buffer struct buffer test = {0};
    if (!assembler->failure)
        assembler->failure = export_test(rules, count, &test);

    for (size_t end = test.length; end > 0 && !assembler->failure; end -= sizeof(struct sock_filter)) {
        struct sock_filter instruction;
        memcpy(&instruction, test.data + end - sizeof(instruction), sizeof(instruction));
        bool returns = instruction.code == (BPF_RET | BPF_K);
        if (returns && instruction.k == TEST_MATCHED)
            instruction.k = rules[0]->action;
        else if (returns && instruction.k == TEST_UNMATCHED)
            instruction = leading_to(assembler, otherwise);
        emit(assembler, instruction);
    }
    return (struct outcome){.tested = true, .label = assembler->start};
}

/* Rules that differ only in the values that they look for cannot partly overlap. */
static bool can_share_test(const struct syscall_rule *a, const struct syscall_rule *b)
{
    if (a->action != b->action || a->condition_count != b->condition_count)
        return false;
    for (unsigned i = 0; i < a->condition_count; i++) {
        const struct scmp_arg_cmp *x = &a->conditions[i];
        const struct scmp_arg_cmp *y = &b->conditions[i];
        bool equality = x->op == SCMP_CMP_EQ || (x->op == SCMP_CMP_MASKED_EQ && x->datum_a == y->datum_a);
        if (x->arg != y->arg || x->op != y->op || !equality)
            return false;
    }
    return true;
}

/* `rules` are those of one call, in the order in which they decide. */
static struct outcome emit_call(struct assembler *assembler, const struct syscall_rule *const *rules,
                                size_t count, uint32_t unmatched)
{
    size_t end = 0;
    while (end < count && rules[end]->condition_count > 0)
        end++;
    struct outcome outcome = {.action = end < count ? rules[end]->action : unmatched};
    while (end > 0) {
        size_t first = end - 1;
        while (first > 0 && can_share_test(rules[first - 1], rules[first]))
            first--;
        outcome = emit_test(assembler, rules + first, end - first, outcome);
        end = first;
    }
    return outcome;
}

static struct outcome emit_search(struct assembler *assembler, const struct range *ranges, size_t count)
{
    if (count == 1)
        return ranges->outcome;
    size_t half = count / 2;
    struct outcome upper = emit_search(assembler, ranges + half, count - half);
    struct outcome lower = emit_search(assembler, ranges, half);
    return emit_branch(assembler, BPF_JGE, ranges[half].first, upper, lower);
}

static int compare_rules(const void *left, const void *right)
{
    const struct syscall_rule *a = *(const struct syscall_rule *const *)left;
    const struct syscall_rule *b = *(const struct syscall_rule *const *)right;
    if (a->number != b->number)
        return a->number - b->number;
    int order =
        syscall_action_is_stricter(b->action, a->action) - syscall_action_is_stricter(a->action, b->action);
    return order != 0 ? order : (a > b) - (a < b);
}

static void emit_program(struct assembler *assembler, const struct syscall_rules *rules,
                         const struct syscall_rule *const *sorted, size_t count)
{
    struct range ranges[SYSCALL_NUMBER_COUNT + 1];
    size_t range_count = 0;
    size_t next = 0;
    for (int number = 0; number <= SYSCALL_NUMBER_COUNT; number++) {
        size_t first = next;
        while (next < count && sorted[next]->number == number)
            next++;
        uint32_t unmatched =
            number < SYSCALL_NUMBER_COUNT ? rules->unmatched[number] : SCMP_ACT_ERRNO(ENOSYS);
        struct outcome outcome = emit_call(assembler, sorted + first, next - first, unmatched);

        const struct outcome *previous = range_count > 0 ? &ranges[range_count - 1].outcome : NULL;
        if (!previous || previous->tested || outcome.tested || previous->action != outcome.action)
            ranges[range_count++] = (struct range){.first = (uint32_t)number, .outcome = outcome};
    }

    /* Each load falls through to the branch that was emitted just before it. */
    struct outcome native = emit_search(assembler, ranges, range_count);
    if (native.tested)
        native = emit_load(assembler, offsetof(struct seccomp_data, nr));
    struct outcome foreign = {.action = SCMP_ACT_KILL_PROCESS};
    emit_branch(assembler, BPF_JEQ, seccomp_arch_native(), native, foreign);
    emit_load(assembler, offsetof(struct seccomp_data, arch));
}

int syscall_rules_compile(const struct syscall_rules *rules, struct buffer *program, struct error *err)
{
    const struct syscall_rule *list = (const void *)rules->list.data;
    size_t count = rules->list.length / sizeof(*list);
    autofree const struct syscall_rule **sorted = calloc(count + 1, sizeof(void *));
    autofree struct assembler *assembler = calloc(1, sizeof(*assembler));
    if (!sorted || !assembler)
        return fail(err, -ENOMEM, "compile the system call filter");
    for (size_t i = 0; i < count; i++)
        sorted[i] = &list[i];
    qsort(sorted, count, sizeof(void *), compare_rules);

    assembler->start = PROGRAM_LENGTH_MAX;
    emit_program(assembler, rules, sorted, count);
    if (assembler->failure == -E2BIG || assembler->failure == -EFBIG)
        return refuse(err, -E2BIG, "the filter needs more than %d instructions; use fewer rules with args",
                      PROGRAM_LENGTH_MAX);
    if (assembler->failure)
        return fail(err, assembler->failure, "compile the system call filter");

    buffer_append(program, assembler->code + assembler->start,
                  (PROGRAM_LENGTH_MAX - assembler->start) * sizeof(struct sock_filter));
    return program->failed ? fail(err, -ENOMEM, "compile the system call filter") : 0;
}
