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
    LOAD = BPF_LD | BPF_W | BPF_ABS,
    RETURN = BPF_RET | BPF_K,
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

/* A program from libseccomp for rules that share one call and one action. */
struct test {
    const struct sock_filter *code;
    size_t length;
    struct outcome *linked; /* for each instruction, once it has been emitted */
    uint32_t number;
    uint32_t action;
    struct outcome otherwise;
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
    return (struct sock_filter)BPF_STMT(RETURN, outcome.action);
}

/* A label for the outcome that a conditional jump can still reach after one more instruction. */
static size_t near_label(struct assembler *assembler, struct outcome outcome)
{
    size_t horizon = assembler->start + JUMP_MAX;
    if (outcome.tested && outcome.label < horizon)
        return outcome.label;
    for (size_t i = assembler->start; !outcome.tested && i < horizon && i < PROGRAM_LENGTH_MAX; i++)
        if (assembler->code[i].code == RETURN && assembler->code[i].k == outcome.action)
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

static struct outcome emit_statement(struct assembler *assembler, uint16_t code, uint32_t operand,
                                     struct outcome next)
{
    if (!next.tested || next.label != assembler->start)
        emit(assembler, leading_to(assembler, next));
    struct sock_filter statement = BPF_STMT(code, operand);
    return (struct outcome){.tested = true, .label = emit(assembler, statement)};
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
    return read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), test);
}

/* Follows a test from `index` while the accumulator holds a known value, up to the next load or return. */
static size_t skip_decided(const struct test *test, size_t index, uint32_t value)
{
    for (; index < test->length; index++) {
        struct sock_filter at = test->code[index];
        if (at.code == (BPF_JMP | BPF_JA))
            index += at.k;
        else if (at.code == (BPF_JMP | BPF_JEQ | BPF_K))
            index += value == at.k ? at.jt : at.jf;
        else if (at.code == (BPF_JMP | BPF_JGE | BPF_K))
            index += value >= at.k ? at.jt : at.jf;
        else if (at.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= at.k;
        else
            return at.code == LOAD || at.code == RETURN ? index : test->length;
    }
    return index;
}

/* Emits what can be reached from `index`, less the checks whose result is known here: of the architecture,
 * of the call's number, and of a half of an argument that is masked away. */
static struct outcome link_test(struct assembler *assembler, struct test *test, size_t index)
{
    if (index >= test->length && !assembler->failure)
        assembler->failure = -EPROTO;
    if (assembler->failure)
        return test->otherwise;
    if (test->linked[index].tested)
        return test->linked[index];

    struct sock_filter at = test->code[index];
    size_t next = index + 1;
    bool masked_away = next < test->length && test->code[next].code == (BPF_ALU | BPF_AND | BPF_K) &&
                       test->code[next].k == 0;
    struct outcome outcome;
    if (at.code == RETURN) {
        outcome = at.k == TEST_UNMATCHED
                      ? test->otherwise
                      : (struct outcome){.action = at.k == TEST_MATCHED ? test->action : at.k};
    } else if (at.code == LOAD && at.k == offsetof(struct seccomp_data, arch)) {
        outcome = link_test(assembler, test, skip_decided(test, next, seccomp_arch_native()));
    } else if (at.code == LOAD && at.k == offsetof(struct seccomp_data, nr)) {
        outcome = link_test(assembler, test, skip_decided(test, next, test->number));
    } else if (at.code == LOAD && masked_away) {
        outcome = link_test(assembler, test, skip_decided(test, next, 0));
    } else if (at.code == (BPF_JMP | BPF_JA)) {
        outcome = link_test(assembler, test, next + at.k);
    } else if (BPF_CLASS(at.code) == BPF_JMP) {
        struct outcome if_false = link_test(assembler, test, next + at.jf);
        struct outcome if_true = link_test(assembler, test, next + at.jt);
        outcome = emit_branch(assembler, at.code, at.k, if_true, if_false);
    } else {
        outcome = emit_statement(assembler, at.code, at.k, link_test(assembler, test, next));
    }
    test->linked[index] = outcome;
    return outcome;
}

/* Takes the rules' common action if any of them matches. */
static struct outcome emit_test(struct assembler *assembler, const struct syscall_rule *const *rules,
                                size_t count, struct outcome otherwise)
{
    autofree_buffer struct buffer code = {0};
    if (!assembler->failure)
        assembler->failure = export_test(rules, count, &code);

    size_t length = code.length / sizeof(struct sock_filter);
    autofree struct outcome *linked = calloc(length + 1, sizeof(*linked));
    if (!linked)
        assembler->failure = -ENOMEM;
    struct test test = {
        .code = (const void *)code.data,
        .length = length,
        .linked = linked,
        .number = (uint32_t)rules[0]->number,
        .action = rules[0]->action,
        .otherwise = otherwise,
    };
    return link_test(assembler, &test, 0);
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

    struct outcome search = emit_search(assembler, ranges, range_count);
    struct outcome native = emit_statement(assembler, LOAD, offsetof(struct seccomp_data, nr), search);
    struct outcome foreign = {.action = SCMP_ACT_KILL_PROCESS};
    struct outcome by_arch = emit_branch(assembler, BPF_JEQ, seccomp_arch_native(), native, foreign);
    emit_statement(assembler, LOAD, offsetof(struct seccomp_data, arch), by_arch);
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
