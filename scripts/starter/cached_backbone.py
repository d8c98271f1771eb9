"""The backbone with every pass kept on disk, so that a trial can be repeated with other heads."""

import hashlib

import numpy as np

from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.backbones.interface import LAYERS
from fedfire.model.predictor import Predictor
from fedfire.recipes.solve.classifier import RidgeClassifier
from fedfire.recipes.solve.feature_cache import FeatureCache


class CachedBackbone(Dinov2):
    def __init__(self):
        super().__init__()
        self._cache = FeatureCache(f"{self.feature_id}-passes")

    def tokens(self, image, half_size=False):
        key = hashlib.sha256(repr((image.size, half_size)).encode() + image.tobytes()).digest()
        if not (content := self._cache.get(key)):
            self._cache.put(key, content := super().tokens(image, half_size).tobytes())
        return np.frombuffer(content, np.int8).reshape(-1, LAYERS, self.width)

    def predictor(self, model):
        return Predictor(model.card, RidgeClassifier(model, self))
