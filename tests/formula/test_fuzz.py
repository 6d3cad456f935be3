from benchmarks.fuzz_formulas import fuzz


def test_generated_formulas_end_in_a_consistent_result_or_a_refusal():
    reached, findings = fuzz(range(2500))
    assert not findings
    assert reached["predicted"] > 400 and reached["relearned"] > 40  # the cases go deep enough to matter
