"""TensorBoard reads a resumed run's event files, old and new, as one history."""

from tests.logging.driver import read_events
from tests.released.stored import WHOLE, assert_same_curves, resume


def read(folder):
    events = read_events(folder)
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
