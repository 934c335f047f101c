import numpy as np

from depthgate.calibration.methods.stead.evaluate import Trace, WatchEvaluation


def test_late_and_false_alarms_are_told_from_timely_ones():
    marks, alarm = np.zeros(300, int), np.zeros(300, bool)
    marks[10:20], marks[100:160], marks[250:260] = 1, 2, 3
    alarm[25:30] = alarm[130:140] = alarm[200:210] = True
    figures = WatchEvaluation.of([Trace(alarm * 1.0, alarm, marks, fps=10)], 0.5)
    assert (figures.events_flagged, figures.events_flagged_in_2_s, figures.false_alarms) == (2, 1, 1)
