from tests.chaos.cluster import FAULTS
from tests.chaos.run import run


async def test_a_short_chaos_run_repeats_nothing_and_loses_nothing(serve, private_postgres):
    report = await run(serve, private_postgres, tasks=200, faults=len(FAULTS), seed=1, patience=40)
    assert {kind: cases for kind, cases in report.failures.items() if cases} == {}
    assert report.figures["faults"] == len(FAULTS)
    assert report.figures["external effects"] == 267
    assert report.figures["streamed events"] > 500
