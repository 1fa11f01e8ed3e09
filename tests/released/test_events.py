"""TensorBoard reads a resumed run's event files, old and new, as one history."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.released.stored import WHOLE, assert_same_curves, resume


def read(folder):
    # With no purging, so that a step that was written twice shows twice.
    sizes = {"scalars": 0, "histograms": 0}
    events = EventAccumulator(str(folder), sizes, purge_orphaned_data=False).Reload()
    tags = events.Tags()
    curves = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags["scalars"]}
    for tag in tags["histograms"]:
        curves[tag] = [(e.step, e.histogram_value.sum) for e in events.Histograms(tag)]
    return curves


def test_the_events_are_those_of_the_unbroken_run(tmp_path):
    resume("window", tmp_path)
    whole = read(WHOLE / "window")
    assert "weights/4.bias" in whole
    assert_same_curves(read(tmp_path), whole)
