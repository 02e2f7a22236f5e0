"""The labeler's intermediate outputs, with trees that know nothing."""

from types import SimpleNamespace

from skyground.tools.training.trees.samples import FeatureExtractor


class Probe:
    def __init__(self, settings, groups, encoder):
        training = {"features": tuple(groups), "levels": settings.hierarchy.levels}
        self._labeler = FeatureExtractor(settings.changed({"training": training}), encoder).labeler

    def update(self, bgr, stamp_ns):
        self._labeler.update(bgr, stamp_ns)
        stages = self._labeler.stages
        return SimpleNamespace(
            scene=stages.second_look.output,
            segments=stages.segmenter.output,
            hierarchy=stages.hierarchy.output,
            regions=stages.hierarchy.output.regions,
            features=stages.features.output,
        )
