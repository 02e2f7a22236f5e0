"""The labeler's intermediate outputs, with trees that know nothing."""

from types import SimpleNamespace

from skyground.tools.training.trees.samples import FeatureExtractor


class Probe:
    def __init__(self, settings, groups, encoder):
        training = {"features": tuple(groups), "levels": settings.hierarchy.levels}
        self._labeler = FeatureExtractor(settings.changed({"training": training}), encoder).labeler

    def update(self, bgr, stamp_ns):
        trace = self._labeler.trace(bgr, stamp_ns)
        return SimpleNamespace(**vars(trace), segments=trace.hierarchy.segments, regions=trace.hierarchy.regions)
