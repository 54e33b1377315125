from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Port
from kconform.worker.job import Artifact
from kconform.worker.shared_trace import shared_trace
from kconform.worker.steps import gives


@gives("outputs")
def call(traced, feed, gain):
    return {name: y.numpy() * gain for name, y in traced(*feed.values()).items()}


def toy(job):
    traced, names = shared_trace(job), [slot.label for slot in job.subject.inputs]
    gain = 1.0 if job.device == "plain" else job.options.get("gain", 1.0)

    def run(arrays):
        values = job.step(Stage.RUN, call, traced, dict(zip(names, arrays, strict=True)), gain)
        return Answer([Port((name,), value, key=name) for name, value in values.items()])

    return Artifact([Port((name,)) for name in names], None, run)
