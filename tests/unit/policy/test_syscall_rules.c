/* Compares compiled programs with a direct reading of random rules. */
#include "policy/syscall_rules.h"

#include "interpreter.h"
#include "support.h"

/* Weakest first. The two in the middle are equally strict. */
static const uint32_t ACTIONS[] = {SCMP_ACT_ALLOW, SCMP_ACT_LOG,  SCMP_ACT_ERRNO(1),    SCMP_ACT_ERRNO(2),
                                   SCMP_ACT_TRAP,  SCMP_ACT_KILL, SCMP_ACT_KILL_PROCESS};

static size_t strictness(uint32_t action)
{
    size_t rank = 0;
    while (ACTIONS[rank] >> 16 != action >> 16)
        rank++;
    return rank;
}

static uint64_t random_value(void)
{
    static const uint64_t halves[] = {0, 0, 1, 2, UINT32_MAX};
    uint64_t high = halves[seeded_below(COUNT_OF(halves))];
    return high << 32 | halves[seeded_below(COUNT_OF(halves))];
}

static bool holds(const struct scmp_arg_cmp *condition, uint64_t value)
{
    switch (condition->op) {
    case SCMP_CMP_NE:
        return value != condition->datum_a;
    case SCMP_CMP_LT:
        return value < condition->datum_a;
    case SCMP_CMP_LE:
        return value <= condition->datum_a;
    case SCMP_CMP_EQ:
        return value == condition->datum_a;
    case SCMP_CMP_GE:
        return value >= condition->datum_a;
    case SCMP_CMP_GT:
        return value > condition->datum_a;
    default:
        return (value & condition->datum_a) == condition->datum_b;
    }
}

static uint32_t decide(const struct syscall_rules *rules, const struct seccomp_data *call)
{
    const struct syscall_rule *list = (const void *)rules->list.data;
    const struct syscall_rule *best = NULL;
    for (size_t i = 0; i < rules->list.length / sizeof(*list); i++) {
        bool matches = list[i].number == call->nr;
        for (unsigned j = 0; j < list[i].condition_count && matches; j++)
            matches = holds(&list[i].conditions[j], call->args[list[i].conditions[j].arg]);
        if (matches && (!best || strictness(list[i].action) > strictness(best->action)))
            best = &list[i];
    }
    return best ? best->action : rules->unmatched[call->nr];
}

/* Half of the time only the values change, as in a list of allowed flags. */
static void vary_rule(struct syscall_rule *rule, const int numbers[4])
{
    if (seeded_below(2)) {
        *rule = (struct syscall_rule){.number = numbers[seeded_below(4)]};
        rule->action = ACTIONS[seeded_below(COUNT_OF(ACTIONS))];
        for (unsigned arg = 0; arg < SYSCALL_ARGUMENT_COUNT; arg++) {
            if (seeded_below(3) > 0)
                continue;
            struct scmp_arg_cmp *condition = &rule->conditions[rule->condition_count++];
            condition->arg = arg;
            condition->op = seeded_below(3) ? SCMP_CMP_NE + seeded_below(7) : SCMP_CMP_MASKED_EQ;
            condition->datum_a = random_value();
        }
    }
    for (unsigned i = 0; i < rule->condition_count; i++) {
        struct scmp_arg_cmp *condition = &rule->conditions[i];
        if (condition->op == SCMP_CMP_MASKED_EQ)
            condition->datum_b = random_value() & condition->datum_a;
        else
            condition->datum_a = random_value();
    }
}

static void the_strictest_matching_rule_decides(void **state)
{
    for (int round = 0; round < 400; round++) {
        autofree_rules struct syscall_rules rules = {0};
        uint64_t variety = 1 + seeded_below(COUNT_OF(ACTIONS));
        for (int number = 0; number < SYSCALL_NUMBER_COUNT; number++)
            rules.unmatched[number] = ACTIONS[seeded_below(variety)];

        struct error err;
        const int numbers[] = {0, SCMP_SYS(socket), SCMP_SYS(ioctl), SYSCALL_NUMBER_COUNT - 1};
        struct syscall_rule rule = {.action = SCMP_ACT_ALLOW};
        for (uint64_t count = seeded_below(60); count > 0; count--) {
            vary_rule(&rule, numbers);
            assert_succeeded(syscall_rules_add(&rules, &rule, &err), &err);
        }
        autofree_buffer struct buffer program = {0};
        assert_succeeded(syscall_rules_compile(&rules, &program, &err), &err);

        for (int i = 0; i < 3 * SYSCALL_NUMBER_COUNT; i++) {
            struct seccomp_data call = {.nr = i < SYSCALL_NUMBER_COUNT ? i : numbers[i % 4],
                                        .arch = seccomp_arch_native()};
            for (size_t arg = 0; arg < SYSCALL_ARGUMENT_COUNT; arg++)
                call.args[arg] = random_value();
            assert_int_equal(run_filter(&program, &call), decide(&rules, &call));
        }
    }
}

static void a_program_too_long_for_the_kernel_is_refused(void **state)
{
    autofree_rules struct syscall_rules rules = {0};
    autofree_buffer struct buffer program = {0};
    struct error err;
    struct syscall_rule rule = {.action = SCMP_ACT_ALLOW, .condition_count = 1};
    int r = 0;
    for (uint64_t value = 1; r == 0; value++) {
        rule.conditions[0] = (struct scmp_arg_cmp){.op = SCMP_CMP_GT, .datum_a = value};
        r = syscall_rules_add(&rules, &rule, &err);
    }
    assert_int_equal(r, -E2BIG);
    assert_int_equal(syscall_rules_compile(&rules, &program, &err), -E2BIG);
    assert_int_equal(program.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_strictest_matching_rule_decides),
        cmocka_unit_test(a_program_too_long_for_the_kernel_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
