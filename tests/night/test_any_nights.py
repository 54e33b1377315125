"""Over any sequence of nights, no check goes from right to wrong without a red one."""

import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from made_reports import SKIPPED, check, misnamed, passed, raised, remedied, unsure, wrong

RIGHT = [passed(), misnamed("z")]
WRONG = [wrong(known="k"), wrong(), raised(known="r"), remedied("pass")]
UNJUDGED = [unsure(), unsure(misnamed("z")), SKIPPED, None]
CHECKS = list(itertools.product(["latest-1", "latest-2"], ["onnx", "litert"]))
ENDINGS = [{}, {}, {}, {"complete": False}, {"stopped": "budget"}, None]

verdicts = st.one_of(st.sampled_from(RIGHT), st.sampled_from(WRONG), st.sampled_from(UNJUDGED))
nights = st.fixed_dictionaries(
    {
        "changes": st.dictionaries(st.sampled_from(CHECKS), verdicts, max_size=2),
        "lost route": st.sampled_from([None, None, None, "onnx", "litert"]),
        "second shard": st.sampled_from(ENDINGS),
        "accept": st.booleans(),
    }
)


def test_no_check_goes_from_right_to_wrong_without_a_red_night(new_nights, monkeypatch):
    # Drawing the pages would take most of the time.
    monkeypatch.setattr("kconform.report.merged_directory.page", lambda *_: "")
    monkeypatch.setattr("kconform.report.page.page", lambda *_: "")
    numbers, seen = itertools.count(), set()

    @settings(max_examples=60, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(st.lists(nights, min_size=3, max_size=6))
    def play(sequence):
        night = new_nights(str(next(numbers)))
        state, last_judged, forgiven = dict.fromkeys(CHECKS, passed()), {}, set()
        for each in sequence:
            state |= each["changes"]
            ending = each["second shard"]
            ran = {key: v for key, v in state.items() if v and key[1] != each["lost route"]}
            jobs = {
                job: [check(f"{job} steady", route="concrete")]
                + [
                    check(job, verdict, route)
                    for (own, route), verdict in ran.items()
                    if own == job
                ]
                for job in ("latest-1", "latest-2")[: 1 if ending is None else 2]
            }
            code, _ = night(jobs, plan=["--stacks=latest"], latest_2=ending or {})
            judged = {k: v for k, v in ran.items() if k[0] in jobs and v not in UNJUDGED}
            broke = any(v in WRONG and last_judged.get(k) in RIGHT for k, v in judged.items())
            lost = {key for key, verdict in last_judged.items() if verdict in RIGHT} - set(judged)
            if broke or (lost - forgiven and ending == {}):
                assert code == 1
            seen.add((broke, code))
            if each["accept"]:
                night.accept()
                forgiven |= lost
            forgiven -= set(judged)
            last_judged |= judged

    play()
    assert seen == {(False, 0), (False, 1), (True, 1)}
