from benchmarks.secret_finder import DEFAULT_CASES_PATH, load_cases, measure_cases


def test_the_finder_meets_its_targets_on_the_held_out_cases():
    result = measure_cases(load_cases(DEFAULT_CASES_PATH))
    assert min(result.secret_count, result.look_alike_count) >= 150
    assert result.recall >= 0.98, result.misses
    assert result.false_positive_rate <= 0.02, result.false_positives
