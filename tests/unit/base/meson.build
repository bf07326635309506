unit_tests += {'base/test_clock': [base]}
